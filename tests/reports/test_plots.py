import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from lowlight.errors import InputError
from lowlight.reports import plots
from lowlight.reports.comparison_grid import plot_comparison_grid
from lowlight.reports.interval_plot import plot_intervals
from lowlight.reports.speed_plot import plot_inference_times
from lowlight.reports.widgets import render_jpeg


@pytest.fixture(autouse=True)
def close_figures():
    with plt.rc_context({"figure.constrained_layout.use": True}):
        yield
    plt.close("all")


def create_differences(estimates):
    """Return a table of differences with a half-width of 1."""
    table = pd.DataFrame(
        {"Method": map(str, estimates), "Against": "b", "Metric": "PSNR (dB)", "Difference": estimates}
    )
    return table.assign(**{"95% low": table.Difference - 1, "95% high": table.Difference + 1})


def test_show_images_escapes_mathtext_in_titles():
    assert render_jpeg(plots.show_images, {r"$\nonsense$": np.zeros((4, 4))}).startswith(b"\xff\xd8")


@pytest.mark.parametrize(("metric_label", "direction"), [("SSIM", "higher"), ("DISTS", "lower")])
def test_plot_intervals_labels_metric_direction(metric_label, direction):
    plot_intervals(create_differences([0]).assign(Metric=metric_label), {})
    assert plt.gca().get_xlabel() == f"Δ {metric_label}\n{direction} is better"


def test_plot_intervals_prints_outlier_instead_of_scaling_axis():
    plot_intervals(create_differences([0, 0.1, 0.2, 0.3, 0.4, -30]), {})
    assert plt.gca().get_xlim() == pytest.approx((-1.2, 1.6), abs=0.05)
    assert [text.get_text() for text in plt.gca().texts] == ["−30.00 ± 1.00"]


def test_plot_intervals_keeps_whole_interval_of_outlier_within_axis():
    plot_intervals(create_differences([0, 0.01, 0.02, 0.03, 0.04, 0.9]), {})
    assert plt.gca().get_xlim()[1] > 1.9
    assert not plt.gca().texts


def test_plot_intervals_fills_marker_only_if_corrected_interval_excludes_zero():
    plot_intervals(create_differences([2, 4]).assign(**{"Corrected low": [-1, 1], "Corrected high": [5, 7]}), {})
    markers = [line for line in plt.gca().lines if line.get_marker() == "o"]
    assert [marker.get_markerfacecolor() for marker in markers] == ["white", plots.GRAY]


def test_first_runs_of_two_line_styles_differ_in_color():
    runs = [str(index) for index in range(3 * len(plots.PALETTE))]
    styles = [plots.get_line_style(run, runs) for run in runs]
    assert len({tuple(style.values()) for style in styles}) == len(runs)
    assert styles[0]["color"] != styles[len(plots.PALETTE)]["color"]


def test_comparison_grid_magnifies_outlined_region_of_images_with_equal_labels():
    image = np.random.default_rng(0).integers(0, 256, (40, 80, 3), np.uint8)
    plot_comparison_grid([("a", image), ("a", image // 2)], (1, 0), 4, image)
    first_axes, _, crop_axes, _, error_axes, _ = plt.gcf().axes
    assert first_axes.patches[0].get_bbox().bounds == (59.5, -0.5, 20, 10)
    np.testing.assert_array_equal(crop_axes.images[0].get_array(), image[:10, 60:])
    assert not error_axes.images[0].get_array().any()


@pytest.mark.parametrize(("position", "zoom"), [((2, 0), 4), ((0,), 4), ((0, 0), 0)])
def test_comparison_grid_rejects_region_outside_image(position, zoom):
    with pytest.raises(InputError, match="A crop needs"):
        plot_comparison_grid([("a", np.zeros((4, 4, 3), np.uint8))], position, zoom)


def test_inference_chart_compares_network_only_with_its_own_official_code():
    networks = ["gainnet", "cidnet", "cidnet float32"]
    table = pd.DataFrame({"Network": networks, "Seconds": [1, 2, 3], "Peer's seconds": [9, 4, 4]})
    plot_inference_times(table.assign(Size="6×4", Allocator="keeps memory"), "cpu (2 threads), torch 2, bfloat16")
    axes = plt.gca()
    bars = {label.get_text(): bar.get_width() for label, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)}
    assert bars == {"gainnet, bfloat16": 1, "cidnet, bfloat16": 2, "cidnet, float32": 3, "official cidnet, float32": 4}
