"""Extraction of crops from the training pairs, on the host or on a device that stores all their pixels."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lowlight import runtime
from lowlight.data.dataset import Dataset, Pair

MAX_DEVICE_MEMORY_FRACTION = 0.1  # of the free memory; the rest is reserved for the model


class CropIndices(NamedTuple):
    pair: Pair
    rows: np.ndarray
    columns: np.ndarray
    is_transposed: bool


class HostCropper:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def encode_crops(self, crop_indices: Sequence[CropIndices]) -> Tensor:
        """Return the input and the target crops as float32 (2, N, H, W, 3) in [0, 1]."""
        crop_size = len(crop_indices[0].rows)
        crops = np.empty((2, len(crop_indices), crop_size, crop_size, 3), np.float32)
        for index, (pair, rows, columns, is_transposed) in enumerate(crop_indices):
            for crop, image in zip(crops[:, index], self.dataset.load_pair(pair), strict=True):
                pixels = image.take(rows, 0).take(columns, 1)
                max_value = np.float32(np.iinfo(image.dtype).max)
                np.divide(pixels.swapaxes(0, 1) if is_transposed else pixels, max_value, out=crop)
        return torch.from_numpy(crops)

    def decode_crops(self, encoded_crops: Tensor) -> Tensor:
        return encoded_crops


class DeviceCropper:
    """Computes the same crops as `HostCropper` with one gather, so that a step transfers only their indices."""

    def __init__(self, dataset: Dataset, pairs: Sequence[Pair], device: torch.device) -> None:
        shapes = [dataset.load_pair(pair)[0].shape for pair in pairs]
        starts = [0, *accumulate(height * width for height, width, _ in shapes)]
        self.pair_offsets = {pair: (starts[index], shapes[index][1]) for index, pair in enumerate(pairs)}
        self.pixels = torch.empty(2, starts[-1], 3, dtype=torch.uint8, device=device)
        for index, pair in enumerate(pairs):
            images = torch.from_numpy(np.stack(dataset.load_pair(pair)))
            self.pixels[:, starts[index] : starts[index + 1]] = images.flatten(1, 2)

    def encode_crops(self, crop_indices: Sequence[CropIndices]) -> Tensor:
        """Return the (N, 2, crop size) offsets of the crops' rows and columns, on the host."""
        offsets = []
        for pair, rows, columns, is_transposed in crop_indices:
            start, width = self.pair_offsets[pair]
            offsets.append((columns, start + rows * width) if is_transposed else (start + rows * width, columns))
        return torch.from_numpy(np.array(offsets))

    def decode_crops(self, encoded_crops: Tensor) -> Tensor:
        """Return the input and the target crops as float32 (2, N, H, W, 3) in [0, 1]."""
        row_offsets, column_offsets = runtime.copy_to_device(encoded_crops, self.pixels.device).unbind(1)
        return self.pixels[:, row_offsets[:, :, None] + column_offsets[:, None]] / 255


def create_cropper(dataset: Dataset, pairs: Sequence[Pair], device: torch.device) -> HostCropper | DeviceCropper:
    """Return a `DeviceCropper` if `device` is CUDA and the pairs are 8-bit and fit on it, else a `HostCropper`."""
    if device.type != "cuda":
        return HostCropper(dataset)
    remaining_bytes = MAX_DEVICE_MEMORY_FRACTION * runtime.get_available_memory(device)
    for image in (image for pair in pairs for image in dataset.load_pair(pair)):
        remaining_bytes -= image.nbytes
        if remaining_bytes < 0 or image.dtype != np.uint8:
            return HostCropper(dataset)
    return DeviceCropper(dataset, pairs, device)
