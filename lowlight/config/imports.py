"""Importing the classes and functions that settings name as `package.module:name`."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lowlight.errors import InputError

ARCHITECTURES = {
    "hvi-fournet": "lowlight.models.fournet:HVIFourNet",
    "cidnet": "lowlight.models.cidnet:CIDNet",
    "retinexformer": "lowlight.models.retinexformer:Retinexformer",
    "gainnet": "lowlight.models.gainnet:GainNet",
    "gainnet-curve": "lowlight.models.curve_gainnet:CurveGainNet",
    "gainnet-patch": "lowlight.models.patch_gainnet:PatchGainNet",
}


def import_object(kind: str, import_path: str) -> Any:
    """Import `package.module:name`. The current directory is searched last. `kind` names it in the error message."""
    if not import_path.startswith("lowlight.") and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot import {kind} {import_path!r}: {error}.") from error


def import_function(kind: str, import_path: str, *parameter_names: str) -> Callable[..., Any]:
    """Import a function that can be called with one positional argument for each of `parameter_names`."""
    function = import_object(kind, import_path)
    try:
        if inspect.isclass(function):
            raise TypeError("it is a class")
        inspect.signature(function).bind(*parameter_names)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {kind} {import_path!r} must be a function of ({', '.join(parameter_names)}): {error}."
        ) from error
    return function
