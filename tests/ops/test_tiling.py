"""Tile sizes."""

import pytest
import torch

from lowlight import runtime
from lowlight.ops import tiling


@pytest.mark.parametrize(
    ("free_bytes", "expected_pixels"), [(0, 2**19), (2**31, 2**20), (3 * 2**30, 2**20), (2**33, 2**22), (2**40, 2**23)]
)
def test_accelerator_tile_size_follows_free_memory(free_bytes, expected_pixels, monkeypatch):
    monkeypatch.setattr(runtime, "get_available_memory", lambda device: free_bytes)
    with torch.no_grad():
        assert tiling.get_tile_pixel_count(torch.empty(1, 3, 6000, 8000, device="meta"), 8) == expected_pixels
