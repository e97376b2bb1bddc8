"""Pinned revisions of pretrained backbones."""

from dataclasses import replace
from unittest.mock import Mock

import huggingface_hub.constants
import pytest
import torch

from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.losses.composite import resolve_hub_revisions
from lowlight.ops import hub, vgg
from lowlight.training.learner import Learner

CPU = torch.device("cpu")
SHORT_RECIPE = Recipe(options={"width": 8}, steps=6, batch=2, crop=32, check_every=2, precision="float32")


@pytest.fixture
def hub_download(tmp_path, monkeypatch):
    """A mock of `hf_hub_download` that fails, with `tmp_path` as the Hub cache."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock := Mock(side_effect=OSError("offline")))
    return mock


def create_cached_snapshot(cache_directory, model_name, revision):
    """Cache an empty weights file at `revision`, point the main branch at it, and return its path."""
    repository_directory = cache_directory / f"models--timm--{model_name}.tv_in1k"
    path = repository_directory / "snapshots" / revision / "model.safetensors"
    path.parent.mkdir(parents=True)
    path.touch()
    (repository_directory / "refs").mkdir(exist_ok=True)
    (repository_directory / "refs/main").write_text(revision)
    return path


def test_cached_pinned_revision_is_used_offline_after_main_moves(hub_download, tmp_path):
    expected_path = create_cached_snapshot(tmp_path, "vgg16", hub.PINNED_REVISIONS["timm/vgg16.tv_in1k"])
    create_cached_snapshot(tmp_path, "vgg16", "f" * 40)
    assert vgg.download_weights("vgg16") == str(expected_path)


def test_vgg_download_requests_pinned_revision(hub_download):
    with pytest.raises(InputError, match=r"Cannot download timm/vgg16\.tv_in1k .* offline"):
        vgg.load_stages("vgg16", 1)
    assert hub_download.call_args.kwargs["revision"] == hub.PINNED_REVISIONS["timm/vgg16.tv_in1k"]


def test_clip_download_requests_pinned_revision(hub_download, dataset):
    pytest.importorskip("open_clip")
    with pytest.raises(InputError, match="Cannot download timm/vit_base_patch32"):
        Learner(replace(SHORT_RECIPE, clip="textual"), dataset, CPU)
    assert hub_download.call_args.kwargs["revision"] == hub.PINNED_REVISIONS["timm/vit_base_patch32_clip_224.openai"]


def test_hub_revisions_list_only_networks_in_use():
    pytest.importorskip("open_clip")
    assert resolve_hub_revisions(SHORT_RECIPE.loss_config) == {}
    expected = {
        repository: hub.PINNED_REVISIONS[repository]
        for repository in ("timm/vgg16.tv_in1k", "timm/vit_base_patch32_clip_224.openai")
    }
    assert resolve_hub_revisions(replace(SHORT_RECIPE, perceptual=1, clip="mixed").loss_config) == expected


def test_unpinned_repository_reports_cached_revision(hub_download, tmp_path):
    create_cached_snapshot(tmp_path, "vgg19", "a" * 40)
    recipe = replace(SHORT_RECIPE, perceptual=1, vgg="vgg19")
    assert resolve_hub_revisions(recipe.loss_config) == {"timm/vgg19.tv_in1k": "a" * 40}
