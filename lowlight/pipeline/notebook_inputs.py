"""The results and weights that a notebook reads, as glob patterns relative to the study."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from lowlight.files import hash_file, hash_json

WEIGHTS_PATTERN = "lowlight/weights/*.safetensors"
# A file of one run stands for that file of every run, so that a new run, seed or profile is also a change.
GENERALIZED_PREFIXES = ("results/*/*/runs/*/*/", "results/*/*/references/*/", "results/shipped/*/")


def trace_inputs(log_path: str) -> None:
    """Append to `log_path` the pattern of each input that this process reads. The current directory is the study."""
    root = Path.cwd()

    def record_input(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "pathlib.Path.glob") or not isinstance(arguments[0], str | Path):
            return
        path = root / arguments[0]
        if path.match("lowlight/weights"):  # safetensors opens files natively, but `load_model` first lists them
            pattern = WEIGHTS_PATTERN
        elif event == "open" and path.is_relative_to(root / "results") and not arguments[2] & os.O_WRONLY:
            pattern = _generalize_path(path.relative_to(root).as_posix())
        else:
            return
        with Path(log_path).open("a", encoding="utf-8") as log_file:
            print(pattern, file=log_file)

    Path(log_path).touch()
    sys.addaudithook(record_input)


def hash_matching_files(root: Path, pattern: str) -> str:
    """Hash the names and the content of the files that match `pattern`, except the git-ignored `quick` results."""
    paths = {path.relative_to(root): path for path in root.glob(pattern) if path.is_file()}
    return hash_json({name.as_posix(): hash_file(path) for name, path in paths.items() if "quick" not in name.parts})


def _generalize_path(path: str) -> str:
    for prefix in GENERALIZED_PREFIXES:
        if match := re.match(prefix.replace("*", "[^/]+"), path):
            return prefix + path[match.end() :]
    return path
