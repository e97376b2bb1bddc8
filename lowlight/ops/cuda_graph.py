"""A function as one CUDA graph. Launching thousands of small kernels from Python takes longer than they run."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor


class CudaGraphFunction[R]:
    """Replays `function` on inputs of the shapes of `example_inputs`. Each call overwrites the previous result.

    Construction runs `function` twice, with its side effects, and raises if it synchronizes with the host.
    """

    def __init__(
        self, function: Callable[[Mapping[str, Tensor]], R], example_inputs: Mapping[str, Tensor], device: torch.device
    ) -> None:
        self.inputs = {name: tensor.to(device, copy=True) for name, tensor in example_inputs.items()}
        with torch.cuda.device(device):
            self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            torch.cuda.synchronize()
            try:
                with torch.cuda.stream(stream):
                    function(self.inputs)  # compiles, and allocates workspaces and FFT plans
                    with _forbid_synchronization():  # it raises cleanly here; a failed capture leaves CUDA unusable
                        function(self.inputs)
            finally:
                torch.cuda.synchronize()
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.result = function(self.inputs)

    def __call__(self, inputs: Mapping[str, Tensor]) -> R:
        for name, tensor in inputs.items():
            self.inputs[name].copy_(tensor.pin_memory() if tensor.is_cpu else tensor, non_blocking=True)
        self.graph.replay()
        return self.result


@contextmanager
def _forbid_synchronization() -> Iterator[None]:
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
