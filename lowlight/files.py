"""Atomic writes, JSON, and content hashes."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in `path.parent`. Rename it to `path` on success; delete it on an exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or temporary_path) == str(
            temporary_path
        ):  # a failed write() names no file
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def replace_directory(path: Path) -> Iterator[Path]:
    """Yield an empty staging directory beside `path`. It replaces `path` only if the block succeeds."""
    staging_directory, backup_directory = (path.with_name(f".{path.name}.{suffix}") for suffix in ("partial", "backup"))
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    try:
        yield staging_directory
        if path.exists():
            shutil.rmtree(backup_directory, ignore_errors=True)
            path.rename(backup_directory)
        staging_directory.rename(path)
        shutil.rmtree(backup_directory, ignore_errors=True)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a path at which to create a directory, and rename that directory to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory:
        yield (staging_directory := Path(temporary_directory) / path.name)
        staging_directory.rename(path)


def write_text(path: Path, text: str) -> None:
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_csv(path: Path, table: "DataFrame") -> None:
    write_text(path, table.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def format_json(value: Any) -> str:
    return json.dumps(value, indent=1) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, format_json(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
