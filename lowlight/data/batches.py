"""Training batches. The batch of a step is a function of the seed and the step alone.

A resumed run therefore needs no RNG state. Every random number is drawn whether or not its option is enabled, so runs
that differ in one option receive the same crops.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from lowlight import prs
from lowlight.config.components import BatchConfig
from lowlight.data.crops import CropIndices, create_cropper
from lowlight.data.dataset import Dataset, Pair
from lowlight.ops.batch import PATCH_SIZE, Batch, create_thumbnail
from lowlight.ops.conversion import to_tensor

MIXUP_ALPHA = 1.2  # both parameters of the beta distribution of the mixup weight
SHUFFLE_STREAM_ID = 0
STEP_STREAM_ID = 1
PATCH_STREAM_ID = 2
WINDOW_COUNT = 6  # patch mosaics for each crop
PATCH_COUNT = 16  # along each axis of a mosaic
MIN_WINDOW_FRACTION = 0.05  # of each axis of the image


class BatchGenerator:
    def __init__(
        self,
        dataset: Dataset,
        config: BatchConfig,
        with_thumbnails: bool = False,
        device: torch.device | None = None,
        with_patches: bool = False,
    ) -> None:
        self.dataset = dataset
        self.config = config
        self.with_thumbnails = with_thumbnails
        self.with_patches = with_patches
        self.pairs = dataset.get_split("train")
        self.cropper = create_cropper(dataset, self.pairs, device or torch.device("cpu"))
        self._get_epoch_order = lru_cache(2)(self._sample_epoch_order)
        self._get_thumbnails = lru_cache(8192)(self._create_thumbnails)

    def __getitem__(self, step: int) -> Batch:
        """Return the batch of `step`, with float32 images of shape (batch_size, 3, crop_size, crop_size) in [0, 1]."""
        return self.assemble_batch(self.sample_tensors(step))

    def sample_tensors(self, step: int) -> dict[str, Tensor]:
        """Return the host tensors that determine the batch of `step`. Their shapes are equal at all steps."""
        batch_size = self.config.batch_size
        rng = self._create_rng(STEP_STREAM_ID, step)
        should_mix = rng.random() < self.config.mixup_probability
        mixup_weight = rng.beta(MIXUP_ALPHA, MIXUP_ALPHA)
        mixup_permutation = torch.from_numpy(rng.permutation(batch_size))
        crop_indices = [
            self._sample_crop_indices(step * batch_size + index, uniform_draws)
            for index, uniform_draws in enumerate(rng.random((batch_size, 6)).tolist())
        ]
        tensors = {"crops": self.cropper.encode_crops(crop_indices)}
        if self.config.mixup_probability:
            tensors["mixup_weights"] = torch.tensor([mixup_weight, 1 - mixup_weight] if should_mix else [1.0, 0.0])
            tensors["mixup_permutation"] = mixup_permutation
        if self.with_thumbnails:
            tensors["thumbnails"] = torch.cat([self._get_thumbnails(indices.pair) for indices in crop_indices])
            tensors["sampling_grid"] = self._compute_sampling_grid(crop_indices)
        if self.with_patches:
            tensors["patches"] = self.cropper.encode_crops(self._sample_mosaic_indices(crop_indices, step))
        return tensors

    def assemble_batch(self, tensors: Mapping[str, Tensor]) -> Batch:
        """Return the batch for the result of `sample_tensors`, with tensor operations alone."""
        crops = self.cropper.decode_crops(tensors["crops"])
        if self.config.mixup_probability:
            weights = tensors["mixup_weights"]
            crops = weights[0] * crops + weights[1] * crops[:, tensors["mixup_permutation"]]
        inputs, targets = crops.permute(0, 1, 4, 2, 3)
        batch = Batch(inputs, targets, tensors.get("thumbnails"), tensors.get("sampling_grid"))
        if self.with_patches:
            mosaics = torch.cat(self.cropper.decode_crops(tensors["patches"]).permute(0, 1, 4, 2, 3).unbind(), 1)
            batch.patch_mosaics = mosaics.unflatten(0, (-1, WINDOW_COUNT))
        return batch

    def _sample_crop_indices(self, sample_index: int, uniform_draws: Sequence[float]) -> CropIndices:
        """Return the crop of the run's `sample_index`-th sample, from six uniform draws in [0, 1)."""
        row_offset, column_offset, row_flip_draw, column_flip_draw, prs_draw, transpose_draw = uniform_draws
        epoch, position = divmod(sample_index, len(self.pairs))
        pair = self.pairs[self._get_epoch_order(epoch)[position]]
        height, width, _ = self.dataset.load_pair(pair)[0].shape
        should_reorder = prs_draw < self.config.prs_probability
        return CropIndices(
            pair,
            rows=self._compute_axis_indices(height, row_offset, row_flip_draw, should_reorder),
            columns=self._compute_axis_indices(width, column_offset, column_flip_draw, should_reorder),
            is_transposed=self.config.augmentation == "flips-and-turns" and transpose_draw < 0.5,
        )

    def _compute_axis_indices(self, length: int, offset: float, flip_draw: float, should_reorder: bool) -> np.ndarray:
        """Return `crop_size` indices into an axis: apply PRS, pad a short axis symmetrically, crop, and flip."""
        crop_size = self.config.crop_size
        indices = prs.compute_permutation(length) if should_reorder else np.arange(length)
        if length < crop_size:
            indices = np.pad(indices, (0, crop_size - length), "symmetric")
        start = int(offset * (len(indices) - crop_size + 1))
        indices = indices[start : start + crop_size]
        return indices[::-1] if self.config.augmentation != "none" and flip_draw < 0.5 else indices

    def _sample_mosaic_indices(self, crop_indices: Sequence[CropIndices], step: int) -> list[CropIndices]:
        """Return the indices of `Batch.patch_mosaics`, with `WINDOW_COUNT` entries for each of `crop_indices`."""
        rng = self._create_rng(PATCH_STREAM_ID, step)
        mosaic_indices = []
        for crop in crop_indices:
            windows = [(crop.pair, 1.0)]
            windows += [
                (self.pairs[index], MIN_WINDOW_FRACTION)
                for index in rng.integers(len(self.pairs), size=WINDOW_COUNT - 1)
            ]
            for pair, min_fraction in windows:
                height, width, _ = self.dataset.load_pair(pair)[0].shape
                rows, columns = (_sample_patch_indices(length, min_fraction, rng) for length in (height, width))
                mosaic_indices.append(CropIndices(pair, rows, columns, is_transposed=False))
        return mosaic_indices

    def _compute_sampling_grid(self, crop_indices: Sequence[CropIndices]) -> Tensor:
        """Return each crop pixel's (x, y) in its source image, as float32 (N, 2, H, W) in [−1, 1]."""
        crop_size = self.config.crop_size
        grids = np.empty((len(crop_indices), crop_size, crop_size, 2), np.float32)
        for index, (pair, rows, columns, is_transposed) in enumerate(crop_indices):
            height, width, _ = self.dataset.load_pair(pair)[0].shape
            grid = grids[index].swapaxes(0, 1) if is_transposed else grids[index]
            grid[..., 0] = (2 * columns + 1) / width - 1
            grid[..., 1] = (2 * rows[:, None] + 1) / height - 1
        return torch.from_numpy(grids).permute(0, 3, 1, 2)

    def _create_thumbnails(self, pair: Pair) -> Tensor:
        """Return the thumbnails of the input and the target, concatenated to (1, 6, H, W)."""
        return torch.cat([create_thumbnail(to_tensor(image)) for image in self.dataset.load_pair(pair)], 1)

    def _sample_epoch_order(self, epoch: int) -> np.ndarray:
        return self._create_rng(SHUFFLE_STREAM_ID, epoch).permutation(len(self.pairs))

    def _create_rng(self, stream_id: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, stream_id, index])


def _sample_patch_indices(length: int, min_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of `PATCH_COUNT` patches, one in each equal part of a random span of an axis of `length`."""
    fraction = rng.uniform(min_fraction, 1)
    positions = (np.arange(PATCH_COUNT) + rng.random(PATCH_COUNT)) / PATCH_COUNT
    starts = ((rng.uniform(0, 1 - fraction) + fraction * positions) * (length - 1)).astype(int)
    return np.minimum(starts[:, None] + np.arange(PATCH_SIZE), length - 1).ravel()
