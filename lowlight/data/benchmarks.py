"""Validation that a directory under the name of a published dataset has that dataset's content."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lowlight.data.layouts import PairPaths
from lowlight.data.specs import DATASETS, SAMPLE_SUFFIX, ExpectedContent, get_dataset_spec
from lowlight.errors import InputError

MEAN_LEVEL_TOLERANCE = 0.05  # in 8-bit levels


def validate_completeness(name: str, root: Path, pairs: Sequence[PairPaths]) -> None:
    """Raise `InputError` unless each split in `pairs` has the pairs and scenes that the spec of `name` expects."""
    content = get_dataset_spec(name).expected_content
    if content is None:
        return
    split_sizes = Counter(pair.split for pair in pairs)
    if None in split_sizes:
        raise _create_mismatch_error(name, root, "it has no train or test directory")
    counts = split_sizes["train"] + split_sizes["validation"], split_sizes["test"]
    expected_counts = content.pair_counts or counts
    if any(count not in (0, expected) for count, expected in zip(counts, expected_counts, strict=True)):
        reason = "it has {} training and {} test pairs, expected {} and {}".format(*counts, *expected_counts)
        matching_names = [
            other_name for other_name, candidate in _list_expected_contents() if candidate.pair_counts == counts
        ]
        raise _create_mismatch_error(name, root, reason, matching_names)
    scenes = {pair.scene for pair in pairs}
    if missing_scenes := sorted(content.test_scenes - scenes):
        matching_names = [
            other_name
            for other_name, candidate in _list_expected_contents()
            if frozenset() < candidate.test_scenes <= scenes
        ]
        raise _create_mismatch_error(
            name, root, f"it lacks the test scenes {', '.join(missing_scenes)}", matching_names
        )


def validate_test_pixels(name: str, root: Path, test_pixels: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Raise `InputError` unless the integer (input, target) arrays have the mean levels that the spec expects."""
    content = get_dataset_spec(name).expected_content
    if content is None or content.test_mean_levels is None:
        return
    pair_levels = [[255 * image.mean() / np.iinfo(image.dtype).max for image in pair] for pair in test_pixels]
    if not pair_levels:
        return
    levels = np.mean(pair_levels, 0)
    matching_names = [
        other_name
        for other_name, candidate in _list_expected_contents()
        if candidate.test_mean_levels and np.abs(levels - candidate.test_mean_levels).max() <= MEAN_LEVEL_TOLERANCE
    ]
    if name not in matching_names:
        reason = "its test inputs and targets have mean levels {:.2f} and {:.2f}, expected {:.2f} and {:.2f}"
        raise _create_mismatch_error(name, root, reason.format(*levels, *content.test_mean_levels), matching_names)


def _list_expected_contents() -> list[tuple[str, ExpectedContent]]:
    return [(name, spec.expected_content) for name, spec in DATASETS.items() if spec.expected_content]


def _create_mismatch_error(name: str, root: Path, reason: str, matching_names: Sequence[str] = ()) -> InputError:
    hint = (
        f"That matches {matching_names[0]}; use it under that name."
        if matching_names
        else f"Use a partial copy under the name {name}{SAMPLE_SUFFIX}, and other images under a custom name."
    )
    return InputError(f"{root} is not {name}: {reason}. {hint}")
