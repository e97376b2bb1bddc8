"""Matching another method's outputs to pairs. Only names matter, so the files are empty."""

from pathlib import Path

import pytest

from lowlight.data.dataset import Dataset, Pair
from lowlight.data.outputs import match_outputs
from lowlight.errors import InputError

DISTINCT_NAMES = {"train": ["1", "2"], "validation": ["3", "4"], "test": ["5", "6"]}
REUSED_NAMES = {"train": ["1"], "validation": ["2", "3"], "test": ["1", "2"]}


def create_pair(name, split, fold=None):
    return Pair(name, split, name, f"{split}/low/{name}.png", f"{split}/high/{name}.png", "", "", fold=fold)


def create_pairs(names_by_split):
    return [create_pair(name, split) for split, names in names_by_split.items() for name in names]


def match_files(directory, pairs, names):
    for name in names.split():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / f"{name}.png").touch()
    outputs = match_outputs(directory, Dataset(Path(), Path(), pairs))
    return " ".join(
        f"{pair.split}:{pair.name}={file.relative_to(directory).with_suffix('').as_posix()}"
        for pair, file in outputs.items()
    )


@pytest.mark.parametrize(
    ("names_by_split", "files", "expected"),
    [
        (DISTINCT_NAMES, "5 6", "test:5=5 test:6=6"),
        (DISTINCT_NAMES, "Low3 low_4", "validation:3=Low3 validation:4=low_4"),
        (DISTINCT_NAMES, "1 3 4 5 6", "test:5=5 test:6=6 validation:3=3 validation:4=4"),
        (DISTINCT_NAMES, "our485/1 our485/3 our485/4", "validation:3=our485/3 validation:4=our485/4"),
        (REUSED_NAMES, "1 2", "test:1=1 test:2=2"),
        (
            REUSED_NAMES,
            "test/1 test/2 val/2 val/3",
            "test:1=test/1 test:2=test/2 validation:2=val/2 validation:3=val/3",
        ),
        ({"train": ["1"], "validation": ["1"], "test": ["1"]}, "train/1 valid/1", "validation:1=valid/1"),
        (
            {"validation": ["train/1"], "test": ["test/1"]},
            "train/1 test/1",
            "test:test/1=test/1 validation:train/1=train/1",
        ),
        ({"validation": ["low1", "high1"], "test": ["2"]}, "low1 high1", "validation:low1=low1 validation:high1=high1"),
    ],
)
def test_outputs_cover_whole_splits(tmp_path, names_by_split, files, expected):
    assert match_files(tmp_path, create_pairs(names_by_split), files) == expected


@pytest.mark.parametrize(
    ("names_by_split", "files", "message"),
    [
        (DISTINCT_NAMES, "5", r"1 of the 2 pairs of the test split.*\n  6$"),
        (DISTINCT_NAMES, "4 5 6", r"1 of the 2 pairs of the validation split.*\n  3$"),
        (DISTINCT_NAMES, "5 6 7", r"no pair of the same name:\n.*7\.png$"),
        (DISTINCT_NAMES, "5 6 test/3", r"no pair of the same name:\n.*3\.png$"),
        (DISTINCT_NAMES, "1 2", "training pairs only"),
        (DISTINCT_NAMES, "5 6 test/6", r"6\.png and .*6\.png both match test/low/6\.png"),
        (REUSED_NAMES, "1 2 3", r"2\.png matches validation/low/2\.png and test/low/2\.png"),
    ],
)
def test_incomplete_or_ambiguous_outputs_raise(tmp_path, names_by_split, files, message):
    with pytest.raises(InputError, match=message):
        match_files(tmp_path, create_pairs(names_by_split), files)


def test_each_fold_is_covered_completely_or_not_at_all(tmp_path):
    pairs = [create_pair(str(index), "train" if index % 2 else "validation", index % 2) for index in range(4)]
    pairs.append(create_pair("9", "test"))
    assert match_files(tmp_path, pairs, "1 3") == "validation:1=1 validation:3=3"
    with pytest.raises(InputError, match=r"1 of the 2 pairs of fold 0.*\n  2$"):
        match_files(tmp_path, pairs, "0")
