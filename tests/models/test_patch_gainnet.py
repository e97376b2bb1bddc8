from dataclasses import replace

import numpy as np
import pytest
import torch
from model_helpers import build_small_model
from scipy.special import expit, logit
from torch.nn import functional as F

from lowlight.models.gainnet import apply_gain
from lowlight.models.patch_gainnet import MAPPER_WIDTH, compute_tone_loss, shift_log_odds, solve_log_odds_ratio
from lowlight.ops.batch import Batch, create_patch_mosaic


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 2), (5, 3), (400, 600), (4001, 77)])
def test_mosaic_holds_adjacent_pixels_from_the_center_of_each_span(size):
    coordinates = torch.stack(torch.meshgrid(*map(torch.arange, size), indexing="ij"))[None].float()
    mosaic = create_patch_mosaic(coordinates, 8)[0].numpy()
    for indices, length in zip((mosaic[0, :, 0], mosaic[1, 0]), size, strict=True):
        expected = np.floor((np.arange(8) + 0.5) / 8 * (length - 1))
        np.testing.assert_array_equal(indices[::2], expected)
        np.testing.assert_array_equal(indices[1::2], np.minimum(expected + 1, length - 1))


def test_tone_does_not_depend_on_the_order_or_the_repetition_of_patches():
    predictor = build_small_model("gainnet-patch").predictor.eval()
    mosaics = torch.rand(2, 3, 16, 16) ** 4
    torch.testing.assert_close(predictor(mosaics.roll((2, 6), (2, 3)).repeat(1, 1, 2, 3)), predictor(mosaics))


def test_mapper_equals_a_modulated_perceptron_on_each_pixel():
    mapper = build_small_model("gainnet-patch").mapper
    images, tones = torch.rand(2, 3, 5, 7), torch.randn(2, 1 + 2 * MAPPER_WIDTH)
    amplified = apply_gain(images, tones[:, :1, None, None])
    scale, shift = tones[:, None, None, 1:].chunk(2, 3)
    pixels = torch.cat([4 * amplified - 2, (images + 2e-3).log() / 2 + 1], 1).movedim(1, 3)
    residual = mapper.head(F.silu(mapper.hidden(F.silu(mapper.stem(pixels) * (1 + scale) + shift))))
    assert residual.abs().max() > 1e-3
    torch.testing.assert_close(mapper(images, tones), amplified + residual.movedim(3, 1))


def test_solver_recovers_the_shift_of_log_odds_that_made_the_targets():
    images, expected = torch.rand(9, 3, 16, 16), torch.linspace(-1.5, 1.5, 9)[:, None, None, None]
    targets = torch.from_numpy(expit(logit(images.numpy()) + expected.numpy()))
    torch.testing.assert_close(shift_log_odds(images, expected), targets)
    torch.testing.assert_close(solve_log_odds_ratio(images, targets), expected, atol=0.02, rtol=0)


def test_wrong_brightness_costs_only_the_plain_term_of_the_tone_loss():
    targets = torch.rand(4, 3, 16, 16)
    assert compute_tone_loss(targets / 2, targets).item() == pytest.approx(targets.mean().item() / 2, rel=0.01)


def test_image_loss_trains_only_the_restorer_and_tone_loss_only_the_rest():
    model = build_small_model("gainnet-patch").train()
    batch = Batch(torch.rand(2, 3, 16, 16) / 4, torch.rand(2, 3, 16, 16), patch_mosaics=torch.rand(2, 3, 6, 8, 8))
    outputs, auxiliary_losses = model.forward_train(batch)
    for loss, expected in (outputs.mean(), {"restorer"}), (auxiliary_losses["tone"], {"predictor", "mapper"}):
        model.zero_grad()
        loss.backward()
        assert {name.split(".")[0] for name, weight in model.named_parameters() if weight.grad is not None} == expected


def test_restorer_is_given_the_brightness_of_window_0():
    model = build_small_model("gainnet-patch").eval()
    torch.nn.init.zeros_(model.restorer.head.weight)
    torch.nn.init.zeros_(model.restorer.head.bias)
    batch = Batch(torch.full((2, 3, 16, 16), 0.1), torch.zeros(2, 3, 16, 16))
    mosaics = torch.full((2, 3, 6, 8, 8), 0.1)
    mosaics[0, 0, 3:], mosaics[1, 0, 3:] = 0.3, 0.6
    outputs, _ = model.forward_train(replace(batch, patch_mosaics=mosaics))
    assert outputs.mean((1, 2, 3)).tolist() == pytest.approx([0.3, 0.6], abs=0.005)
