"""The record, in a notebook's metadata, of what its stored outputs depend on, and the checks of those outputs."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat

from lowlight.files import hash_json
from lowlight.pipeline.notebook_inputs import hash_matching_files
from lowlight.pipeline.notebook_sources import hash_notebook_source
from lowlight.reports.widget_views import WIDGET_VIEW_MIME_TYPE

RECORD_KEY = "lowlight"
MAX_NOTEBOOK_BYTES = 10**6
FORBIDDEN_TEXT_PATTERNS = {
    "an absolute path": re.compile(r"(?<![\w.<:/*)+-])/[\w.-]+/[\w.-]+|\b[A-Z]:\\\w+"),
    "a timestamp": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d"),
    "a memory address": re.compile(r"\bat 0x[0-9a-fA-F]+"),
}


def create_record(root: Path, path: Path, notebook: nbformat.NotebookNode, patterns: Iterable[str]) -> dict[str, Any]:
    """Return the hashes of the code in `path`, of the outputs of `notebook`, and of the files of each pattern."""
    return {
        "code": hash_notebook_source(path, code_only=True),
        "inputs": {pattern: hash_matching_files(root, pattern) for pattern in sorted(patterns)},
        "outputs": hash_json(_list_outputs(notebook)),
    }


def list_changes(root: Path, path: Path) -> list[str]:
    """Name each dependency that has changed since `make notebooks` stored the outputs of the notebook `path`."""
    notebook = nbformat.read(path, 4)
    if not (stored := notebook.metadata.get(RECORD_KEY)):
        return ["no stored outputs"]
    current = create_record(root, path, notebook, stored["inputs"])
    changes = [key for key in ("code", "outputs") if current[key] != stored[key]]
    return changes + [pattern for pattern, digest in current["inputs"].items() if digest != stored["inputs"][pattern]]


def list_violations(notebook: nbformat.NotebookNode) -> list[str]:
    """Describe each property of `notebook` that must not be committed."""
    text = extract_output_text(notebook)
    violations = [
        f"{description} ({match[0]})"
        for description, pattern in FORBIDDEN_TEXT_PATTERNS.items()
        if (match := pattern.search(text))
    ]
    if any(WIDGET_VIEW_MIME_TYPE in output.get("data", ()) for output in _list_outputs(notebook)):
        violations.append("a widget without a still picture")
    if (byte_count := len(nbformat.writes(notebook).encode())) >= MAX_NOTEBOOK_BYTES:
        violations.append(f"{byte_count:,} bytes, where the limit is {MAX_NOTEBOOK_BYTES:,}")
    return violations


def extract_output_text(notebook: nbformat.NotebookNode) -> str:
    """Return the streams and the `text/*` representations of all outputs."""
    texts = []
    for output in _list_outputs(notebook):
        texts.append(output.get("text", ""))
        texts += [value for mime_type, value in output.get("data", {}).items() if mime_type.startswith("text/")]
    return "\n".join(texts)


def _list_outputs(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]
