"""Finding the files that a user's code imports or opens.

The trace runs in a subprocess: a module is imported only once in a process, and an audit hook cannot be removed.
"""

import json
import os
import pkgutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from lowlight.errors import InputError
from lowlight.files import read_json, write_json
from lowlight.study.provenance import PACKAGE_DIRECTORY, hash_dependency

SYSTEM_DIRECTORIES = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")


def trace_user_files(root: Path, function: Callable[[Any], None], argument: Any, description: str) -> set[Path]:
    """Call the module-level `function(argument)` in `root`, and return the user's files that it imports or opens.

    `argument` must be a JSON value. `description` names the user's code in the error message.
    """
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "files.json"
        import_path = f"{function.__module__}:{function.__name__}"
        process = subprocess.run(
            [sys.executable, "-m", __name__, import_path, json.dumps(argument), output_path],
            cwd=root,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise InputError(f"Cannot run {description}: {process.stderr.strip()}")
        return {file for file in map(Path, read_json(output_path)) if _is_user_file(file, root)}


def hash_user_files(root: Path, files: Iterable[Path]) -> dict[str, str]:
    """Return the hash of each file by its path relative to `root`, in sorted order."""
    return dict(sorted((Path(os.path.relpath(file, root)).as_posix(), hash_dependency(file)) for file in files))


def _is_user_file(file: Path, root: Path) -> bool:
    """Installed libraries, system files and hidden directories, such as download caches, invalidate nothing."""
    library_directories = [*site.getsitepackages(), sysconfig.get_path("stdlib"), str(PACKAGE_DIRECTORY)]
    library_directories += [site.getusersitepackages(), *SYSTEM_DIRECTORIES]
    return (
        file.is_file()
        and file.suffix != ".pyc"
        and not any(file.resolve().is_relative_to(Path(directory).resolve()) for directory in library_directories)
        and not any(part.startswith(".") and part != ".." for part in Path(os.path.relpath(file, root)).parts)
    )


def _trace_call(function: Callable[[Any], None], argument: Any) -> list[str]:
    opened_paths, earlier_modules = [], set(sys.modules)

    def record_open(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            opened_paths.append(os.fsdecode(arguments[0]))

    sys.addaudithook(record_open)
    function(argument)
    module_paths = [vars(sys.modules[module]).get("__file__") for module in set(sys.modules) - earlier_modules]
    return [str(Path(path).absolute()) for path in (*opened_paths, *module_paths) if path]


if __name__ == "__main__":
    try:
        write_json(Path(sys.argv[3]), _trace_call(pkgutil.resolve_name(sys.argv[1]), json.loads(sys.argv[2])))
    except InputError as error:
        sys.exit(str(error))
