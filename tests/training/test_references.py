from dataclasses import replace

import torch
from helpers import write_pairs
from training_helpers import CPU, SHORT_RECIPE

from lowlight.data.dataset import Dataset
from lowlight.losses import clip_lla
from lowlight.losses.clip_lla import ClipEncoder, ClipLLALoss, compute_visual_anchors
from lowlight.training.learner import Learner
from lowlight.training.references import generate_reference_batches, get_reference_cache_directory


def create_fold_dataset(directory, pair_count=6):
    write_pairs(directory / "low", directory / "high", pair_count)
    return Dataset.from_directory("own", directory, directory.parent / ".cache" / "pixels", fold_count=2)


def test_cached_anchors_equal_computed_ones_and_follow_the_encoder(tmp_path, monkeypatch):
    dataset, recipe = create_fold_dataset(tmp_path / "pairs"), replace(SHORT_RECIPE, clip="visual", clip_size=32)
    encoder = Learner(recipe, dataset, CPU).loss_function.clip_lla.encoder
    pairs = [(batch.inputs, batch.targets) for batch in generate_reference_batches(dataset, recipe.crop, CPU)]
    cache_directory = get_reference_cache_directory(dataset, recipe.crop)

    other_encoder = ClipEncoder(size=64)
    other_anchors = ClipLLALoss(other_encoder, "visual", pairs, cache_directory).anchors
    assert torch.equal(other_anchors, compute_visual_anchors(other_encoder, pairs))

    monkeypatch.setattr(clip_lla, "compute_visual_anchors", None)  # a cache miss would raise
    anchors = ClipLLALoss(encoder, "visual", pairs, cache_directory).anchors
    assert torch.equal(anchors, compute_visual_anchors(encoder, pairs))
    assert not torch.equal(anchors, other_anchors)


def test_cache_directory_is_shared_only_by_equal_reference_crops(tmp_path):
    dataset, other_dataset = create_fold_dataset(tmp_path / "pairs"), create_fold_dataset(tmp_path / "other", 7)
    arguments = (dataset, 16), (dataset, 32), (dataset.hold_out_fold(1), 16), (other_dataset, 16)
    directories = [get_reference_cache_directory(*argument) for argument in arguments]
    assert len(set(directories)) == len(arguments)
    assert get_reference_cache_directory(dataset.hold_out_fold(2), 16) == directories[0]
