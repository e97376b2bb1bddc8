import sys
from types import ModuleType

import numpy as np
import pytest
import torch
from helpers import ROOT, create_test_image

from lowlight.errors import InputError
from lowlight.metrics import compute_metrics, get_metric

METRIC_NAME = "user_metrics:compute_score"
OUTPUT = create_test_image(0)
TARGET = create_test_image(1)


@pytest.fixture
def register_metric(monkeypatch):
    """Return a function that makes its argument importable as `METRIC_NAME`."""
    module = ModuleType("user_metrics")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def register_function(function, **attributes):
        for name, value in attributes.items():
            setattr(function, name, value)
        module.compute_score = function

    return register_function


def test_example_metrics_agree_with_numpy(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    names = ["my_models.metrics:compute_mae", "my_models.metrics:compute_clipped_share"]
    expected = [np.abs(OUTPUT / 255 - TARGET / 255).mean(), (OUTPUT.max(2) == 255).mean()]
    assert min(expected) > 0
    assert list(compute_metrics(OUTPUT, TARGET, names).values()) == pytest.approx(expected)


def test_function_receives_contiguous_quantized_output_and_target(register_metric):
    arguments = []
    register_metric(lambda output, target: arguments.extend([output, target]) or 0)
    compute_metrics((OUTPUT + 0.3) / 255, TARGET, [METRIC_NAME])
    for actual, expected in zip(arguments, (OUTPUT, TARGET), strict=True):
        assert actual.is_contiguous()
        torch.testing.assert_close(actual, torch.tensor(expected).permute(2, 0, 1)[None] / 255)


def test_function_that_modifies_its_arguments_changes_no_other_metric(register_metric):
    register_metric(lambda output, target: output.zero_().sum() + target.fill_(1).mean())
    names = ["psnr", "ssim", "mse_rest"]
    expected = {METRIC_NAME: 1} | compute_metrics(OUTPUT, TARGET, names)
    assert compute_metrics(OUTPUT, TARGET, [METRIC_NAME, *names]) == expected


@pytest.mark.parametrize("target", [None, TARGET])
def test_no_reference_function_receives_only_output(target, register_metric):
    register_metric(lambda output, gain=2: gain * output.mean(), requires_target=False)
    assert compute_metrics(OUTPUT, target, [METRIC_NAME])[METRIC_NAME] == pytest.approx(2 * OUTPUT.mean() / 255)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, (METRIC_NAME, True, 3)),
        ({"label": "Error", "higher_is_better": False, "decimals": 0, "call_count": 0}, ("Error", False, 0)),
    ],
)
def test_attributes_describe_metric(attributes, expected, register_metric):
    register_metric(lambda output, target: 0, **attributes)
    metric = get_metric(METRIC_NAME)
    assert (metric.label, metric.higher_is_better, metric.decimals) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("label", " "),
        ("label", "SSIM"),
        ("label", None),
        ("higher_is_better", "no"),
        ("decimals", -1),
        ("decimals", 11),
        ("decimals", 2.0),
        ("decimals", True),
        ("requires_target", 0),
    ],
)
def test_invalid_attribute_raises(name, value, register_metric):
    register_metric(lambda output, target: 0, **{name: value})
    with pytest.raises(InputError, match=f"'{name}' of the metric '{METRIC_NAME}' must .* got {value!r}"):
        get_metric(METRIC_NAME)


def test_misspelled_attribute_raises(register_metric):
    register_metric(lambda output, target: 0, lower_is_better=True)
    with pytest.raises(InputError, match=r"'lower_is_better'\. Did you mean 'higher_is_better'"):
        get_metric(METRIC_NAME)


@pytest.mark.parametrize(
    "name", ["absent_module:compute", "math:absent", "math:pi", "math:", ":", "math.sqrt", "a:b:c"]
)
def test_invalid_import_path_raises(name):
    with pytest.raises(InputError, match=f"metric '{name}'"):
        get_metric(name)


@pytest.mark.parametrize(
    ("function", "attributes", "message"),
    [
        (lambda output: 0, {}, "requires_target = False"),
        (lambda output, target, mask: 0, {}, r"function of \(output, target\)"),
        (lambda output, target: 0, {"requires_target": False}, r"function of \(output\)"),
        (torch.nn.L1Loss, {}, "it is a class"),
    ],
)
def test_invalid_signature_raises(function, attributes, message, register_metric):
    register_metric(function, **attributes)
    with pytest.raises(InputError, match=f"'{METRIC_NAME}'.*{message}"):
        get_metric(METRIC_NAME)


@pytest.mark.parametrize("score", [2, np.float32(2), np.int64(2), np.array([2.0]), torch.full((1, 1), 2.0)])
def test_scalar_result_is_converted_to_float(score, register_metric):
    register_metric(lambda output, target: score)
    actual = compute_metrics(OUTPUT, TARGET, [METRIC_NAME])[METRIC_NAME]
    assert type(actual) is float
    assert actual == 2


@pytest.mark.parametrize("score", [None, "1", True, 1j, [1.0], np.nan, torch.tensor(np.inf), torch.ones(3), np.ones(0)])
def test_invalid_result_raises(score, register_metric):
    register_metric(lambda output, target: score)
    with pytest.raises(InputError, match=f"'{METRIC_NAME}' must return"):
        compute_metrics(OUTPUT, TARGET, [METRIC_NAME])
