"""Matching of the images of two directories by name, never by position."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from lowlight.errors import InputError, format_item_list
from lowlight.io.formats import PHOTO_SUFFIXES
from lowlight.io.readers import list_image_files

# The last alternative is LOL-v2-synthetic's "r", which one copy has on its inputs only.
INPUT_TARGET_PREFIX = re.compile(r"(?:^|(?<=/))(?:(?:low|normal|high)[-_ ]?(?=[^/]+$)|r(?=[0-9a-f]{8}t$))")


def index_images_by_name(directory: Path) -> dict[str, Path]:
    """Return the image files below `directory`, keyed by casefolded relative path without suffix."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.")
    files = list_image_files(directory, PHOTO_SUFFIXES | {".npy"})
    if not files:
        raise InputError(f"{directory} contains no images.")
    return _index_unique_names(
        files,
        lambda path: unicodedata.normalize("NFC", path.relative_to(directory).with_suffix("").as_posix()).casefold(),
    )


def match_names(left: dict[str, Path], right: dict[str, Path]) -> list[tuple[str, Path, Path]]:
    """Return sorted (name, left path, right path). Match equal names first, then names that differ in a prefix."""
    pairs = [(name, left[name], right[name]) for name in left.keys() & right.keys()]
    stripped_left = _strip_prefixes(left, right)
    stripped_right = _strip_prefixes(right, left)
    unmatched_names = sorted(stripped_left.keys() ^ stripped_right.keys())
    if unmatched_names:
        unmatched = [(stripped_left | stripped_right)[name] for name in unmatched_names]
        raise InputError(f"These images have no counterpart of the same name:{format_item_list(unmatched)}")
    pairs += [(name, stripped_left[name], stripped_right[name]) for name in stripped_left]
    _index_unique_names([file for _, file, _ in pairs], {file: name for name, file, _ in pairs}.__getitem__)
    return sorted(pairs)


def match_directories(left: Path, right: Path) -> list[tuple[str, Path, Path]]:
    return match_names(index_images_by_name(left), index_images_by_name(right))


def _strip_prefixes(files: dict[str, Path], matched_files: dict[str, Path]) -> dict[str, Path]:
    names = {file: INPUT_TARGET_PREFIX.sub("", name) for name, file in files.items() if name not in matched_files}
    return _index_unique_names(list(names), names.__getitem__)


def _index_unique_names(files: list[Path], get_name: Callable[[Path], str]) -> dict[str, Path]:
    groups = defaultdict(list)
    for file in files:
        groups[get_name(file)].append(file)
    if duplicates := [" and ".join(map(str, group)) for group in groups.values() if len(group) > 1]:
        raise InputError(f"These images share a name, so their counterpart is ambiguous:{format_item_list(duplicates)}")
    return {name: group[0] for name, group in groups.items()}
