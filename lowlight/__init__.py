"""Low-light image enhancement. Images are RGB, NCHW, float, from 0 to 1."""

from importlib import import_module
from typing import Any

__all__ = ["build_model", "enhance", "fourier", "hvi", "load_model", "prs"]

_LAZY_EXPORTS = {"build_model": "models", "load_model": "models.checkpoints", "enhance": "inference.enhancement"}


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `lowlight --help` should not pay.
    if name in _LAZY_EXPORTS:
        return getattr(import_module(f"lowlight.{_LAZY_EXPORTS[name]}"), name)
    if name in __all__:
        return import_module(f"lowlight.{name}")
    raise AttributeError(f"module 'lowlight' has no attribute {name!r}")
