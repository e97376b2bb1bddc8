"""Discovery of the pairs and the official splits in a dataset's directory, for each supported layout."""

from dataclasses import dataclass, replace
from pathlib import Path

from lowlight.data import directories
from lowlight.data.decoders import BGR_DECODER, RGB_DECODER
from lowlight.data.pairing import match_directories
from lowlight.data.specs import SceneLayout, get_dataset_spec
from lowlight.errors import InputError, format_item_list
from lowlight.io.readers import list_image_files

INPUT_TARGET_DIRECTORY_NAMES = [
    ("low", "high"),
    ("low", "normal"),
    ("input", "target"),
    ("input", "gt"),
    ("inputs", "targets"),
]


@dataclass(frozen=True)
class PairPaths:
    name: str
    input: Path
    target: Path
    root: Path  # the parent of the split directories, or of the input and target directories
    split: str | None = None  # None if the dataset has no official splits
    scene: str | None = None  # None if the layout does not identify scenes
    decoder: str = RGB_DECODER


def find_pairs(dataset_name: str, root: Path, directory_names: tuple[str, str] | None = None) -> list[PairPaths]:
    """Return the pairs below `root`. `directory_names` replaces the default names of the input and target directory."""
    if not root.is_dir():
        raise InputError(f"{root} is not a directory.")
    spec = get_dataset_spec(dataset_name)
    if spec.subset:
        root = directories.find_subset(root, spec.subset)
    if spec.layout:
        return _find_scene_pairs(spec.layout, directories.find_pair_directories(root, [spec.layout.directory_names]))
    accepted_names = INPUT_TARGET_DIRECTORY_NAMES
    if directory_names:
        accepted_names = [(directory_names[0].casefold(), directory_names[1].casefold())]
    dataset_directories = directories.find_dataset_directories(root, accepted_names)
    pairs = []
    for split, pair_directories in dataset_directories.splits.items():
        for name, input_path, target_path in match_directories(pair_directories.inputs, pair_directories.targets):
            scene = name.partition("/")[0] if spec.has_scene_directories else None
            pairs.append(PairPaths(name, input_path, target_path, dataset_directories.root, split, scene))
    return _assign_nested_splits(pairs) if None in dataset_directories.splits else pairs


def _assign_nested_splits(pairs: list[PairPaths]) -> list[PairPaths]:
    """Set the split of pairs laid out as `low/{train,test}` and `high/{train,test}`."""
    pairs = [
        replace(pair, split=directories.SPLIT_BY_DIRECTORY_NAME.get(pair.name.split("/")[0]))
        if "/" in pair.name
        else pair
        for pair in pairs
    ]
    unassigned = [pair.input for pair in pairs if not pair.split]
    if 0 < len(unassigned) < len(pairs):
        example = next(pair.input for pair in pairs if pair.split)
        raise InputError(
            f"{example} is in a split directory, but these images are in none:{format_item_list(unassigned)}"
        )
    return pairs


def _find_scene_pairs(layout: SceneLayout, pair_directories: directories.PairDirectories) -> list[PairPaths]:
    input_root = pair_directories.inputs
    target_root = pair_directories.targets
    scene_directories = directories.list_subdirectories(input_root) + directories.list_subdirectories(target_root)
    pairs = []
    for name in sorted({path.name for path in scene_directories}):
        input_paths = list_image_files(input_root / name, {".npy"})
        target_paths = list_image_files(target_root / name, {".npy"})
        if not layout.has_target_per_frame:
            candidates = [path for path in target_paths if ".ARW" not in path.name and "half" not in path.name]
            target_paths = candidates[:1] * len(input_paths)
        if not input_paths or len(input_paths) != len(target_paths):
            raise InputError(
                f"{input_root / name} has {len(input_paths)} frames, and {target_root / name} has targets for "
                f"{len(target_paths)}."
            )
        scene = name.removesuffix("_2")
        split = "test" if layout.is_test_scene(scene) else "train"
        pairs += [
            PairPaths(
                f"{name}/{input_path.stem}", input_path, target_path, input_root.parent, split, scene, BGR_DECODER
            )
            for input_path, target_path in zip(input_paths, target_paths, strict=True)
        ]
    if not pairs:
        raise InputError(f"{input_root} has no scene directories of .npy frames.")
    return pairs
