"""Compilation region by region. Equal blocks share their compiled code, which is far quicker than a whole model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

import torch
from torch import Tensor

MAX_VARIANTS_PER_REGION = 256  # input shapes, over all models of a process
COMPILER_OPTIONS: dict[str, Any] = {
    "fallback_random": True,  # draw the random numbers of eager mode
    "shape_padding": False,  # it benchmarks each product while compiling
}

_is_enabled = ContextVar("is_compilation_enabled", default=False)


@contextmanager
def enable_compilation() -> Iterator[None]:
    """Run each `compile_region` that is called in the block through `torch.compile`."""
    from torch._dynamo import config

    token = _is_enabled.set(True)
    try:
        with config.patch(recompile_limit=MAX_VARIANTS_PER_REGION):
            yield
    finally:
        _is_enabled.reset(token)


def compile_region[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark `function` as one unit of compilation. Outside `enable_compilation` it runs eagerly."""

    @wraps(function)
    def dispatch(*arguments: P.args, **options: P.kwargs) -> R:
        if torch.compiler.is_compiling() or not _is_enabled.get():
            return function(*arguments, **options)
        return _compile_function(function)(*arguments, **options)

    return dispatch


def is_compiling_for_gpu(tensor: Tensor) -> bool:
    """Return whether to use a layer's GPU form, whose extra copies cost nothing only once the compiler fuses them."""
    return torch.compiler.is_compiling() and tensor.is_cuda


@cache
def _compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False, options=COMPILER_OPTIONS)
