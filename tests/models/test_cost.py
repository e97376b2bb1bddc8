"""Parameter and multiply-add counts."""

import pytest

import lowlight
from lowlight.models.cost import count_convolution_gmacs, count_gmacs, count_parameters
from lowlight.models.fournet import FourBlock, SpaBlock


@pytest.mark.parametrize(
    ("name", "expected"),
    # HVI-FourNet has six skip weights, which its paper leaves undefined.
    [("hvi-fournet", 3_549_993 + 6), ("cidnet", 1_975_569), ("retinexformer", 1_605_701)],
)
def test_parameter_count_matches_paper(name, expected):
    assert count_parameters(lowlight.build_model(name)) == expected


@pytest.mark.parametrize(
    ("block_class", "parameter_count", "gmacs"), [(SpaBlock, 83_872, 5.34), (FourBlock, 94_656, 5.64)]
)
def test_block_cost_matches_paper(block_class, parameter_count, gmacs):
    block = block_class(64)
    assert count_parameters(block) == parameter_count
    assert count_gmacs(block, 64) == pytest.approx(gmacs, abs=0.02)


def test_convolution_gmac_count_matches_paper():
    # Some counters add about 0.1 for the resizing, which we leave out.
    assert count_convolution_gmacs(lowlight.build_model("hvi-fournet")) == pytest.approx(19.53, abs=0.12)
