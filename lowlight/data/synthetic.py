"""Low-light pairs simulated from the sample images of installed packages, to demonstrate the pipeline."""

from importlib.metadata import distribution
from itertools import product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lowlight.io.readers import read_rgb
from lowlight.ops.color import linear_to_srgb, srgb_to_linear
from lowlight.ops.conversion import to_array, to_tensor

SAMPLE_IMAGES = {
    "astronaut": ("scikit-image", "skimage/data/astronaut.png"),
    "chelsea": ("scikit-image", "skimage/data/chelsea.png"),
    "coffee": ("scikit-image", "skimage/data/coffee.png"),
    "rocket": ("scikit-image", "skimage/data/rocket.jpg"),
    "china": ("scikit-learn", "sklearn/datasets/images/china.jpg"),
    "flower": ("scikit-learn", "sklearn/datasets/images/flower.jpg"),
}
TEST_IMAGE_NAMES = ("chelsea", "flower")
TILE_HEIGHT = 144
TILE_WIDTH = 208


def load_sample_image(name: str) -> Tensor:
    """Return the image `name` of `SAMPLE_IMAGES` as float32 (1, 3, H, W) in [0, 1]."""
    package, file = SAMPLE_IMAGES[name]
    return to_tensor(read_rgb(Path(str(distribution(package).locate_file(file)))))


def add_sensor_noise(linear_images: Tensor, full_well: float, read_noise: float, generator: torch.Generator) -> Tensor:
    """Add Poisson shot noise and Gaussian read noise. `full_well` (the value 1) and `read_noise` are in electrons."""
    electrons = torch.poisson(linear_images.clamp_min(0) * full_well, generator)
    return (electrons + read_noise * torch.randn(linear_images.shape, generator=generator)) / full_well


def simulate_low_light(
    images: Tensor, stops: float, full_well: float = 4000, read_noise: float = 2, seed: int = 0
) -> Tensor:
    """Underexpose sRGB `images` in [0, 1] by `stops`, add sensor noise, and round to 8 bits. The shape is kept."""
    generator = torch.Generator().manual_seed(seed)
    linear_images = add_sensor_noise(srgb_to_linear(images) / 2**stops, full_well, read_noise, generator)
    return (linear_to_srgb(linear_images) * 255).round() / 255


def save_pair(directory: Path, filename: str, input_image: np.ndarray, target_image: np.ndarray) -> None:
    """Write uint8 (H, W, 3) images to `input/<filename>` and `target/<filename>` in `directory`."""
    for subdirectory, image in ("input", input_image), ("target", target_image):
        path = directory / subdirectory / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def write_quick_dataset(directory: Path) -> None:
    """Write disjoint tiles of each sample image, with three inputs for a training tile and one for a test tile."""
    rng = np.random.default_rng(0)
    for name in SAMPLE_IMAGES:
        image = load_sample_image(name)
        split = "test" if name in TEST_IMAGE_NAMES else "train"
        variant_count = 1 if split == "test" else 3
        tops = range(0, image.shape[2] - TILE_HEIGHT + 1, TILE_HEIGHT)
        lefts = range(0, image.shape[3] - TILE_WIDTH + 1, TILE_WIDTH)
        for tile_index, (top, left) in enumerate(product(tops, lefts)):
            target_image = image[..., top : top + TILE_HEIGHT, left : left + TILE_WIDTH]
            for variant_index in range(variant_count):
                input_image = simulate_low_light(target_image, rng.uniform(3.5, 5), seed=int(rng.integers(2**31)))
                filename = f"{name}-{tile_index}-{variant_index}.png"
                save_pair(directory / split, filename, to_array(input_image), to_array(target_image))
