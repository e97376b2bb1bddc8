"""Arrays on disk, such as decoded images, as `.npy` files that are written once and then memory-mapped."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from lowlight.files import write_file_atomically

# Windows cannot replace a file that another thread has mapped. Paths share no lock, because `compute` can load others.
_LOCKS_BY_PATH: dict[str, threading.Lock] = {}


def load_cached_array(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Memory-map `path`. If it is absent, empty or truncated, first write the result of `compute` to it."""
    with _LOCKS_BY_PATH.setdefault(str(path), threading.Lock()):
        try:
            with suppress(FileNotFoundError, ValueError):
                return np.lib.format.open_memmap(path, "r")
            buffer = io.BytesIO()  # on a full disk, `np.save` to a file raises an error without an errno
            np.save(buffer, np.ascontiguousarray(compute()))
            with write_file_atomically(path) as temporary_path:
                temporary_path.write_bytes(buffer.getbuffer())
            return np.lib.format.open_memmap(path, "r")
        except OSError as error:
            raise OSError(error.errno, f"Cannot use the cache ({error.strerror})", str(path)) from error
