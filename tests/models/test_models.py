import pytest
import torch
from model_helpers import build_small_model, perturb_weights
from torch import nn

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.errors import InputError
from lowlight.metrics.pixel import compute_psnr
from lowlight.models.cidnet import GatedBranch
from lowlight.models.fournet import FourBlock, SpaBlock
from lowlight.models.layers import to_channels_last
from lowlight.ops import tiling


@pytest.mark.parametrize("option", ["spa_blocks", "four_blocks"])
def test_ablation_removes_its_blocks_and_keeps_other_weights(option):
    full_weights = lowlight.build_model("hvi-fournet", width=8).state_dict()
    torch.manual_seed(0)
    ablated_weights = lowlight.build_model("hvi-fournet", width=8, **{option: False}).state_dict()
    assert {name.partition(".blocks.")[0] for name in full_weights.keys() - ablated_weights.keys()} == {
        "colour" if option == "spa_blocks" else "intensity"
    }
    assert all(torch.equal(full_weights[name], ablated_weights[name]) for name in ablated_weights)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_tiled_output_matches_untiled_output(name, monkeypatch):
    model = build_small_model(name)
    image = simulate_low_light(load_sample_image("coffee")[..., :203, :251], 2)
    for block in model.modules():
        if isinstance(block, FourBlock):  # a phase jumps at ±π, so any rounding would show as a difference
            nn.init.zeros_(block.phase[0].weight)
    expected = lowlight.enhance(image, model, precision="float32")
    monkeypatch.setattr(tiling, "CPU_TILE_VALUES", 2**16)
    assert compute_psnr(lowlight.enhance(image, model, precision="float32"), expected) > 70


@pytest.mark.parametrize(("block_class", "widths"), [(SpaBlock, [8]), (GatedBranch, [8, 21])])
def test_inference_form_matches_training_form(block_class, widths):
    block = block_class(*widths)
    features = to_channels_last(3 * torch.randn(2, 8, 19, 23))
    expected = block(features)
    with torch.no_grad():
        torch.testing.assert_close(block(features), expected)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_black_and_white_give_finite_gradients(name):
    model = build_small_model(name)
    model(torch.cat([torch.zeros(1, 3, 16, 16), torch.ones(1, 3, 16, 16)])).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.requires_grad)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cidnett", {}, "Did you mean 'cidnet'"),
        ("cidnet", {"widht": 8}, "widht"),
        ("retinexformer", {"width": 7}, "'width'"),
        ("gainnet", {"jitter": -1}, "jitter"),
    ],
)
def test_build_model_rejects_invalid_name_or_option(name, options, message):
    with pytest.raises(InputError, match=message):
        lowlight.build_model(name, **options)


def test_gainnet_jitter_applies_only_in_training():
    model = perturb_weights(lowlight.build_model("gainnet", width=8, jitter=0.2))
    image = torch.rand(1, 3, 64, 64) / 5
    assert not torch.equal(*(model.train().predictor(image)[0] for _ in range(2)))
    assert torch.equal(*(lowlight.enhance(image, model) for _ in range(2)))
