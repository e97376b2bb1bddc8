"""Copying the study, which a wheel carries beside the package, into a new directory."""

import shutil
import tomllib
from pathlib import Path

from lowlight.errors import InputError
from lowlight.study.provenance import PACKAGE_DIRECTORY


def create_study(directory: Path) -> None:
    from scmrepo.git import Git

    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty directory.")
    source = (
        PACKAGE_DIRECTORY.parent
        if (PACKAGE_DIRECTORY.parent / "dvc.yaml").exists()
        else PACKAGE_DIRECTORY.with_name("lowlight_study")
    )
    build = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    source_paths = {name: source / name for name in build["targets"]["wheel"]["force-include"]} | {
        "lowlight": PACKAGE_DIRECTORY
    }
    for name, source_path in source_paths.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if source_path.is_dir():
            shutil.copytree(
                source_path, directory / name, ignore=shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints")
            )
        else:
            shutil.copy(source_path, directory / name)
    Git.init(str(directory)).close()  # DVC expects a repository
