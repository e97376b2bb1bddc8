"""The checkpoint or the directory of outputs behind an `external` row: its validation and its hashes."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from lowlight.config.recipe import Recipe
from lowlight.config.references import resolve_external_path
from lowlight.config.schema import prefix_errors
from lowlight.files import hash_file, hash_json
from lowlight.study.model_files import hash_model_files
from lowlight.study.provenance import Record, list_changed_files, list_files
from lowlight.study.workspace import Study

if TYPE_CHECKING:
    from lowlight.models.base import EnhancementModel


def prefix_external_errors(name: str, location: str) -> AbstractContextManager[None]:
    return prefix_errors(f"external.{name} ({location!r})")


def describe_external(study: Study, name: str) -> Record:
    """Return what the scores of the row `name` depend on. Raise `InputError` if its files cannot be used."""
    from lowlight.data.pairing import index_images_by_name

    location = study.settings.external[name]
    path = resolve_external_path(study.root, location)
    with prefix_external_errors(name, location):
        if path.is_dir():
            index_images_by_name(path)  # rejects a directory without images, or with two of one name
            return {"location": location, "kind": "outputs", "hash": _hash_content(path)}
        model_files = _hash_model_code(study, study.load_model(path))
        return {"location": location, "kind": "checkpoint", "hash": _hash_content(path), "model_files": model_files}


def has_external_changed(root: Path, description: Record, location: str) -> bool:
    """Return whether `location` differs from what `describe_external` recorded. If it is absent, compare its name."""
    path = resolve_external_path(root, location)
    if not path.exists():
        return location != description["location"]
    return _hash_content(path) != description["hash"] or bool(
        list_changed_files(root, description.get("model_files", {}))
    )


def _hash_content(path: Path) -> str:
    if not path.is_dir():
        return hash_file(path)[:16]
    return hash_json({file.relative_to(path).as_posix(): hash_file(file) for file in list_files(path)})


def _hash_model_code(study: Study, model: "EnhancementModel") -> dict[str, str]:
    recipe = Recipe(model=model.model_config["name"], options=model.model_config["options"], steps=1)
    return hash_model_files(study.root, study.settings.own_code, recipe)
