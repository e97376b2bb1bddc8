"""Matching of another method's output files to the pairs of a dataset."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lowlight.data.dataset import Dataset, Pair
from lowlight.data.directories import SPLIT_BY_DIRECTORY_NAME
from lowlight.data.pairing import INPUT_TARGET_PREFIX, index_images_by_name, match_names
from lowlight.errors import InputError, format_item_list


def match_outputs(directory: Path, dataset: Dataset) -> dict[Pair, Path]:
    """Return the file in `directory` for each of `dataset.list_held_out_pairs()` that has one.

    Each split, and each fold, must be covered completely or not at all. Outputs of training pairs are ignored.
    """
    files = index_images_by_name(directory)
    test_pairs = {pair.input: pair for pair in dataset.get_split("test")}
    with suppress(InputError):  # exactly the test set's names are unambiguous, even if other splits reuse them
        matches = match_names(files, {pair.name.casefold(): Path(pair.input) for pair in test_pairs.values()})
        return {test_pairs[input_path.as_posix()]: file for _, file, input_path in matches}

    file_by_input = _assign_files(files, dataset.pairs)
    pairs_by_split = defaultdict(list)
    for pair in dataset.list_held_out_pairs():
        pairs_by_split[f"the {pair.split} split" if pair.fold is None else f"fold {pair.fold}"].append(pair)
    outputs: dict[Pair, Path] = {}
    for description, pairs in pairs_by_split.items():
        missing_names = [pair.name for pair in pairs if pair.input not in file_by_input]
        if not missing_names:
            outputs |= {pair: file_by_input[pair.input] for pair in pairs}
        elif len(missing_names) < len(pairs):
            raise InputError(
                f"{directory} covers {len(pairs) - len(missing_names)} of the {len(pairs)} pairs of {description}. "
                f"These have no output:{format_item_list(missing_names)}"
            )
    if not outputs:
        raise InputError(f"{directory} has outputs of training pairs only, and none of a test or validation pair.")
    return outputs


def _assign_files(files: dict[str, Path], pairs: Sequence[Pair]) -> dict[str, Path]:
    """Return `files` keyed by the `input` of their pair. Raise `InputError` unless the matching is one-to-one."""
    index = _PairNameIndex(pairs)
    file_by_input: dict[str, Path] = {}
    unmatched_files, ambiguities = [], []
    for name, file in files.items():
        candidates = index.find_pairs(name)
        if not candidates:
            unmatched_files.append(file)
        elif len(candidates) > 1:
            ambiguities.append(f"{file} matches {' and '.join(pair.input for pair in candidates)}")
        elif (other_file := file_by_input.setdefault(candidates[0].input, file)) != file:
            ambiguities.append(f"{other_file} and {file} both match {candidates[0].input}")
    if unmatched_files:
        raise InputError(f"These outputs have no pair of the same name:{format_item_list(unmatched_files)}")
    if ambiguities:
        raise InputError(
            "These outputs are ambiguous. Give each pair one file, in a subdirectory named 'test', 'validation' or "
            f"'train':{format_item_list(ambiguities)}"
        )
    return file_by_input


class _PairNameIndex:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs_by_name = defaultdict(list)  # without the prefix of an input or a target
        for pair in pairs:
            self.pairs_by_name[INPUT_TARGET_PREFIX.sub("", pair.name.casefold())].append(pair)

    def find_pairs(self, name: str) -> list[Pair]:
        """Return the pairs that the relative path `name` can denote. Its first directory may be that of a split."""
        directory_name, _, remainder = name.partition("/")
        split = SPLIT_BY_DIRECTORY_NAME.get(directory_name)
        if (pairs := self._find_named_pairs(name)) or split is None:
            return pairs
        # Validation pairs come from the training set, so the directory of either can hold outputs of the other.
        pairs = [pair for pair in self._find_named_pairs(remainder) if (pair.split == "test") == (split == "test")]
        return [pair for pair in pairs if pair.split == split] or pairs

    def _find_named_pairs(self, name: str) -> list[Pair]:
        pairs = self.pairs_by_name.get(INPUT_TARGET_PREFIX.sub("", name), [])
        return [pair for pair in pairs if pair.name.casefold() == name] or pairs
