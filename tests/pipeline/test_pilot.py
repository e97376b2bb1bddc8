from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml
from skimage.metrics import peak_signal_noise_ratio

import lowlight
from lowlight.data.dataset import Dataset
from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.pipeline.pilot import run_pilot
from lowlight.study import runs
from lowlight.study.workspace import Study


def write_pilot(directory, **values):
    path = directory / "pilot.yaml"
    path.write_text(yaml.safe_dump({"run": "gainnet", "train": {"steps": 3}} | values, sort_keys=False))
    return path


def test_each_arm_is_trained_once_and_scored_without_a_test_pair(study_directory, monkeypatch):
    path = write_pilot(study_directory, seeds=[1], arms={"base": {}, "narrow": {"steps": 2, "options": {"width": 4}}})
    loaded_splits, load_pair = set(), Dataset.load_pair
    monkeypatch.setattr(Dataset, "load_pair", lambda self, pair: loaded_splits.add(pair.split) or load_pair(self, pair))
    table = run_pilot(path)
    assert loaded_splits == {"train", "validation"}
    assert table[["arm", "seed", "step"]].values.tolist() == [["base", 1, 3], ["narrow", 1, 2]]

    [record_path] = [file for file in study_directory.glob("outputs/*/*/training.json") if read_json(file)["step"] == 2]
    model = lowlight.load_model(record_path.with_name(runs.CHECKPOINT_FILENAME))
    assert model.model_config["options"]["width"] == 4
    dataset = Study.open().scan_dataset()
    expected = [
        peak_signal_noise_ratio(target, lowlight.enhance(image, model))
        for image, target in map(dataset.load_pair, dataset.get_split("validation"))
    ]
    assert pd.read_csv(path.with_suffix(".csv")).psnr[1] == pytest.approx(np.mean(expected), abs=1e-3)

    monkeypatch.setattr(runs, "train_run", Mock(side_effect=AssertionError("A completed arm was trained again.")))
    pd.testing.assert_frame_equal(run_pilot(path), table)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({}, "'arms'.*must not be empty"),
        ({"run": "gainet", "arms": {"a": {}}}, "Did you mean 'gainnet'"),
        ({"arms": {"a": {}, "b": {"stps": 1}}}, "arms.b.*Did you mean 'steps'"),
        ({"arms": {"a": {}, "b": {"options": {"widht": 1}}}}, "arms.b.*widht"),
        ({"arms": {"a": None}}, "arms.a: Expected a mapping"),
        ({"arms": {"a": {}}, "seeds": ["one"]}, "'seed'"),
    ],
)
def test_invalid_definition_is_refused_before_any_training(study_directory, values, expected_message):
    with pytest.raises(InputError, match=f"pilot.yaml.*{expected_message}"):
        run_pilot(write_pilot(study_directory, **values))
    assert not (study_directory / "outputs").exists()
