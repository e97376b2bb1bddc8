"""The training set of `gainnet-photo`: real pairs, and pairs that simulate lighting conditions from good photos."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from lowlight.data import simulation
from lowlight.data.dataset import Dataset
from lowlight.data.synthetic import save_pair
from lowlight.errors import InputError
from lowlight.io.readers import list_image_files, read_rgb
from lowlight.ops.color import linear_to_srgb, rgb_to_grayscale, srgb_to_linear
from lowlight.ops.conversion import to_array, to_tensor

SHORT_SIDE = 224
COARSE_GRAIN_PROBABILITY = 0.45
WHITE_SHAPE_PROBABILITY = 0.2
GRAYSCALE_PROBABILITY = 0.05

type PairFactory = Callable[[Tensor, Generator], Tensor]  # from a source's images to the (2, 3, H, W) input and target


class _Source(NamedTuple):
    scene: str
    load_images: Callable[[], tuple[np.ndarray, ...]]  # the last is well exposed


class _PairType(NamedTuple):
    name: str
    create_pair: PairFactory
    probability: float
    source_probabilities: tuple[float, float, float]  # of LOL-v1, MIT-5K and the unpaired photos


def write_photo_mix(
    lol_dataset: Dataset, mit_dataset: Dataset, photo_directory: Path, directory: Path, pair_count: int = 8000
) -> None:
    """Write `pair_count` pairs from the datasets' non-test pairs and the photos, and MIT-5K's test pairs."""
    photos = [
        _Source(f"photo-{path.stem}", cache(partial(_load_photo, path))) for path in list_image_files(photo_directory)
    ]
    if not photos:
        raise InputError(f"{photo_directory} has no photos. docs/model-card.md lists those that the mix needs.")
    source_lists = _list_sources(lol_dataset), _list_sources(mit_dataset), photos
    pair_types = [
        _PairType("real", _create_real_pair, 0.38, (0.18, 0.82, 0)),
        _PairType("well-lit", _create_well_lit_pair, 0.19, (0.1, 0.35, 0.55)),
        _PairType("well-lit-plain", _create_well_lit_plain_pair, 0.01, (0, 0, 1)),
        *(
            _PairType(name, partial(_create_simulated_pair, create_scene), probability, (0.05, 0.35, 0.6))
            for name, create_scene, probability in (
                ("underexposed", simulation.create_underexposed_scene, 0.16),
                ("plain", simulation.create_plain_scene, 0.06),
                ("night", simulation.create_night_scene, 0.08),
                ("backlit", simulation.create_backlit_scene, 0.07),
                ("window", simulation.create_window_scene, 0.05),
            )
        ),
    ]
    for index in tqdm(range(pair_count), "Simulating", mininterval=5):
        rng = np.random.default_rng(index)
        pair_type = pair_types[rng.choice(len(pair_types), p=[pair_type.probability for pair_type in pair_types])]
        sources = source_lists[rng.choice(len(source_lists), p=pair_type.source_probabilities)]
        source = sources[rng.integers(len(sources))]
        pair = pair_type.create_pair(torch.cat([to_tensor(image) for image in source.load_images()]), rng)
        if rng.random() < WHITE_SHAPE_PROBABILITY:
            pair = simulation.add_white_shapes(pair, rng)
        if rng.random() < GRAYSCALE_PROBABILITY:
            pair = rgb_to_grayscale(pair).expand(-1, 3, -1, -1)
        # One directory for each source scene keeps all its variants in the same split.
        save_pair(directory / "train", f"{source.scene}/{pair_type.name}-{index}.bmp", *map(to_array, pair.split(1)))
    for test_pair in mit_dataset.get_split("test"):
        save_pair(directory / "test", f"{test_pair.name}/0.bmp", *mit_dataset.load_pair(test_pair))


def _list_sources(dataset: Dataset) -> list[_Source]:
    prefix = dataset.hash[:4]
    return [
        _Source(f"{prefix}-{pair.scene}", partial(dataset.load_pair, pair))
        for pair in dataset.pairs
        if pair.split != "test"
    ]


def _load_photo(path: Path) -> tuple[np.ndarray]:
    return (read_rgb(path),)


def _crop_randomly(images: Tensor, fraction: float, rng: Generator) -> Tensor:
    height, width = (int(fraction * length) for length in images.shape[2:])
    top, left = rng.integers(images.shape[2] - height + 1), rng.integers(images.shape[3] - width + 1)
    return images[..., top : top + height, left : left + width]


def _resize(images: Tensor, short_side: int) -> Tensor:
    scale = short_side / min(images.shape[2:])
    return F.interpolate(images, scale_factor=scale, mode="bicubic", antialias=True).clamp(0, 1).contiguous()


def _create_real_pair(images: Tensor, rng: Generator) -> Tensor:
    return _crop_randomly(images, rng.uniform(0.7, 1), rng)  # resizing would remove the real noise


def _create_well_lit_pair(images: Tensor, rng: Generator) -> Tensor:
    photo = _resize(_crop_randomly(images[-1:], rng.uniform(0.7, 1), rng), SHORT_SIDE)
    photo = linear_to_srgb(srgb_to_linear(photo) * 2 ** rng.uniform(-0.1, 0.4)) ** rng.uniform(0.9, 1.1)
    return photo.expand(2, -1, -1, -1)


def _create_well_lit_plain_pair(images: Tensor, rng: Generator) -> Tensor:
    return _create_well_lit_pair(simulation.reduce_contrast(images, rng.uniform(0.45, 0.9), rng), rng)


def _create_simulated_pair(
    create_scene: Callable[[Tensor, Generator], simulation.Scene], images: Tensor, rng: Generator
) -> Tensor:
    """Some pairs imitate a part of a photo of many megapixels, whose detail is soft and whose grain is coarse."""
    if rng.random() < COARSE_GRAIN_PROBABILITY:
        photo = _resize(_crop_randomly(images[-1:], rng.uniform(0.35, 0.7), rng), int(SHORT_SIDE / rng.uniform(1.3, 3)))
        grain_size = rng.uniform(1, 4)
    else:
        photo, grain_size = _crop_randomly(images[-1:], rng.uniform(0.6, 1), rng), rng.uniform(0.2, 0.9)
    scene = create_scene(_resize(photo, SHORT_SIDE), rng)
    return torch.cat([simulation.simulate_camera(scene.light, grain_size, rng), scene.render_target()])
