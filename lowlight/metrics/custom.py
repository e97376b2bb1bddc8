"""A user's metric, named `module:function`. Optional attributes of the function describe it."""

import math
import reprlib
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowlight.config.imports import import_function, import_object
from lowlight.errors import InputError
from lowlight.metrics.base import Metric

MAX_DECIMALS = 10


def load_custom_metric(import_path: str, reserved_labels: Collection[str]) -> Metric:
    """Import the metric at `import_path`, and validate its signature and attributes."""
    attributes = _read_attributes(import_path)
    label = attributes["label"]
    if not label.strip() or label in reserved_labels:
        raise InputError(
            f"'label' of the metric {import_path!r} must be non-empty and differ from every built-in metric's, "
            f"got {label!r}."
        )
    if not 0 <= attributes["decimals"] <= MAX_DECIMALS:
        raise InputError(
            f"'decimals' of the metric {import_path!r} must be from 0 to {MAX_DECIMALS}, got {attributes['decimals']}."
        )
    if attributes["requires_target"]:
        try:
            function = import_function("metric", import_path, "output", "target")
        except InputError as error:
            raise InputError(f"{error} A function of (output) needs the attribute requires_target = False.") from error
    else:
        function = import_function("metric", import_path, "output")
    return Metric(group="custom", function=partial(_compute_score, import_path, function), **attributes)


def _read_attributes(import_path: str) -> dict[str, Any]:
    """Return the function's attributes, or their defaults, by the name of their field in `Metric`."""
    function = import_object("metric", import_path)
    defaults = {"label": import_path, "higher_is_better": True, "decimals": 3, "requires_target": True}
    for name in getattr(function, "__dict__", {}).keys() - defaults.keys():
        if close_matches := get_close_matches(name, defaults, n=1, cutoff=0.7):
            raise InputError(
                f"The metric {import_path!r} has the unknown attribute {name!r}. Did you mean {close_matches[0]!r}?"
            )
    attributes = {name: getattr(function, name, default) for name, default in defaults.items()}
    for name, value in attributes.items():
        expected_type = type(defaults[name])
        if type(value) is not expected_type:
            raise InputError(
                f"{name!r} of the metric {import_path!r} must be of type {expected_type.__name__}, got {value!r}."
            )
    return attributes


@torch.no_grad()
def _compute_score(import_path: str, function: Callable[..., Any], *images: Tensor) -> float:
    """Call `function` on contiguous copies of `images`, which it may modify, and validate the result."""
    score = function(*(image.clone(memory_format=torch.contiguous_format) for image in images))
    if isinstance(score, Tensor | np.ndarray):
        if math.prod(score.shape) != 1:
            raise InputError(f"the metric {import_path!r} must return one number, got shape {tuple(score.shape)}")
        score = score.item()
    if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
        raise InputError(f"the metric {import_path!r} must return a finite number, got {reprlib.repr(score)}")
    return float(score)
