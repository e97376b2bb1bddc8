"""The forms that the layers take under compilation compute the eager function and its gradients."""

import pytest
import torch
from model_helpers import perturb_weights
from torch import nn

from lowlight import runtime
from lowlight.models import cidnet, fournet, gainnet, retinexformer, tone_curve
from lowlight.models.layers import to_channels_last
from lowlight.ops import compilation

# A factory, and the (C, H, W) of each input. No width is a multiple of 8, so each is padded.
BLOCKS = {
    "lca": (lambda: cidnet.LCA(12, 2, has_residual=True), [(12, 16, 24)] * 2),
    "downsample": (lambda: cidnet.Downsample(12, 20), [(12, 16, 24)]),
    "upsample": (lambda: cidnet.Upsample(20, 12, has_skip_weight=True), [(20, 8, 12), (12, 16, 24)]),
    "stem": (lambda: cidnet.ReplicatePadConv2d(1, 12), [(1, 16, 24)]),
    "spa_block": (lambda: fournet.SpaBlock(12), [(12, 16, 24)]),
    "four_block": (lambda: fournet.FourBlock(12), [(12, 16, 24)]),
    "odd_four_block": (lambda: fournet.FourBlock(12), [(12, 15, 25)]),
    "illumination": (lambda: retinexformer.IlluminationEstimator(12), [(3, 16, 24)]),
    "guided_block": (lambda: retinexformer.IlluminationGuidedBlock(12, 2), [(12, 16, 24)] * 2),
    "predictor": (lambda: gainnet.ExposurePredictor(jitter=0), [(3, 64, 64)]),
    "tone_predictor": (tone_curve.TonePredictor, [(3, 64, 64)]),
}


def create_block(name):
    create_module, shapes = BLOCKS[name]
    block = perturb_weights(create_module())
    if isinstance(block, fournet.FourBlock):  # a phase jumps at ±π, so any rounding would show as a difference
        nn.init.zeros_(block.phase[0].weight)
    return block, [to_channels_last(torch.rand(2, *shape)) for shape in shapes]


@runtime.disable_tf32()
def compute_output_and_gradients(block, inputs, device):
    inputs = [tensor.detach().to(device).requires_grad_() for tensor in inputs]
    output = block.to(device)(*inputs)
    output = output[-1] if isinstance(output, tuple) else output
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(device)
    gradients = torch.autograd.grad((output * weights).sum(), [*inputs, *block.parameters()], materialize_grads=True)
    return [tensor.detach().cpu() for tensor in (output, *gradients)]


def assert_relative_error(actual_tensors, expected_tensors):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).norm() <= 2e-3 * expected.norm() + 1e-5


@pytest.mark.parametrize("name", BLOCKS)
def test_gpu_form_matches_eager_form(name, monkeypatch):
    block, inputs = create_block(name)
    expected = compute_output_and_gradients(block, inputs, "cpu")
    monkeypatch.setattr(compilation, "is_compiling_for_gpu", lambda tensor: True)
    # The "eager" backend runs the traced graph, and `fullgraph` raises at a graph break.
    monkeypatch.setattr(block, "forward", torch.compile(block.forward, backend="eager", fullgraph=True, dynamic=False))
    torch.compiler.reset()
    assert_relative_error(compute_output_and_gradients(block, inputs, "cpu"), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BLOCKS)
def test_compiled_block_matches_cpu(name):
    block, inputs = create_block(name)
    expected = compute_output_and_gradients(block, inputs, "cpu")
    with compilation.enable_compilation():
        actual = compute_output_and_gradients(block, inputs, "cuda")
    assert_relative_error(actual, expected)
