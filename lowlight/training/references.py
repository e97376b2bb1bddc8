"""The training crops whose mean embeddings are CLIP-LLA's visual anchors."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch

from lowlight.config.components import BatchConfig
from lowlight.data.batches import BatchGenerator
from lowlight.data.dataset import Dataset
from lowlight.files import hash_json
from lowlight.ops.batch import Batch

MAX_REFERENCE_CROPS = 512
REFERENCE_BATCH_SIZE = 16


def generate_reference_batches(dataset: Dataset, crop_size: int, device: torch.device) -> Iterator[Batch]:
    """Yield unaugmented batches. They are equal for all ranks, and for all seeds with the same training pairs."""
    # Use crops: CLIP separates crops from whole images more strongly than inputs from targets.
    generator = BatchGenerator(dataset, BatchConfig(REFERENCE_BATCH_SIZE, crop_size))
    crop_count = min(len(generator.pairs), MAX_REFERENCE_CROPS)
    for index in range(math.ceil(crop_count / REFERENCE_BATCH_SIZE)):
        yield generator[index].get_shard(0, 1, device)


def get_reference_cache_directory(dataset: Dataset, crop_size: int) -> Path:
    """Return the directory for the results that depend on the batches of `generate_reference_batches`."""
    return dataset.cache_directory.with_name("references") / hash_json([dataset.hash, dataset.held_out_fold, crop_size])
