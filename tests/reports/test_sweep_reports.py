import random

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import edit_params, write_result
from scipy import stats

from lowlight.reports.results import Results
from lowlight.reports.sweeps import plot_sweep, select_axis_scale, tabulate_sweep
from lowlight.study.workspace import Study

SCENE_PSNRS = np.array([14.0, 19.0, 21.0, 26.0])


def draw_sweep(results, sweep):
    return plot_sweep(results, sweep, tabulate_sweep(results, sweep))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def write_sweep_results(directory, setting, values, offsets, **entry):
    """Declare the sweep `swept`, and store `SCENE_PSNRS` plus an offset for each run in `offsets`."""
    sweeps = {"swept": {"extends": "gainnet", "setting": setting, "values": values, **entry}}
    edit_params(directory, lambda params: params.update(sweeps=sweeps, selected=["gainnet", "swept"]))
    study = Study.open()
    for run, offset in offsets.items():
        write_result(study, run, create_rows(offset), seed=0)
    return Results(study), study.settings.sweeps["swept"]


def create_rows(offset):
    return [
        {"image": f"{index}", "split": "test", "scene": f"{index}", "psnr": psnr}
        for index, psnr in enumerate(SCENE_PSNRS + offset)
    ]


def get_marker_points(axes):
    return sorted(tuple(point) for line in axes.lines if line.get_marker() != "None" for point in line.get_xydata())


def test_table_equals_t_intervals_of_the_scores_and_of_the_paired_differences(study_directory):
    offsets = np.array([1.0, 1.5, 0.5, 3.0])
    results, sweep = write_sweep_results(study_directory, "lr", [0.1], {"gainnet": 0, "swept__0.1": offsets})
    [row] = tabulate_sweep(results, sweep).to_dict("records")
    assert row["Against"] == "gainnet"
    for estimate, prefix, values in ("Mean", "", SCENE_PSNRS + offsets), ("Difference", "Difference ", offsets):
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert row[estimate] == pytest.approx(values.mean())
        assert row[f"{prefix}95% low"] == pytest.approx(expected.low)
        assert row[f"{prefix}95% high"] == pytest.approx(expected.high)


def test_reference_is_the_first_scored_value_if_the_parent_has_no_scores(study_directory):
    results, sweep = write_sweep_results(study_directory, "batch", [1, 2, 3], {"swept__2": 1, "swept__3": 4})
    table = tabulate_sweep(results, sweep)
    assert set(table.Against) == {"swept (2)"}
    assert list(table.Difference) == [0, 3]
    assert tabulate_sweep(results, sweep, "validation").empty


def test_numeric_plot_has_points_at_their_values_and_covers_unscored_values(study_directory):
    offsets = {"gainnet": 1, "swept__0.1": 2, "swept__0.001": 5}
    results, sweep = write_sweep_results(study_directory, "lr", [0.1, 0.0001, 0.001, 0.01], offsets)
    mean_axes, difference_axes = draw_sweep(results, sweep).axes
    assert get_marker_points(mean_axes) == [(0.001, 25), (0.1, 22)]
    assert get_marker_points(difference_axes) == [(0.001, 4), (0.1, 1)]
    bars = np.array(mean_axes.collections[0].get_segments())
    assert bars[::-1, :, 1] == pytest.approx(tabulate_sweep(results, sweep)[["95% low", "95% high"]].to_numpy())
    assert mean_axes.get_xscale() == "log"
    assert mean_axes.get_xlim()[0] < 0.0001
    assert mean_axes.get_ylabel() == "PSNR (dB)"


def test_categorical_plot_keeps_the_declared_order_and_draws_text_literally(study_directory):
    values = ["zeta", r"$\invalid$", None]
    offsets = {"swept__zeta": 1, "swept__none": 2}
    results, sweep = write_sweep_results(study_directory, r"options.$\invalid$", values, offsets, label=r"$\invalid$")
    figure = draw_sweep(results, sweep)
    figure.canvas.draw()  # raises if a label is parsed as a formula
    assert [label.get_text() for label in figure.axes[1].get_xticklabels()] == ["zeta", r"\$\invalid\$", "none"]
    assert get_marker_points(figure.axes[0]) == [(0, 21), (2, 22)]


def test_plot_marks_outdated_and_failed_runs(study_directory):
    results, sweep = write_sweep_results(study_directory, "batch", [1, 2], {"swept__1": 0})
    assert not draw_sweep(results, sweep).legends
    results, sweep = write_sweep_results(study_directory, "warmup", [1, 2], {})
    write_result(results.study, "swept__2", create_rows(0), seed=0, outcome="diverged")
    [legend] = draw_sweep(Results.open("quick"), sweep).legends
    assert [text.get_text() for text in legend.texts] == ["outdated", "not completed"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0], "linear"),
        ([1, 100], "linear"),
        ([0, 0.25, 0.5, 1], "linear"),
        ([-1, 0.1, 10], "linear"),
        ([0, 0.001, 0.01, 0.1], "symlog"),
        ([8, 16, 32], "log"),
        ([True, False], "categorical"),
        ([None, 0.1, 1], "categorical"),
        ([1, float("inf")], "categorical"),
    ],
)
def test_axis_scale(values, expected):
    assert select_axis_scale(values) == expected


@pytest.mark.parametrize("seed", range(10))
def test_arithmetic_sequence_is_linear_and_geometric_sequence_is_log(seed):
    rng = random.Random(seed)
    start, step = 10 ** rng.uniform(-6, 2), rng.uniform(2, 10)
    indices = list(range(rng.randint(3, 8)))
    rng.shuffle(indices)
    assert select_axis_scale([start * (1 + step * index) for index in indices]) == "linear"
    assert select_axis_scale([start * step**index for index in indices]) == "log"
