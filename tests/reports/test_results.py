import numpy as np
import pytest
from helpers import edit_params, write_result
from report_helpers import create_test_rows

from lowlight.reports.intervals import compute_confidence_interval
from lowlight.reports.results import Results
from lowlight.study.workspace import Study

PSNR_TOLERANCE_DB = 1e-9  # the scores have 3 decimals, which scores.csv stores exactly


def test_tables_pair_by_image_and_seed_and_show_each_outcome(study_directory):
    edit_params(
        study_directory,
        lambda params: params.update(seeds=[0, 1, 2], selected=["cidnet", "hvi-fournet", "gainnet"], metrics=["psnr"]),
    )
    workspace = Study.open()
    rng = np.random.default_rng(0)
    psnr_by_method = {name: rng.normal(20, 1, (3, 6)).round(3) for name in ("cidnet", "hvi-fournet", "gamma")}

    def create_rows(scores):
        return [
            {"image": f"{index}", "split": "test", "scene": f"0{index // 2}", "psnr": scores[index]}
            for index in rng.permutation(6)
        ]

    write_result(workspace, "gamma", create_rows(psnr_by_method["gamma"][0]))
    for run, seed in [("cidnet", 0), ("cidnet", 1), ("cidnet", 2), ("hvi-fournet", 0), ("hvi-fournet", 2)]:
        outcome = "collapsed" if (run, seed) == ("cidnet", 1) else "completed"
        write_result(workspace, run, create_rows(psnr_by_method[run][seed]), seed, outcome)

    results = Results(workspace)
    scenes = np.arange(6) // 2
    differences = (psnr_by_method["hvi-fournet"] - psnr_by_method["cidnet"])[[0, 2]]
    assert results.compute_difference("hvi-fournet", "cidnet", "psnr") == pytest.approx(
        compute_confidence_interval(differences, scenes), abs=PSNR_TOLERANCE_DB
    )
    assert results.compute_difference("cidnet", "gamma", "psnr") == pytest.approx(
        compute_confidence_interval(psnr_by_method["cidnet"] - psnr_by_method["gamma"][0], scenes),
        abs=PSNR_TOLERANCE_DB,
    )
    assert results.compute_difference("gainnet", "cidnet", "psnr") is None
    summary = results.summarize_scores().set_index("Method")
    assert list(summary.Outcome[-3:]) == ["2 completed, 1 collapsed", "2 completed, 1 not run", "not run"]
    assert summary["PSNR (dB)"]["cidnet"] == pytest.approx(psnr_by_method["cidnet"].mean(), abs=PSNR_TOLERANCE_DB)


def test_group_by_reference_run_lists_reference_first_and_includes_all_scored_runs(study_directory):
    scored_runs = ["hvi-fournet", "fournet-no-l1", "fournet-no-edge", "cidnet", "gainnet"]
    edit_params(study_directory, lambda params: params.update(selected=[*scored_runs, "retinexformer"]))
    workspace = Study.open()
    for run in scored_runs:
        write_result(workspace, run, create_test_rows(20), 0)
    # The reference run of gainnet has no scores.
    assert Results(workspace).group_by_reference_run() == [scored_runs[:3], ["cidnet", "hvi-fournet"], ["gainnet"]]


def test_caption_states_the_split_of_the_stored_scores(study_directory):
    write_result(Study.open(), "gamma", create_test_rows(10))
    edit_params(study_directory, lambda params: params.update(datasets={"quick": {"fold_count": 5}}))
    assert "folds" not in Results(Study.open()).caption


def test_real_results_replace_synthetic_ones_unless_a_profile_is_named(study_directory):
    for profile in "quick", "laptop":
        write_result(Study.open(profile), "gamma", create_test_rows(10))
    assert Results.open().study.settings.profile == "laptop"
    assert Results.open("quick").study.settings.profile == "quick"
