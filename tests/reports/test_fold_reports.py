"""Tables and intervals when seeds have different validation images."""

import numpy as np
import pandas as pd
import pytest
from helpers import edit_params, write_result
from scipy import stats

from lowlight.files import read_json, write_json
from lowlight.reports.intervals import PooledSeedVariance
from lowlight.reports.results import Results
from lowlight.reports.score_intervals import compute_score_interval
from lowlight.study.workspace import Study

FOLD_BY_IMAGE = np.array([0, 0, 0, 1, 1, 2, 2])


def simulate_scores(rng, seed_count, fold_count, seed_deviation, scene_deviation, noise_deviation):
    """Return scores with a true mean of 0, on 40 scenes of 1 to 4 images. Each seed has the scenes of its fold."""
    scenes = np.repeat(range(40), rng.integers(1, 5, 40))
    seeds, images = np.nonzero(np.arange(seed_count)[:, None] % fold_count == scenes % fold_count)
    values = rng.normal(0, seed_deviation, seed_count)[seeds] + rng.normal(0, scene_deviation, 40)[scenes[images]]
    values += rng.normal(0, noise_deviation, len(values))
    return pd.DataFrame({"seed": seeds, "scene": scenes[images], "image": images, "value": values})


@pytest.mark.parametrize("seed_count", [5, 10])
@pytest.mark.parametrize("deviations", [(0, 1, 0.3), (1, 0.1, 0.1), (0.2, 0.5, 0.3)])
def test_interval_over_folds_covers_the_true_mean(seed_count, deviations):
    rng = np.random.default_rng(0)
    intervals = [compute_score_interval(simulate_scores(rng, seed_count, 5, *deviations), "value") for _ in range(200)]
    coverage = np.mean([interval.low <= 0 <= interval.high for interval in intervals])
    assert 0.91 <= coverage < 1  # 2.5 standard errors of 200 trials below 95%


def test_leave_one_out_interval_is_students_t_interval():
    values = np.random.default_rng(0).normal(1, 2, 9)
    scores = pd.DataFrame({"seed": range(9), "scene": range(9), "image": range(9), "value": values})
    interval = compute_score_interval(scores, "value")
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert compute_score_interval(scores, "value", pooled_variance=PooledSeedVariance(100, 20)).high > interval.high


def write_fold_result(study, method, psnr_by_image, seed=None):
    rows = [
        {"image": f"{image}", "split": "validation", "scene": f"{image}", "fold": fold, "psnr": psnr_by_image[image]}
        for image, fold in enumerate(FOLD_BY_IMAGE)
        if seed is None or fold == seed % 3
    ]
    rows.append({"image": "t", "split": "test", "scene": "t", "psnr": 5})
    path = write_result(study, method, rows, seed) / "scoring.json"
    write_json(path, read_json(path) | {"fold_count": 3})


@pytest.mark.parametrize("seeds", [[1], [0, 1], [0, 1, 2], [0, 1, 3]])
def test_references_are_scored_on_each_seeds_fold(study_directory, seeds):
    changes = {"seeds": seeds, "selected": ["cidnet", "gainnet"], "metrics": ["psnr"], "external": {"theirs": "x"}}
    edit_params(study_directory, lambda params: params.update(changes, datasets={"quick": {"fold_count": 3}}))
    study = Study.open()
    rng = np.random.default_rng(0)
    gamma_psnr, their_psnr = rng.integers(5, 30, (2, 7))
    write_fold_result(study, "gamma", gamma_psnr)
    write_fold_result(study, "theirs", their_psnr)
    for seed in seeds:
        write_fold_result(study, "cidnet", gamma_psnr + 2, seed)
    write_fold_result(study, "gainnet", gamma_psnr + 3, 1)

    results = Results(study)
    images = np.concatenate([np.flatnonzero(seed % 3 == FOLD_BY_IMAGE) for seed in seeds])
    table = results.summarize_scores("validation").set_index("Method")
    assert table["PSNR (dB)"]["gamma"] == pytest.approx(gamma_psnr[images].mean())
    assert table["PSNR (dB)"]["cidnet"] == pytest.approx(gamma_psnr[images].mean() + 2)
    assert table.Folds["gamma"] == table.Folds["cidnet"] == ", ".join(sorted(str(seed % 3) for seed in seeds))
    assert table.Folds["gainnet"] == "1"
    assert table.Outcome["theirs"] == "external; may have trained on these pairs"
    assert table.Outcome["retrieval"] == "not run"
    assert results.summarize_scores("test").set_index("Method").Outcome["theirs"] == "external"

    def compute_difference(method, reference_method):
        return results.compute_difference(method, reference_method, "psnr", "validation")

    assert compute_difference("cidnet", "gamma") == pytest.approx((2, 2, 2, len(seeds), len(set(images))))
    assert compute_difference("gainnet", "cidnet") == pytest.approx((1, 1, 1, 1, 2))
    untrained_difference = compute_difference("theirs", "gamma")
    assert untrained_difference.estimate == pytest.approx((their_psnr - gamma_psnr)[images].mean())
    assert untrained_difference.seeds == 1
