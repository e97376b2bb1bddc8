import matplotlib.pyplot as plt
import pandas as pd
import pytest
from helpers import edit_params, write_result
from report_helpers import create_test_rows

from lowlight.reports.curves import plot_training_curves, tabulate_regressions
from lowlight.reports.results import Results
from lowlight.reports.tables import format_table
from lowlight.study.workspace import Study

CURVES_BY_RUN = {
    "cidnet": {"validation_psnr": [10, None, 11, 12, 13]},
    "retinexformer": {"validation_psnr": [10, None, 9, 14, 12], "validation_lpips_vgg": [0.5, None, 0.4, 0.45, 0.3]},
}


@pytest.fixture
def results(study_directory):
    edit_params(study_directory, lambda params: params.update(selected=list(CURVES_BY_RUN), metrics=["psnr"]))
    study = Study.open()
    for run, columns in CURVES_BY_RUN.items():
        directory = write_result(study, run, create_test_rows(20), 0)
        pd.DataFrame({"step": range(1, 6), "loss": 0.1, **columns}).to_csv(directory / "curve.csv", index=False)
    return Results(study)


def test_each_run_has_a_panel_for_each_metric_that_it_logged(results):
    plot_training_curves(results)
    panels = plt.gcf().axes
    plt.close()
    assert [axes.get_ylabel() for axes in panels] == [
        *("Training loss", "PSNR (dB)"),
        *("Training loss", "PSNR (dB)", "LPIPS-VGG (lower is better)"),
    ]
    assert panels[-1].lines[0].get_xydata().tolist() == [[1, 0.5], [3, 0.4], [4, 0.45], [5, 0.3]]


def test_regressions_follow_the_direction_of_each_metric(results):
    assert format_table(tabulate_regressions(results, 0)).to_numpy().tolist() == [
        ["PSNR (dB)", "cidnet", "13.00", "0 of 3", "–"],
        ["PSNR (dB)", "retinexformer", "12.00", "2 of 3", "2.00"],
        ["LPIPS-VGG", "retinexformer", "0.300", "1 of 3", "0.050"],
    ]
