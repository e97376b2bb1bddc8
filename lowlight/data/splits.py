"""Assignment of pairs to the train, validation and test splits and to folds, by whole scenes."""

from collections import Counter
from collections.abc import Sequence

from lowlight.errors import InputError
from lowlight.files import hash_json


def assign_test_split(scenes: Sequence[str], fraction: float) -> list[str]:
    """Return each pair's split, given its scene: "test" for the scenes of the last `fraction` of pairs, else "train".

    Pairs with adjacent names are similar, so a contiguous block leaks less than a random sample.
    """
    test_count = max(1, round(fraction * len(scenes)))
    test_scenes = set(scenes[len(scenes) - test_count :])
    return ["test" if scene in test_scenes else "train" for scene in scenes]


def assign_validation_split(scenes: Sequence[str], splits: Sequence[str], fraction: float) -> list[str]:
    """Return `splits` with about `fraction` of the training pairs in "validation": whole scenes that test lacks."""
    pair_counts = _count_pairs(scenes, splits, "train")
    test_scenes = _count_pairs(scenes, splits, "test").keys()
    candidates = sorted(pair_counts.keys() - test_scenes, key=hash_json)
    if not candidates or len(pair_counts) < 2:
        raise InputError(
            "The train, validation and test splits each need a distinct scene, "
            f"got {len(pair_counts)} training and {len(test_scenes)} test scenes."
        )
    remaining_pairs = fraction * pair_counts.total()
    validation_scenes = set()
    for scene in candidates:
        if pair_counts[scene] <= remaining_pairs:
            validation_scenes.add(scene)
            remaining_pairs -= pair_counts[scene]
    if not validation_scenes:
        validation_scenes.add(min(candidates, key=pair_counts.__getitem__))
    return ["validation" if scene in validation_scenes else split for scene, split in zip(scenes, splits, strict=True)]


def assign_folds(scenes: Sequence[str], splits: Sequence[str], fold_count: int) -> list[int | None]:
    """Return each pair's fold, or None for a test pair and for a training pair whose scene is in the test split.

    Scenes are assigned whole, largest first, each to the fold with the fewest pairs. The sizes of two folds therefore
    differ by at most the size of one scene.
    """
    pair_counts = _count_pairs(scenes, splits, "train")
    candidates = pair_counts.keys() - _count_pairs(scenes, splits, "test").keys()
    if len(candidates) < fold_count:
        raise InputError(
            f"Parameter 'fold_count' ({fold_count}) exceeds the {len(candidates)} training scene(s) "
            "that are not in the test split."
        )
    fold_sizes = [0] * fold_count
    fold_by_scene = {}
    for scene in sorted(candidates, key=lambda scene: (-pair_counts[scene], hash_json(scene))):
        fold = fold_sizes.index(min(fold_sizes))
        fold_by_scene[scene] = fold
        fold_sizes[fold] += pair_counts[scene]
    return [fold_by_scene.get(scene) for scene in scenes]


def _count_pairs(scenes: Sequence[str], splits: Sequence[str], split_name: str) -> Counter[str]:
    """Return the number of pairs of each scene in the split `split_name`."""
    return Counter(scene for scene, split in zip(scenes, splits, strict=True) if split == split_name)
