"""Hashes of the code and files that a result depends on, and the comparison of a stored record with them."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from lowlight.config.paths import resolve_dependency
from lowlight.config.recipe import Recipe
from lowlight.files import hash_file, hash_json, read_json

type Record = dict[str, Any]

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Reports and commands compute no result, and the layer contract in pyproject.toml keeps other modules from using them.
UNHASHED_MODULES = frozenset({"__main__", "cli", "pipeline", "reports", "weights"})
IGNORED_NAME_PATTERN = re.compile(r"\..*|__pycache__|Thumbs\.db|.*(~|#|\.bak|\.orig|\.rej)")
TRAINING_NOTEBOOK = Path("notebooks/07_train.ipynb")
EQUIVALENCE_FILE = Path("results/equivalent-sources.json")
METRICS_KEY, BASELINES_KEY = "metrics", "baselines"
EXTERNAL_CHECKPOINT_KEY = "external-checkpoint"  # no probe runs such a model, so its scores are never refreshed


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, else the files below it, except hidden files, bytecode and editors' backups."""
    if path.is_file():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(map(IGNORED_NAME_PATTERN.fullmatch, file.relative_to(path).parts))
    )


def hash_dependency(path: Path) -> str:
    """Hash a file. The comments, docstrings and layout of Python source do not count."""
    return _hash_python(path.read_bytes()) if path.suffix == ".py" else hash_file(path)[:16]


def list_changed_files(root: Path, hashes: Mapping[str, str]) -> list[str]:
    """Return the names in `hashes`, from a plan or a record, whose file is missing or has another hash."""
    paths = {name: resolve_dependency(root, name) for name in hashes}
    return [name for name, path in paths.items() if not path.is_file() or hash_dependency(path) != hashes[name]]


def hash_package(directory: Path = PACKAGE_DIRECTORY) -> str:
    """Hash every file of the package below its top layer."""
    files = {file.relative_to(directory): file for file in list_files(directory)}
    return hash_json(
        {
            name.as_posix(): hash_dependency(file)
            for name, file in files.items()
            if name.parts[0].removesuffix(".py") not in UNHASHED_MODULES
        }
    )


def hash_study_source(root: Path) -> str:
    """Hash the package and the cells of the training notebook that are tagged `trains`."""
    cells = read_json(root / TRAINING_NOTEBOOK)["cells"] if (root / TRAINING_NOTEBOOK).exists() else []
    sources = ["".join(cell["source"]) for cell in cells if "trains" in cell["metadata"].get("tags", [])]
    return hash_json([hash_package(), *(_hash_python(source.encode()) for source in sources)])


def hash_recipe(recipe: Mapping[str, Any]) -> str:
    """Return the key of a stored recipe in the equivalence file. All its seeds share it."""
    return f"recipe-{hash_json({**recipe, 'seed': None})}"


def list_scoring_keys(record: Record) -> list[str]:
    """Return the keys of the equivalence file that the scores of a scoring record depend on."""
    if record["training"]:
        return [METRICS_KEY, hash_recipe(record["training"]["recipe"])]
    is_checkpoint = record.get("external", {}).get("kind") == "checkpoint"
    return [METRICS_KEY, EXTERNAL_CHECKPOINT_KEY if is_checkpoint else BASELINES_KEY]


class CurrentSource:
    """A source hash, by default the study's, and the earlier ones that `make refresh-lock` found equivalent to it."""

    def __init__(self, root: Path, source_hash: str | None = None) -> None:
        self.root, self.hash = root, source_hash or hash_study_source(root)
        stored = read_json(root / EQUIVALENCE_FILE) if (root / EQUIVALENCE_FILE).exists() else {}
        self.equivalents: dict[str, list[str]] = stored["equivalents"] if stored.get("source") == self.hash else {}

    def matches(self, source_hash: str, *keys: str) -> bool:
        """Return whether the code with `source_hash` computes the same numbers as this one, for all of `keys`."""
        return source_hash == self.hash or all(source_hash in self.equivalents.get(key, ()) for key in keys)

    def list_changes(self, record: Record, recipe: Recipe, data_hash: str | None) -> list[str]:
        """Name each dependency of a training record that has changed. A `data_hash` of None is not compared."""
        changes = [
            f"{name} (was {stored})" for name, stored, _ in compare_recipes(Recipe.from_dict(record["recipe"]), recipe)
        ]
        if data_hash not in (None, record["data"]):
            changes.append("data")
        if not self.matches(record["source"], hash_recipe(record["recipe"])):
            changes.append(f"code (was {record['commit']})" if record.get("commit") else "code")
        return changes + list_changed_files(self.root, record.get("model_files", {}))


def compare_recipes(first: Recipe, second: Recipe) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name and the two values of each parameter and model option that differs."""
    for first_values, second_values in (asdict(first), asdict(second)), (first.options, second.options):
        for name in first_values | second_values:
            values = first_values.get(name, "default"), second_values.get(name, "default")
            if name != "options" and values[0] != values[1]:
                yield name, *values


@cache
def _hash_python(source: bytes) -> str:
    try:
        return hash_json(_serialize_syntax(ast.parse(source)))
    except SyntaxError:  # a draft beside a user's model, or a cell with IPython syntax
        return hash_json(source.hex())


def _serialize_syntax(node: Any) -> Any:
    """Convert a syntax tree to JSON values. `ast.dump` and `ast.unparse` differ between Python versions."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _serialize_syntax(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value}]
    if isinstance(node, list):
        return [_serialize_syntax(child) for child in node if not _is_docstring(child)]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
