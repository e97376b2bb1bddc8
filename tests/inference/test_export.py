"""Export of whole models. Tracing takes seconds for each block, so the models keep one block of each kind."""

import gc
import logging
import os
import re
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import ROOT, create_test_image, read_tree, save_image
from model_helpers import build_small_model, perturb_weights
from onnx_helpers import create_session, run_session
from PIL import Image
from torch import nn

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.errors import InputError
from lowlight.inference import export_graph
from lowlight.inference.export import MIN_PSNR_DB, export_model
from lowlight.metrics.pixel import compute_psnr

# Neither traced nor checked by the export. 5×8 is reflected; 4×13 is not, although its width alone could be.
SIZES = [(1, 2), (4, 13), (5, 8), (8, 8), (16, 40), (101, 75)]
SHIPPED_MODEL = "gainnet-lol-v1"


class SkippedAttention(nn.Module):
    def forward(self, features, context):
        return features


class UnpaddedModel(nn.Module):
    """Apply `function` to the unpadded images."""

    size_multiple = 1

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def build_shallow_fournet():
    model = build_small_model("hvi-fournet")
    for branch, kept_stage in (model.colour, 0), (model.intensity, 3):  # only stage 3 has odd sizes
        for index in range(len(branch.attend)):
            if not (branch is model.intensity and index == 1):
                branch.attend[index] = SkippedAttention()
        for stage in range(len(branch.blocks)):
            if stage != kept_stage:
                branch.blocks[stage] = nn.Identity()
    return model


def build_shallow_retinexformer():
    model = lowlight.build_model("retinexformer", width=8, blocks=[1, 1, 1])
    for blocks in model.levels.encode, model.levels.inner.encode, model.levels.inner.decode:
        del blocks[0]
    return perturb_weights(model)


SHALLOW_MODEL_FACTORIES = {"hvi-fournet": build_shallow_fournet, "retinexformer": build_shallow_retinexformer}


def assert_matches_pytorch(path, model):
    session = create_session(path)
    photo = simulate_low_light(load_sample_image("coffee"), 2)
    for height, width in SIZES:
        image = photo[..., 100 : 100 + height, 100 : 100 + width]
        actual = run_session(session, image)
        assert actual.shape == image.shape
        # Far above the required 50 dB, which a wrong border or a wrong bin of a spectrum would still reach.
        assert compute_psnr(actual, lowlight.enhance(image, model, precision="float32")) > 90


@pytest.fixture(scope="module")
def exported_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "new/model.onnx"
    assert export_model(SHIPPED_MODEL, path) >= MIN_PSNR_DB
    return path


def test_shipped_gainnet_matches_pytorch(exported_path):
    assert_matches_pytorch(exported_path, SHIPPED_MODEL)


# GainNet is tested above, and HVI-FourNet has every layer of CIDNet.
@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name not in ("gainnet", "cidnet")])
def test_architecture_matches_pytorch(name, tmp_path):
    model = SHALLOW_MODEL_FACTORIES[name]() if name in SHALLOW_MODEL_FACTORIES else build_small_model(name)
    export_model(model, tmp_path / "model.onnx")
    assert_matches_pytorch(tmp_path / "model.onnx", model)


def test_file_is_self_contained_standard_onnx_without_paths(exported_path):
    assert list(exported_path.parent.iterdir()) == [exported_path]
    onnx.checker.check_model(exported_path, full_check=True)
    proto = onnx.load(exported_path)
    assert {node.domain for node in proto.graph.node} == {""}
    assert [onnx.helper.printable_value_info(value) for value in (*proto.graph.input, *proto.graph.output)] == [
        "%image[FLOAT, 1x3xheightxwidth]",
        "%enhanced[FLOAT, 1x3xheightxwidth]",
    ]
    for fragment in str(ROOT), sys.prefix, "gainnet.py", "stack_trace":
        assert fragment.encode() not in exported_path.read_bytes()


def test_documented_call_matches_enhance(exported_path, tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    assert sum(map(bool, code.splitlines())) == 5
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gainnet-photo.onnx").write_bytes(exported_path.read_bytes())
    save_image(tmp_path / "night.jpg", create_test_image(0, (75, 53)) // 6)
    exec(code, {})
    expected = lowlight.enhance(np.array(Image.open("night.jpg")), SHIPPED_MODEL, precision="float32")
    np.testing.assert_allclose(np.asarray(Image.open("brighter.png")), expected, atol=1)  # one level, from rounding


def test_custom_model_is_exported_in_evaluation_mode_and_left_unchanged(tmp_path, capfd):
    # Its reflection needs two pixels on each axis, and its output exceeds the range 0 to 1.
    model = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(3), nn.Dropout())
    model.size_multiple = 1
    nn.init.constant_(model[1].weight, 20)
    export_model(model, tmp_path / "model.onnx")
    assert all(module.training for module in model.modules())
    assert capfd.readouterr() == ("", "")
    image = torch.rand(1, 3, 21, 34)
    actual = run_session(create_session(tmp_path / "model.onnx"), image)
    assert actual.min() == 0
    assert actual.max() == 1
    assert compute_psnr(actual, lowlight.enhance(image, model, precision="float32")) > 90


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: images if images.mean() > 0.5 else 2 * images, "Cannot export the model.*data-dependent"),
        (lambda images: images if images.shape[3] > 1000 else 2 * images, r"at 2051×9 is [\d.]+ dB from PyTorch's"),
    ],
)
def test_failed_export_keeps_the_earlier_file(function, message, exported_path, tmp_path, capfd):
    path = tmp_path / "model.onnx"
    path.write_bytes(exported_path.read_bytes())
    with pytest.raises(InputError, match=message):
        export_model(UnpaddedModel(function), path, overwrite=True)
    assert read_tree(tmp_path) == {path: exported_path.read_bytes()}
    assert capfd.readouterr() == ("", "")
    assert gc.isenabled()
    assert logging.root.manager.disable == logging.NOTSET


def test_earlier_export_is_replaced_only_with_overwrite(exported_path, tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    earlier_content = onnx.ModelProto(producer_name=onnx.load(exported_path).producer_name).SerializeToString()
    path.write_bytes(earlier_content)
    monkeypatch.setattr(export_graph, "convert_model", lambda model: onnx.load(exported_path))
    with pytest.raises(InputError, match="--overwrite replaces it"):
        export_model(SHIPPED_MODEL, path)
    assert read_tree(tmp_path) == {path: earlier_content}
    export_model(SHIPPED_MODEL, path, overwrite=True)
    assert read_tree(tmp_path) == {path: exported_path.read_bytes()}


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x08\x0a\x12\x07pytorch"])  # the last is an ONNX header
def test_other_file_is_never_replaced(content, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    with pytest.raises(InputError, match="not an earlier export"):
        export_model(nn.Identity(), path, overwrite=True)
    assert read_tree(tmp_path) == {path: content}


def test_file_that_appears_during_the_conversion_is_kept(exported_path, tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"

    def convert_model(model):
        path.write_bytes(b"not a model")
        return onnx.load(exported_path)

    monkeypatch.setattr(export_graph, "convert_model", convert_model)
    with pytest.raises(InputError, match="not an earlier export"):
        export_model(SHIPPED_MODEL, path)
    assert read_tree(tmp_path) == {path: b"not a model"}


@pytest.mark.parametrize("name", ["model.safetensors", "model", "directory.onnx"])
def test_output_must_be_an_onnx_file(name, tmp_path):
    (tmp_path / "directory.onnx").mkdir()
    with pytest.raises(InputError, match=r"a file with the suffix \.onnx"):
        export_model(nn.Identity(), tmp_path / name)


def test_missing_extra_is_named_and_telemetry_is_disabled(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with pytest.raises(InputError, match=re.escape('pip install ".[export]"')):
        export_model(SHIPPED_MODEL, tmp_path / "model.onnx")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
