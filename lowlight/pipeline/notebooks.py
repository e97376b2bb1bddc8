"""Executing a notebook with papermill."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from lowlight.errors import InputError
from lowlight.files import write_file_atomically
from lowlight.study.workspace import Study


def execute_notebook(study: Study, name: str, output_directory: Path, /, **parameters: Any) -> None:
    """Execute `notebooks/<name>.ipynb`, and then the solutions of its exercises.

    The executed copy replaces the one in `output_directory` only on success.
    """
    import nbformat
    import papermill
    from traitlets.config import Config

    from lowlight.reports.solutions import append_solution_cells

    filename = f"{name}.ipynb"
    notebook = nbformat.read(study.root / "notebooks" / filename, 4)
    append_solution_cells(notebook)
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory) / f"input-{filename}"
        nbformat.write(notebook, input_path)
        executed_path = Path(directory) / filename
        kernel = {} if sys.platform == "win32" else {"transport": "ipc", "ip": str(Path(directory) / "kernel")}
        try:
            papermill.execute_notebook(
                input_path,
                executed_path,
                parameters,
                cwd=study.root,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
                extra_arguments=["--log-level=CRITICAL"],  # a kernel may log its normal shutdown as an error
                config=Config(KernelManager=kernel),
            )
        except papermill.PapermillExecutionError as error:
            if error.ename in (InputError.__name__, OSError.__name__, PermissionError.__name__):
                raise InputError(error.evalue) from error
            raise
        with write_file_atomically(output_directory / filename) as temporary_path:
            shutil.copyfile(executed_path, temporary_path)
