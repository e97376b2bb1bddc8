"""`make notebooks`: executing a notebook in a copy of the study that has no dataset, and storing its outputs in it."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from lowlight.config.settings import Settings
from lowlight.data.specs import get_dataset_spec
from lowlight.errors import InputError
from lowlight.files import replace_directory, write_text
from lowlight.pipeline import notebook_inputs, output_records
from lowlight.pipeline.benchmark_outputs import BENCHMARK_DIRECTORY, BENCHMARK_NOTEBOOK, attach_benchmark_outputs
from lowlight.pipeline.notebooks import execute_notebook
from lowlight.reports.output_images import compress_output_images
from lowlight.reports.solutions import SOLUTION_TAG
from lowlight.reports.widget_views import remove_widget_views
from lowlight.study.provenance import EQUIVALENCE_FILE
from lowlight.study.workspace import Study

TIMING_TAG = "timing"  # of a cell whose output differs in every execution
FIGURE_NOTEBOOKS = ("04_clip_guidance", "05_architectures")  # no stage saves their figures
FIGURE_DIRECTORY = "docs/figures"
RECORD_ALLOWANCE_BYTES = 10_000


def store_outputs(root: Path, path: Path) -> None:
    """Replace the outputs of the notebook `path` in the study `root`. On an error, the notebook is unchanged."""
    name, original_bytes = path.stem, path.read_bytes()
    notebook = _read_without_outputs(path)
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory).resolve()
        if name == BENCHMARK_NOTEBOOK:
            attach_benchmark_outputs(root, notebook)
            patterns = {f"{BENCHMARK_DIRECTORY}/*.md", f"{BENCHMARK_DIRECTORY}/*.png"}
        else:
            patterns = _attach_executed_outputs(root, name, notebook, work_directory)
        remove_widget_views(notebook)
        notebook = compress_output_images(notebook, output_records.MAX_NOTEBOOK_BYTES - RECORD_ALLOWANCE_BYTES)
        if violations := output_records.list_violations(notebook):
            raise InputError(f"The outputs of {name} are not stored, because they have {'; '.join(violations)}.")
        if path.read_bytes() != original_bytes:
            raise InputError(f"The outputs of {name} are not stored, because it was edited during its execution.")
        if name in FIGURE_NOTEBOOKS:
            with replace_directory(root / FIGURE_DIRECTORY / name) as figure_directory:
                for figure_path in work_directory.glob("figures/*.p[nd][gf]"):
                    shutil.copy(figure_path, figure_directory)
            patterns.add(f"{FIGURE_DIRECTORY}/{name}/*.png")
    # Every `make refresh-lock` rewrites this file, which affects only the marks on outdated results.
    if "outdated" not in output_records.extract_output_text(notebook):
        patterns.discard(EQUIVALENCE_FILE.as_posix())
    notebook.metadata[output_records.RECORD_KEY] = output_records.create_record(root, path, notebook, patterns)
    write_text(path, nbformat.writes(notebook) + "\n")


def _read_without_outputs(path: Path) -> nbformat.NotebookNode:
    """Read the notebook, without its outputs and without the metadata that an execution in JupyterLab adds."""
    notebook = nbformat.read(path, 4)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def _attach_executed_outputs(root: Path, name: str, notebook: nbformat.NotebookNode, work_directory: Path) -> set[str]:
    """Execute the code cells other than solutions, give them their outputs, and return the patterns of their inputs."""
    study = _copy_study(root, work_directory / "study")
    log_path = work_directory / "inputs.log"
    tracing_cell = new_code_cell(
        f"from {notebook_inputs.__name__} import trace_inputs\ntrace_inputs({str(log_path)!r})"
    )
    cells = [cell for cell in notebook.cells if cell.cell_type == "code" and not _has_tag(cell, SOLUTION_TAG)]
    traced_notebook = new_notebook(cells=[tracing_cell, *cells], metadata=notebook.metadata)
    nbformat.write(traced_notebook, study.root / "notebooks" / f"{name}.ipynb")
    parameters = {"save_to": str(work_directory / "figures")} if name in FIGURE_NOTEBOOKS else {}
    execute_notebook(study, name, work_directory, **parameters)
    for data_directory in study.root.glob("data/*"):
        if not get_dataset_spec(data_directory.name).is_synthetic:
            raise InputError(f"The outputs of {name} are not stored, because it reads dataset {data_directory.name}.")

    executed_cells = {cell.id: cell for cell in nbformat.read(work_directory / f"{name}.ipynb", 4).cells}
    for execution_count, cell in enumerate(cells, 1):
        cell.execution_count = execution_count
        if not _has_tag(cell, TIMING_TAG):
            cell.outputs = [output for output in executed_cells[cell.id].outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = execution_count
    return set(log_path.read_text("utf-8").splitlines())


def _copy_study(root: Path, destination: Path) -> Study:
    """Copy the files that git does not ignore, except `data/` and `outputs/`, and select the synthetic dataset."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", ":!data", ":!outputs"]
    process = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8")
    if process.returncode:
        raise InputError(f"Cannot list the files of {root} with git: {process.stderr.strip()}")
    for filename in process.stdout.split("\0"):
        if (root / filename).is_file():
            (destination / filename).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / filename, destination / filename)
    return Study(destination, Settings.from_file(destination / "params.yaml")).select_profile("quick", "quick")


def _has_tag(cell: nbformat.NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])
