"""The stored outputs of the benchmark notebook: its committed tables and charts, since every execution times anew."""

import ast
import base64
from pathlib import Path

import nbformat
from nbformat.v4 import new_output

from lowlight.errors import InputError

BENCHMARK_NOTEBOOK = "11_speed"
BENCHMARK_DIRECTORY = "results/speed"
FIGURE_WIDTH_PIXELS = 900


def attach_benchmark_outputs(root: Path, notebook: nbformat.NotebookNode) -> None:
    """Give each code cell the files that `make benchmark` saved from it, below a caption that says so."""
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        paths = [root / BENCHMARK_DIRECTORY / filename for filename in _list_written_files(cell.source)]
        if outputs := [_load_output(path) for path in paths if path.exists()]:
            caption = f"*Recorded by `make benchmark`, in `{BENCHMARK_DIRECTORY}/`.*"
            cell.outputs = [new_output("display_data", {"text/markdown": caption}), *outputs]
    if not any(cell.get("outputs") for cell in notebook.cells):
        raise InputError(f"{BENCHMARK_DIRECTORY} has no file of {BENCHMARK_NOTEBOOK}. Run `make benchmark` first.")


def _list_written_files(source: str) -> list[str]:
    """Return the filename of each call of a `ReportWriter` method with a literal name in `source`, in line order."""
    suffixes = {"write_table": ".md", "write_figure": ".png"}
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    return [
        argument.value + suffixes[call.func.attr]
        for call in sorted(calls, key=lambda call: call.lineno)
        if isinstance(call.func, ast.Attribute) and call.func.attr in suffixes
        for argument in call.args
        if isinstance(argument, ast.Constant) and isinstance(argument.value, str)
    ]


def _load_output(path: Path) -> nbformat.NotebookNode:
    if path.suffix == ".md":
        return new_output("display_data", {"text/markdown": path.read_text("utf-8")})
    data = {"image/png": base64.b64encode(path.read_bytes()).decode()}
    return new_output("display_data", data, metadata={"image/png": {"width": FIGURE_WIDTH_PIXELS}})
