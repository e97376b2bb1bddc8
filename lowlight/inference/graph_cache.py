"""Inference as a CUDA graph, once a built-in model has received several small images of one size in a row."""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from lowlight import runtime
from lowlight.config.imports import ARCHITECTURES
from lowlight.models.base import EnhancementModel
from lowlight.ops.cuda_graph import CudaGraphFunction

MAX_PIXELS = 2**19  # on a larger image the kernels hide their launches
EAGER_CALL_COUNT = 8  # a capture costs about as much as this many calls save
MAX_MEMORY_FRACTION = 0.25  # of the free memory: a graph keeps its temporaries allocated
GRAPH_BYTES_PER_ACTIVATION = 32
MAX_REPLAY_ERROR = 1e-3  # a quarter of an 8-bit level


@dataclass
class _CacheEntry:
    key: Hashable
    call_count: int = 0
    graph: CudaGraphFunction[Tensor] | None = None


_entries: WeakKeyDictionary[EnhancementModel, _CacheEntry] = WeakKeyDictionary()
_lock = threading.Lock()  # a graph has one input buffer


def run_model(model: EnhancementModel, image: Tensor, tone: Tensor | None = None) -> Tensor:
    """Enhance a (1, 3, H, W) `image` without gradients, with the (1, P) parameters `tone` if they are given."""
    inputs = {"image": image} if tone is None else {"image": image, "tone": tone.to(image.device)}
    if not (image.is_cuda and image[0, 0].numel() <= MAX_PIXELS and _is_replayable(model)):
        return _run_eagerly(model, inputs)
    # A graph reads the weights' memory, so it follows an update in place, but not a replaced tensor.
    addresses = tuple(parameter.data_ptr() for parameter in model.parameters())
    key = image.shape, tone is None, torch.is_autocast_enabled("cuda"), addresses
    with _lock:
        if model not in _entries or _entries[model].key != key:
            _entries[model] = _CacheEntry(key)
        entry = _entries[model]
        entry.call_count += 1
        if entry.call_count == EAGER_CALL_COUNT + 1 and _fits_memory(model, image):
            entry.graph = _capture_model(model, inputs)
        if entry.graph:
            return entry.graph(inputs).clone()
    return _run_eagerly(model, inputs)


def _run_eagerly(model: EnhancementModel, inputs: Mapping[str, Tensor]) -> Tensor:
    return model.forward_with_tone(inputs["image"], inputs["tone"]) if "tone" in inputs else model(inputs["image"])


def _capture_model(model: EnhancementModel, inputs: dict[str, Tensor]) -> CudaGraphFunction[Tensor] | None:
    """Return a graph that reproduces the eager output for `inputs`, or None."""
    image = inputs["image"]
    try:
        graph = CudaGraphFunction(partial(_run_eagerly, model), inputs | {"image": 1 - image}, image.device)
    except RuntimeError:  # out of memory, or an operator that cannot be captured
        return None
    expected = _run_eagerly(model, inputs)
    return graph if torch.allclose(graph(inputs), expected, rtol=0, atol=MAX_REPLAY_ERROR) else None


def _is_replayable(model: EnhancementModel) -> bool:
    """Return whether `model` runs only this package's code."""
    is_builtin = getattr(model, "model_config", {}).get("name") in ARCHITECTURES
    return is_builtin and not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


def _fits_memory(model: EnhancementModel, image: Tensor) -> bool:
    required_bytes = GRAPH_BYTES_PER_ACTIVATION * model.activations_per_pixel * image[0, 0].numel()
    return required_bytes < MAX_MEMORY_FRACTION * runtime.get_available_memory(image.device)
