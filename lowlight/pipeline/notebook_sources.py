"""The hash of each notebook's source, on which the stages depend in place of its file, which also holds outputs."""

from pathlib import Path

from lowlight.errors import InputError
from lowlight.files import hash_json, read_json, replace_directory, write_json
from lowlight.study.workspace import Study


def list_notebooks(root: Path) -> dict[str, Path]:
    """Return the numbered notebooks of the study in `root`, by name."""
    return {path.stem: path for path in sorted(root.glob("notebooks/[0-9][0-9]_*.ipynb"))}


def hash_notebook_source(path: Path, code_only: bool = False) -> str:
    """Hash the type, the tags and the source of each cell, or of each code cell if `code_only` is true."""
    try:
        cells = [cell for cell in read_json(path)["cells"] if cell["cell_type"] == "code" or not code_only]
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is not a valid notebook: {error}") from error
    return hash_json([(cell["cell_type"], cell["metadata"].get("tags", []), "".join(cell["source"])) for cell in cells])


def write_source_hashes(study: Study) -> None:
    """Write `notebook-sources/<name>.json` in the study's outputs directory, for each notebook."""
    with replace_directory(study.outputs_directory / "notebook-sources") as directory:
        for name, path in list_notebooks(study.root).items():
            write_json(directory / f"{name}.json", hash_notebook_source(path))
