"""Reading and editing the stage entries of dvc.lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from lowlight.files import read_json, write_file_atomically, write_json

type Entries = dict[str, dict[str, Any]]

# These stages need neither a dataset nor a checkpoint, so a missing output of theirs is always made again.
REPORT_STAGES = ("explain", "report", "site")


def read_lock(path: Path) -> Entries:
    return YAML(typ="safe").load(path)["stages"] if path.exists() else {}


def write_lock(path: Path, entries: Entries) -> None:
    with write_file_atomically(path) as temporary_path:
        YAML().dump({"schema": "2.0", "stages": entries}, temporary_path)


@contextmanager
def prepare_lock(root: Path, results_prefix: str) -> Iterator[None]:
    """Prepare dvc.lock for a `dvc repro` of the results under `results_prefix`, and tidy it afterwards.

    - `--allow-missing` skips a stage whose results were deleted, so such a stage loses its entry.
    - Entries of results that git ignores are kept in `.cache/` between calls, so that the checkout stays clean.
    """
    path, ignored_path = root / "dvc.lock", root / ".cache" / "ignored-stages.json"
    original_bytes, original_entries = path.read_bytes() if path.exists() else None, read_lock(path)
    ignored_entries = read_json(ignored_path) if ignored_path.exists() and ignored_path.stat().st_size else {}
    entries = {
        name: entry
        for name, entry in (ignored_entries | original_entries).items()
        if not _lacks_output(root, name, entry, results_prefix)
    }
    if entries != original_entries:
        write_lock(path, entries)
    try:
        yield
    finally:
        entries = read_lock(path)
        ignored_entries = {
            name: entry for name, entry in entries.items() if name not in original_entries and _is_ignored(entry)
        }
        write_json(ignored_path, ignored_entries)
        tracked_entries = {name: entry for name, entry in entries.items() if name not in ignored_entries}
        if original_bytes and tracked_entries == original_entries:
            with write_file_atomically(path) as temporary_path:
                temporary_path.write_bytes(original_bytes)
        elif ignored_entries:
            write_lock(path, tracked_entries)


def _lacks_output(root: Path, name: str, entry: dict[str, Any], results_prefix: str) -> bool:
    prefixes: tuple[str, ...] = (f"results/{results_prefix}/",)
    if name.partition("@")[0] in REPORT_STAGES:
        prefixes += (f"outputs/{results_prefix}/",)
    paths = [output["path"] for output in entry.get("outs", ())]
    return any(path.startswith(prefixes) and not (root / path).exists() for path in paths)


def _is_ignored(entry: dict[str, Any]) -> bool:
    """Return whether the entry is of the profile or the dataset `quick`, as in .gitignore."""
    return any("quick" in output["path"].split("/")[1:3] for output in entry.get("outs", ()))
