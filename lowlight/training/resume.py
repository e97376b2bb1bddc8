"""The file from which an interrupted run resumes. Only the main process accesses it."""

import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from lowlight.files import write_file_atomically
from lowlight.training.distributed import broadcast_object, is_main_process

SAVE_INTERVAL_SECONDS = 10


class ResumeFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_save_time = time.monotonic()

    def load_snapshot(self) -> dict[str, Any] | None:
        """Return the saved snapshot on the CPU, or None if the file is missing, empty or truncated."""
        is_readable = is_main_process() and zipfile.is_zipfile(self.path)
        snapshot = torch.load(self.path, "cpu", weights_only=True) if is_readable else None
        return broadcast_object(snapshot)  # other nodes may not share the main process's file system

    def save_snapshot(self, snapshot: dict[str, Any], force: bool = False) -> None:
        """Write `snapshot` atomically if `force` is true or `SAVE_INTERVAL_SECONDS` have passed since the last save."""
        is_due = force or time.monotonic() - self.last_save_time > SAVE_INTERVAL_SECONDS
        if is_due and is_main_process():
            with write_file_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
                torch.save(snapshot, file)
            self.last_save_time = time.monotonic()

    def delete_snapshot(self) -> None:
        if is_main_process():
            self.path.unlink(missing_ok=True)
