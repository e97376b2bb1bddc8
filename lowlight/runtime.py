"""Devices, precision, memory and process groups."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from lowlight.errors import InputError

# One process downloads, scans, validates or scores while the others wait in a collective. NCCL's default is 10 minutes.
COLLECTIVE_TIMEOUT = timedelta(hours=24)
# The CPU and MPS allocators, the CUDA driver, cuBLAS, cuDNN and cuFFT report a failed allocation as a RuntimeError.
ALLOCATION_FAILURE_PATTERN = re.compile(r"out of memory|DefaultCPUAllocator|ALLOC(ATION)?_FAILED")


def get_default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def resolve_device(name: str) -> torch.device:
    default_device = get_default_device()
    if name not in ("auto", "cpu", default_device.type):
        raise InputError(f"Device {name!r} is not available here; {default_device.type!r} is.")
    return default_device if name == "auto" else torch.device(name)


@contextmanager
def open_process_group(device: torch.device) -> Iterator[torch.device]:
    """Under torchrun, join the other processes and yield this one's device."""
    if "RANK" not in os.environ:
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    try:
        yield device
    finally:
        distributed.destroy_process_group()


@cache
def cpu_has_bfloat16() -> bool:
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def resolve_compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    if precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device.type == "cpu" and cpu_has_bfloat16()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def create_autocast_context(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A CUDA graph would read the cached casts of the weights after they are freed.
    is_cache_enabled = device.type != "cuda"
    return torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16, is_cache_enabled)


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Compute CUDA's float32 convolutions and matrix products in float32, and restore the settings on exit.

    cuDNN defaults to TF32, which has a 10-bit mantissa. A backward pass reads the settings when it runs, so it must be
    inside the block too. Also a decorator.
    """
    backends: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    tf32_backends = [backend for backend in backends if backend.fp32_precision == "tf32"]
    for backend in tf32_backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend in tf32_backends:
            backend.fp32_precision = "tf32"


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return `tensor` on `device`. A copy to a CUDA device is asynchronous."""
    if (tensor.device.type, device.type) == ("cpu", "cuda"):
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def configure_allocator() -> None:
    """Have glibc reuse freed blocks instead of faulting fresh pages in. It affects the whole process."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**27)  # larger blocks would fragment the heap and raise its peak


def get_available_memory(device: torch.device) -> int:
    """Return the bytes that this process can allocate, within the cgroup limit or CUDA's memory fraction."""
    if device.type == "cuda":
        driver_free_bytes, total_bytes = torch.cuda.mem_get_info(device.index)
        statistics = torch.cuda.memory_stats_as_nested_dict(device.index)
        reserved_bytes = statistics["reserved_bytes"]["all"]["current"]
        allocated_bytes = statistics["allocated_bytes"]["all"]["current"]
        limit_bytes = int(total_bytes * torch.cuda.get_per_process_memory_fraction(device.index))
        return min(driver_free_bytes + reserved_bytes, limit_bytes) - allocated_bytes
    import psutil

    available_bytes = psutil.virtual_memory().available
    limit_path = Path("/sys/fs/cgroup/memory.max")
    if limit_path.exists() and (text := limit_path.read_text().strip()).isdigit():
        available_bytes = min(available_bytes, int(text) - psutil.Process().memory_info().rss)
    return available_bytes


@contextmanager
def translate_out_of_memory(message: str) -> Iterator[None]:
    """Raise `InputError(message)` if an allocation fails on the host or on a device. Also a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or ALLOCATION_FAILURE_PATTERN.search(str(error)):
            raise InputError(message) from error
        raise


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return f"{device.type} ({processor}, {torch.get_num_threads()} threads)"


def get_library_versions() -> dict[str, str]:
    """Return the library versions to record with a result. They invalidate nothing."""
    versions = {name: str(import_module(name).__version__) for name in ("torch", "numpy", "PIL")}
    return {"python": platform.python_version(), **versions}
