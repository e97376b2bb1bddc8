"""A validated list of pairs with their splits, and access to their pixels through a bounded cache."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from tqdm import tqdm

from lowlight.config.datasets import get_held_out_fold
from lowlight.data import benchmarks, scenes, splits
from lowlight.data.decoders import DECODERS, RGB_DECODER, get_pixel_key
from lowlight.data.directories import MAX_DEPTH, walk_levels
from lowlight.data.layouts import PairPaths, find_pairs
from lowlight.errors import InputError, format_item_list
from lowlight.files import hash_file, hash_json, read_json, write_json
from lowlight.io.array_cache import load_cached_array

MAX_CACHE_BYTES = 1_500_000_000  # of decoded pixels in memory; the rest are memory-mapped for each crop


@dataclass(frozen=True)
class Pair:
    name: str
    split: str  # train, validation or test
    scene: str
    input: str  # relative to `Dataset.root`
    target: str
    input_hash: str
    target_hash: str
    decoder: str = RGB_DECODER  # a key of `DECODERS`; the index omits the default
    fold: int | None = None  # the cross-validation fold with which the pair is held out, if any


@dataclass(frozen=True)
class _FileInfo:
    digest: str
    size: str  # width×height


@dataclass
class Dataset:
    root: Path  # the parent of the split directories, or of the input and target directories
    cache_directory: Path  # the directory of decoded images, named by pixel key
    pairs: list[Pair]
    _pixel_cache: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    _pixel_cache_bytes: int = 0

    @classmethod
    def from_directory(
        cls,
        name: str,
        root: Path,
        cache: Path,
        directory_names: tuple[str, str] | None = None,
        validation_share: float = 0.08,
        test_share: float = 0.25,
        fold_count: int | None = None,
    ) -> Self:
        """Find, decode, validate and split the pairs below `root`. Report all invalid files in one `InputError`.

        `fold_count` replaces `validation_share`. Fold 0 is then the validation split, until `hold_out_fold` is called.
        """
        pair_paths = find_pairs(name, root, directory_names)
        benchmarks.validate_completeness(name, root, pair_paths)
        if fold_count and (validation_pairs := [pair for pair in pair_paths if pair.split == "validation"]):
            raise InputError(
                f"Parameter 'fold_count' ({fold_count}) conflicts with the validation directory "
                f"{validation_pairs[0].input.parent}. Move its pairs to the training directory, or remove 'fold_count'."
            )
        dataset = cls(pair_paths[0].root, cache, [])
        file_info = dataset._inspect_pairs(pair_paths)

        scene_names = [pair.scene for pair in pair_paths if pair.scene]
        if not scene_names:
            scene_names = dataset._infer_scene_names(pair_paths, file_info)
        split_names = [pair.split for pair in pair_paths if pair.split]
        if not split_names:
            split_names = splits.assign_test_split(scene_names, test_share)
        is_test_only = all(pair.split == "test" for pair in pair_paths)
        folds: list[int | None] = [None] * len(pair_paths)
        if fold_count and not is_test_only:
            folds = splits.assign_folds(scene_names, split_names, fold_count)
        elif validation_share and "validation" not in split_names and not is_test_only:
            split_names = splits.assign_validation_split(scene_names, split_names, validation_share)
        for pair, split, scene, fold in zip(pair_paths, split_names, scene_names, folds, strict=True):
            paths = pair.input.relative_to(pair.root).as_posix(), pair.target.relative_to(pair.root).as_posix()
            digests = file_info[pair.input].digest, file_info[pair.target].digest
            dataset.pairs.append(Pair(pair.name, split, scene, *paths, *digests, pair.decoder, fold))
        benchmarks.validate_test_pixels(name, root, map(dataset.map_pixels, dataset.get_split("test")))
        return dataset.hold_out_fold(0)

    @classmethod
    def from_index(cls, index_path: Path, root: Path, cache: Path) -> Self:
        """Read an index that `save_index` wrote. Its files may be in nested directories below `root`."""
        pairs = [Pair(**record) for record in read_json(index_path)]
        return cls(_find_indexed_root(root, pairs[0]), cache, pairs)

    def save_index(self, index_path: Path) -> None:
        records = [asdict(pair) for pair in self.pairs]
        for record in records:
            if record["decoder"] == RGB_DECODER:
                del record["decoder"]
            if record["fold"] is None:
                del record["fold"]
        write_json(index_path, records)

    @property
    def hash(self) -> str:
        """The hash of each pair's content and its split or fold, in the order in which batches index them.

        It does not depend on which fold is held out, which follows from a run's seed.
        """
        return hash_json(
            [
                (
                    pair.split if pair.fold is None else pair.fold,
                    *(get_pixel_key(digest, pair.decoder) for digest in (pair.input_hash, pair.target_hash)),
                )
                for pair in self.pairs
            ]
        )

    @property
    def fold_count(self) -> int:
        """The number of cross-validation folds, or 0 without cross-validation."""
        return len({pair.fold for pair in self.pairs} - {None})

    @property
    def held_out_fold(self) -> int | None:
        """The fold that is the validation split, or None without cross-validation."""
        return next((pair.fold for pair in self.pairs if pair.split == "validation"), None)

    def hold_out_fold(self, seed: int) -> Self:
        """Return the dataset of a run with `seed`, whose fold is the validation split. Without folds, return `self`."""
        if not self.fold_count or (fold := get_held_out_fold(seed, self.fold_count)) == self.held_out_fold:
            return self
        pairs = [
            pair if pair.fold is None else replace(pair, split="validation" if pair.fold == fold else "train")
            for pair in self.pairs
        ]
        return replace(self, pairs=pairs)

    def list_scored_pairs(self) -> list[Pair]:
        """Return the pairs on which a run is scored: the test split, then the validation split."""
        return [*self.get_split("test"), *self.get_split("validation")]

    def list_held_out_pairs(self) -> list[Pair]:
        """Return the pairs on which any seed is scored. The pairs of every fold are labeled as validation pairs."""
        if not self.fold_count:
            return self.list_scored_pairs()
        fold_pairs = [replace(pair, split="validation") for pair in self.pairs if pair.fold is not None]
        return [*self.get_split("test"), *fold_pairs]

    def validate_split(self, name: str) -> None:
        """Raise `InputError` if the split `name` is empty: call it with "train" to train and "test" to score."""
        if not self.get_split(name):
            existing_splits = " and ".join(dict.fromkeys(pair.split for pair in self.pairs))
            raise InputError(
                f"{self.root} has no {name} pairs, only {existing_splits} pairs. Add a '{name}' directory, or move "
                "the input and target directories out of the split directory to have the pairs split automatically."
            )

    def get_split(self, name: str, max_count: int | None = None) -> list[Pair]:
        """Return the pairs of the split `name`, or at most `max_count` evenly spaced ones."""
        pairs = [pair for pair in self.pairs if pair.split == name]
        count = min(max_count or len(pairs), len(pairs))
        return [pairs[index * len(pairs) // count] for index in range(count)]

    def sample_pairs(self, max_count: int) -> list[Pair]:
        """Return about `max_count` pairs, or all if there are fewer, stratified by split."""
        split_sizes = Counter(pair.split for pair in self.pairs)
        max_counts = {name: math.ceil(max_count * size / len(self.pairs)) for name, size in split_sizes.items()}
        return [pair for name, count in max_counts.items() for pair in self.get_split(name, count)]

    def load_pair(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Return the input and the target as uint8 or uint16 (H, W, 3) RGB arrays, which must not be modified."""
        return (
            self._get_pixels(pair.input, pair.input_hash, pair.decoder),
            self._get_pixels(pair.target, pair.target_hash, pair.decoder),
        )

    def map_pixels(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Return the arrays of `load_pair` memory-mapped, so that a single pass uses none of `MAX_CACHE_BYTES`."""
        return (
            self._map_file(self.root / pair.input, pair.input_hash, pair.decoder),
            self._map_file(self.root / pair.target, pair.target_hash, pair.decoder),
        )

    def _get_pixels(self, file: str, digest: str, decoder: str) -> np.ndarray:
        key = get_pixel_key(digest, decoder)
        if key in self._pixel_cache:
            return self._pixel_cache[key]
        pixels = self._map_file(self.root / file, digest, decoder)
        if self._pixel_cache_bytes + pixels.nbytes <= MAX_CACHE_BYTES:
            self._pixel_cache_bytes += pixels.nbytes
            pixels = np.array(pixels)
            self._pixel_cache[key] = pixels
        return pixels

    def _map_file(self, file: Path, digest: str, decoder: str) -> np.ndarray:
        def decode_file() -> np.ndarray:
            if not _has_digest(file, digest):
                raise InputError(f"{file} is missing or has changed since the dataset was indexed.")
            return DECODERS[decoder](file)

        return load_cached_array(self.cache_directory / f"{get_pixel_key(digest, decoder)}.npy", decode_file)

    def _inspect_file(self, file: Path, decoder: str) -> _FileInfo | InputError:
        """Return the file's digest and size, or its `InputError`. An `OSError` of the pixel cache propagates."""
        try:
            digest = _compute_digest(file)
            height, width, _ = self._map_file(file, digest, decoder).shape
        except InputError as error:
            return error
        return _FileInfo(digest, f"{width}×{height}")

    def _inspect_pairs(self, pairs: list[PairPaths]) -> dict[Path, _FileInfo]:
        decoders = {file: pair.decoder for pair in pairs for file in (pair.input, pair.target)}
        with ThreadPoolExecutor(4) as pool:
            inspections = pool.map(self._inspect_file, decoders, decoders.values())
            results = dict(
                zip(decoders, tqdm(inspections, "Reading", len(decoders), delay=2, unit="image"), strict=True)
            )
        file_info = {file: result for file, result in results.items() if isinstance(result, _FileInfo)}
        errors = [str(result) for file, result in results.items() if file not in file_info]
        errors += [
            f"{pair.input} is {file_info[pair.input].size}, but {pair.target} is {file_info[pair.target].size}"
            for pair in pairs
            if pair.input in file_info
            and pair.target in file_info
            and file_info[pair.input].size != file_info[pair.target].size
        ]
        if errors:
            raise InputError(f"These images cannot be used:{format_item_list(errors)}")
        return file_info

    def _infer_scene_names(self, pairs: list[PairPaths], file_info: dict[Path, _FileInfo]) -> list[str]:
        digests = [file_info[pair.target].digest for pair in pairs]
        fingerprints = [
            scenes.compute_scene_fingerprint(self._map_file(pair.target, digest, pair.decoder))
            for pair, digest in zip(pairs, digests, strict=True)
        ]
        groups = scenes.group_scenes(np.stack(fingerprints))
        # A uniform target has a zero fingerprint, so its copies are matched by digest.
        group_by_digest: dict[str, int] = {}
        return [
            f"scene-{group_by_digest.setdefault(digest, group)}" for digest, group in zip(digests, groups, strict=True)
        ]


def _find_indexed_root(root: Path, pair: Pair) -> Path:
    """Return the directory at or below `root` to which the paths of `pair` are relative."""
    candidates = []
    if root.is_dir():
        for level in walk_levels(root, 2 * MAX_DEPTH):  # `find_pairs` searches for a subset, then for its splits
            for directory in level:
                if _has_digest(directory / pair.input, pair.input_hash):
                    return directory
            candidates += [directory for directory in level if (directory / pair.input).parent.is_dir()]
    return candidates[0] if candidates else root  # `load_pair` reports each missing or changed file by its path


def _has_digest(file: Path, digest: str) -> bool:
    return file.is_file() and _compute_digest(file) == digest


def _compute_digest(file: Path) -> str:
    try:
        return hash_file(file)[:20]
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror})") from error
