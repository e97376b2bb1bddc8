import pandas as pd

from lowlight.files import read_json
from lowlight.reports.scores import load_mean_test_scores
from lowlight.reports.tables import format_table
from lowlight.study import scoring


def test_mean_is_rounded_once(tmp_path):
    rows = [{"split": "test", "ssim": 0.83146}, {"split": "validation", "ssim": 0.9}]
    scoring.write_scores(rows, ["ssim"], tmp_path, {})
    assert read_json(tmp_path / "means.json")["test"] == {"ssim": 0.8315}
    assert format_table(pd.DataFrame([load_mean_test_scores(tmp_path)])).ssim.item() == "0.831"
