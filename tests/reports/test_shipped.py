import pytest
from helpers import ROOT

from lowlight.files import read_json, write_json
from lowlight.models.checkpoints import list_pretrained_weights
from lowlight.reports.shipped import select_pretrained_weights


@pytest.mark.parametrize("name", ["gainnet-lol-v2-real", "gainnet-lol-v2-synthetic"])
def test_weights_are_selected_by_the_hash_of_their_data(tmp_path, name):
    write_json(tmp_path / "data.json", {"hash": read_json(ROOT / "results/shipped" / name / "training.json")["data"]})
    assert select_pretrained_weights(tmp_path) == [name, "gainnet-photo"]


def test_all_weights_are_selected_for_other_data(tmp_path):
    write_json(tmp_path / "data.json", {"hash": "other"})
    assert sorted(select_pretrained_weights(tmp_path)) == sorted(list_pretrained_weights())
