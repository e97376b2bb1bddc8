"""The measurements that notebooks 02 and 06 define, on input whose result is known."""

import ast

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, create_test_image
from scipy import ndimage

from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.ops.conversion import to_tensor

TARGET_IMAGE = to_tensor(create_test_image(0))


def load_definitions(notebook_name):
    """Execute only the imports, functions and constants of a notebook, and return them by name."""

    def is_definition(statement):
        if isinstance(statement, ast.Assign):
            return ast.unparse(statement.targets[0]).isupper()
        return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef)

    cells = read_json(ROOT / "notebooks" / f"{notebook_name}.ipynb")["cells"]
    module = ast.parse("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))
    module.body = list(filter(is_definition, module.body))
    definitions = {}
    exec(compile(module, notebook_name, "exec"), definitions)
    return definitions


@pytest.fixture
def swap_notebook():
    return load_definitions("02_amplitude_swap")


@pytest.mark.parametrize("function_name", ["swap_amplitude", "match_mean_and_deviation"])
def test_swap_and_control_transfer_mean_and_deviation(swap_notebook, function_name):
    output = swap_notebook[function_name](to_tensor(create_test_image(1)) / 6, TARGET_IMAGE)
    torch.testing.assert_close(torch.std_mean(output, (2, 3)), torch.std_mean(TARGET_IMAGE, (2, 3)))


def test_control_restores_affine_intensity_change_and_one_gain_does_not(swap_notebook):
    target_image = TARGET_IMAGE[:, :1].expand(-1, 3, -1, -1)  # gray, so H and V are 0
    pair = target_image / 8 + 0.05, target_image
    scores = swap_notebook["score_variants"](swap_notebook["create_variants"](*pair), *pair)
    for name in "amplitude of I", "mean and deviation of I", "reverse amplitude of I":
        assert scores[name] > 90, name
    assert scores["one gain"] < 30
    assert scores["reverse amplitude of H"] == pytest.approx(scores["unchanged"], abs=0.01)


def test_reading_splits_lead_over_one_gain(swap_notebook):
    gains = {"one gain": 10, "one gain on I": 11, "mean and deviation of I": 13, "amplitude of I": 14}
    columns = ["Variant", "PSNR (dB)", "Gain (dB)", "95% low (dB)", "95% high (dB)"]
    paragraphs = []
    swap_notebook["display_text"] = paragraphs.append
    swap_notebook["display_reading"](
        pd.DataFrame([(name, 0, gain, 0, 0) for name, gain in gains.items()], None, columns)
    )
    assert "+1.00 dB comes from leaving H and V unchanged, and +2.00 dB from matching" in paragraphs[1]
    assert "75% of the lead needs no FFT" in paragraphs[1]


def test_reversed_band_raises(swap_notebook):
    with pytest.raises(InputError, match=r"'Band from' \(0.5\) must not exceed 'Band to' \(0.1\)"):
        swap_notebook["mix_spectra"](TARGET_IMAGE, TARGET_IMAGE, "RGB", (1, 1, 1), "phase", 1, 0.5, 0.1)


@pytest.mark.parametrize(("kernel", "expected_correlations"), [([1], (0, 0)), ([1, 2, 1], (4 / 6, 1 / 6))])
def test_grain_measurement_recovers_noise_under_texture(kernel, expected_correlations):
    target_image = create_test_image(0, (256, 256)).mean(2)
    noise = ndimage.convolve(np.random.default_rng(0).normal(size=(256, 256)), np.outer(kernel, kernel))
    measure_grain = load_definitions("06_data_audit")["measure_grain"]
    deviation, *correlations = measure_grain(target_image / 5 + 2 * noise / noise.std(), target_image)
    # Each block's fit absorbs a few percent of correlated noise.
    assert deviation == pytest.approx(2, rel=0.05)
    assert correlations == pytest.approx(expected_correlations, abs=0.06)
