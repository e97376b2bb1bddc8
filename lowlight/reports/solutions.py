"""The solutions of a notebook's exercises: Python blocks in folded Markdown cells, which Run All does not execute."""

import re

import nbformat

SOLUTION_TAG = "solution"
SOLUTION_OPENING = "<details><summary>Solution</summary>"
SOURCE_CELL_KEY = "source_cell_id"  # in the metadata of an appended cell: the ID of the Markdown cell with its code
_PYTHON_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


def extract_solution_source(cell: nbformat.NotebookNode) -> str:
    """Return the Python code of a Markdown solution cell, or an empty string for any other cell."""
    if cell.cell_type != "markdown":
        return ""
    return "\n".join(_PYTHON_BLOCK_PATTERN.findall(cell.source.partition(SOLUTION_OPENING)[2]))


def append_solution_cells(notebook: nbformat.NotebookNode) -> None:
    """Append a collapsed code cell to `notebook` for each of its Markdown solutions."""
    for cell in list(notebook.cells):
        if source := extract_solution_source(cell):
            metadata = {
                "tags": [SOLUTION_TAG],
                "jupyter": {"source_hidden": True, "outputs_hidden": True},
                SOURCE_CELL_KEY: cell.id,
            }
            notebook.cells.append(nbformat.v4.new_code_cell(source, metadata=metadata))


def inline_solution_cells(notebook: nbformat.NotebookNode) -> None:
    """Move each cell that `append_solution_cells` added to the index after its Markdown cell."""
    appended_cells = {
        cell.metadata[SOURCE_CELL_KEY]: cell for cell in notebook.cells if SOURCE_CELL_KEY in cell.metadata
    }
    cells = []
    for cell in notebook.cells:
        if SOURCE_CELL_KEY not in cell.metadata:
            cells.append(cell)
        if cell.get("id") in appended_cells:
            cells.append(appended_cells[cell.id])
    notebook.cells = cells
