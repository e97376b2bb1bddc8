"""Discovery of a dataset's input and target directories, and of the splits that directory names indicate."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from lowlight.errors import InputError, format_item_list

MAX_DEPTH = 4  # levels of nested directories that a search descends
SPLIT_BY_DIRECTORY_NAME = {
    "train": "train",
    "our485": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "eval15": "test",
}
DirectoryNames = Collection[tuple[str, str]]  # accepted names of the input and the target directory, casefolded


@dataclass(frozen=True)
class PairDirectories:
    inputs: Path
    targets: Path

    def __str__(self) -> str:
        return f"{self.inputs} and {self.targets}"


@dataclass(frozen=True)
class DatasetDirectories:
    root: Path  # the parent of the split directories, or of the input and target directories
    splits: dict[str | None, PairDirectories]  # the only key is None if there are no split directories


def list_subdirectories(directory: Path) -> list[Path]:
    return sorted(
        child for child in directory.iterdir() if not child.name.startswith((".", "__MACOSX")) and child.is_dir()
    )


def walk_levels(root: Path, max_depth: int = MAX_DEPTH) -> Iterator[list[Path]]:
    """Yield the directories at depth 0 (`root` itself), 1 and so on up to `max_depth`."""
    level = [root]
    yield level
    for _ in range(max_depth):
        level = [child for directory in level for child in list_subdirectories(directory)]
        yield level


def find_subset(root: Path, name: str) -> Path:
    """Return the shallowest directory named `name` below `root`, or `root` if there is none."""
    for level in walk_levels(root):
        if matches := [path for path in level if path != root and path.name.casefold() == name]:
            _validate_unique(root, matches)
            return matches[0]
    return root


def find_pair_directories(root: Path, names: DirectoryNames) -> PairDirectories:
    """Return the shallowest input and target directories below `root`."""
    matches = _search_pair_directories(root, names)
    if not matches:
        raise _create_missing_directories_error(root, names)
    _validate_unique(root, matches)
    return matches[0]


def find_dataset_directories(root: Path, names: DirectoryNames) -> DatasetDirectories:
    """Return the shallowest dataset below `root`, with or without split directories. A tie is an error."""
    for level in walk_levels(root):
        candidates = [
            DatasetDirectories(path, {None: match}) for path in level for match in _match_pair_directories(path, names)
        ]
        candidates += [DatasetDirectories(path, splits) for path in level if (splits := _match_splits(path, names))]
        if candidates:
            _validate_unique(root, [", ".join(map(str, candidate.splits.values())) for candidate in candidates])
            return candidates[0]
    raise _create_missing_directories_error(root, names)


def _match_pair_directories(directory: Path, names: DirectoryNames) -> list[PairDirectories]:
    children = [path for path in list_subdirectories(directory) if any(path.name.casefold() in pair for pair in names)]
    return [
        PairDirectories(inputs, targets)
        for inputs, targets in permutations(children, 2)
        if (inputs.name.casefold(), targets.name.casefold()) in names
    ]


def _search_pair_directories(root: Path, names: DirectoryNames) -> list[PairDirectories]:
    for level in walk_levels(root):
        if matches := [match for directory in level for match in _match_pair_directories(directory, names)]:
            return matches
    return []


def _match_splits(directory: Path, names: DirectoryNames) -> dict[str | None, PairDirectories]:
    """Return the input and target directories of each split in `directory`. The result is empty if none has pairs."""
    children = list_subdirectories(directory)
    split_directories = [path for path in children if path.name.casefold() in SPLIT_BY_DIRECTORY_NAME]
    match_counts = [len(_search_pair_directories(path, names)) for path in split_directories]
    is_wrapper = len(match_counts) == 1 and match_counts[0] > 1  # as in test/{our485,eval15}
    if is_wrapper or not any(match_counts):
        return {}
    if unassigned := [
        path for path in children if path not in split_directories and _match_pair_directories(path, names)
    ]:
        raise InputError(
            f"{unassigned[0]} contains pairs next to {split_directories[0]}, but its name is not that of a split. "
            f"Move it out of {directory}, or rename it to one of: {', '.join(SPLIT_BY_DIRECTORY_NAME)}."
        )
    splits: dict[str | None, PairDirectories] = {}
    for split in "train", "validation", "test":
        paths = [path for path in split_directories if SPLIT_BY_DIRECTORY_NAME[path.name.casefold()] == split]
        if len(paths) > 1:
            raise InputError(
                f"{directory} has more than one {split} directory; keep one of them:{format_item_list(paths)}"
            )
        if paths:
            splits[split] = find_pair_directories(paths[0], names)
    return splits


def _validate_unique(root: Path, candidates: Collection[object]) -> None:
    if len(candidates) > 1:
        raise InputError(f"{root} contains more than one dataset; specify one of them:{format_item_list(candidates)}")


def _create_missing_directories_error(root: Path, names: DirectoryNames) -> InputError:
    expected = ", or ".join(" and ".join(pair) for pair in names)
    actual = ", ".join(path.name for path in list_subdirectories(root)) or "none"
    return InputError(f"{root} has no directories named {expected}. It has: {actual}.")
