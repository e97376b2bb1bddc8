"""Verdicts, their tables and their plot, from stored synthetic scores."""

import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import yaml
from helpers import edit_params, write_result

from lowlight.files import write_text
from lowlight.reports.claim_tables import tabulate_exploratory_estimates, tabulate_verdicts
from lowlight.reports.claims import ClaimEvaluator
from lowlight.reports.forest_plot import plot_claims
from lowlight.study.workspace import Study

RELEASED_DESIGN = Path(__file__).with_name("released_claims.yaml")
METRIC_NAMES = ["psnr", "psnr_gt_mean", "ssim"]
CIDNET_ARMS = {"hvi-fournet": 1, "cidnet": -1}


def write_design(directory, claims, **values):
    defaults = {"dataset": "lol-v2-real", "metric": "psnr_gt_mean", "arms": CIDNET_ARMS, "margin": 0.3}
    values |= {
        "format": 2,
        "profiles": {"lol-v2-real": ["paper", "claims-real"]},
        "claims": [{"claim": text} | defaults | changes for text, changes in claims.items()],
    }
    write_text(directory / "results/claims.yaml", yaml.safe_dump(values))


def write_scores(profile, offsets_by_run, dataset="lol-v2-real", seeds=range(5), outcome="completed"):
    """Store scores on 8 test scenes and 3 validation scenes. An offset is one number, or one for each metric."""
    study = Study.open(profile, dataset)
    rng = np.random.default_rng(0)
    for run, offsets in offsets_by_run.items():
        for seed in seeds:
            keys = [{"image": f"test/{index}", "split": "test"} for index in range(8)]
            fold = {"fold": seed % 5} if study.settings.dataset_config.fold_count else {}
            keys += [{"image": f"{index}/{fold.get('fold')}", "split": "validation", **fold} for index in range(3)]
            values = 20 + np.asarray(offsets) + rng.normal(0, 0.02, (len(keys), len(METRIC_NAMES)))
            rows = [
                key | {"scene": key["image"]} | dict(zip(METRIC_NAMES, row, strict=True))
                for key, row in zip(keys, values, strict=True)
            ]
            write_result(study, run, rows, seed, outcome)


def evaluate_design(profile=None):
    evaluator = ClaimEvaluator(Study.open(profile))
    claim_results = evaluator.evaluate_claims()
    return evaluator.design, claim_results, tabulate_verdicts(evaluator.study, evaluator.design, claim_results)


def test_each_verdict_reaches_the_table_and_the_plot(study_directory):
    def create_arms(run):
        return {"arms": {"hvi-fournet": 1, run: -1}}

    claims = {
        "supported": {"reported": 0.5},
        "smaller than reported": {"reported": 2},
        "contradicted": create_arms("fournet-no-edge"),
        "no practical effect": create_arms("fournet-no-ssim"),
        "not resolved: needs over 200 runs an arm, or more scenes": create_arms("fournet-no-ssim") | {"margin": 0},
        "not run": create_arms("fournet-no-spablock"),
    }
    untested = [{"claim": "none: no data", "status": "no data"}]
    write_design(study_directory, claims, untested=untested, pools=[["hvi-fournet", "cidnet", "fournet-no-edge"]])
    offsets = {"hvi-fournet": 0, "cidnet": [-0.7, -1, 0.5], "fournet-no-edge": 1, "fournet-no-ssim": 0}
    write_scores("claims-real", offsets)

    design, claim_results, table = evaluate_design()
    assert list(table.iloc[:, 1]) == list(table.Claim)
    assert table["Ours (99.17% interval)"][0].value == pytest.approx(1, abs=0.03)
    assert table["Plain PSNR (dB)"][0].value == pytest.approx(0.7, abs=0.03)
    assert table["Worse in"][0].startswith("SSIM −0.")
    assert table["Worse in"][3] == ""
    assert table.Basis[0].startswith("claims-real: ")
    assert table.Basis[0].endswith("5 of 5 seeds, 23 scenes")  # 8 test scenes, and 3 in each fold

    plot_claims(design, claim_results)
    [axes] = plt.gcf().axes
    plt.close()
    interval_line, reported_line = axes.lines[:2]
    assert list(interval_line.get_xdata()) == pytest.approx([1, 1, 1], abs=0.05)
    assert list(reported_line.get_xdata()) == [0.5]


@pytest.mark.parametrize(("retrieval_folds", "expected"), [(range(5), 26), (range(4), None)])
def test_retrieval_is_averaged_over_the_images_of_the_positive_arm(study_directory, retrieval_folds, expected):
    write_design(study_directory, {"Beats CIDNet": {}})
    write_scores("claims-real", {"hvi-fournet": 1, "cidnet": 0})
    rows = [{"image": f"test/{index}", "split": "test", "psnr_gt_mean": 41} for index in range(8)]
    rows += [
        {"image": f"{index}/{fold}", "split": "validation", "fold": fold, "psnr_gt_mean": 18}
        for fold in retrieval_folds
        for index in range(3)
    ]
    write_result(Study.open("claims-real"), "retrieval", [row | {"scene": row["image"]} for row in rows])
    row = evaluate_design()[2].iloc[0]
    assert row["Positive arm's score"].value == pytest.approx(21, abs=0.03)
    assert getattr(row["Retrieval's score"], "value", None) == expected  # (8 × 41 + 15 × 18) / 23


def test_interaction_is_one_contrast(study_directory):
    arms = {"retinexformer-mixed-prs": 1, "retinexformer-mixed": -1, "retinexformer-prs": -1, "retinexformer": 1}
    changes = {"arms": arms, "dataset": "lol-v2-synthetic", "profiles": ["claims-synthetic"]}
    write_design(study_directory, {"Together": changes})
    write_scores("claims-synthetic", dict(zip(arms, [3, 1, 2, 0], strict=True)), "lol-v2-synthetic")
    assert evaluate_design()[2].Verdict[0] == "no practical effect"  # the gains are additive


def test_first_complete_profile_decides(study_directory):
    write_design(study_directory, {"Beats CIDNet": {}})
    write_scores("paper", {"hvi-fournet": 0, "cidnet": 1}, seeds=range(4))
    edit_params(study_directory, lambda params: params.update(profile="paper", dataset="lol-v2-real", seeds=[0, 1]))
    table = evaluate_design()[2]
    assert table.Verdict[0] == "not run"
    assert "4 of 5 seeds" in table.Basis[0]

    write_scores("claims-real", {"hvi-fournet": 1, "cidnet": 0})
    assert evaluate_design()[2].Verdict[0] == "supported"

    edit_params(study_directory, lambda params: params.update(seeds=[0, 1, 2, 3, 4]))
    write_scores("paper", {"hvi-fournet": 0, "cidnet": 1}, seeds=[4])
    assert evaluate_design()[2].Verdict[0] == "contradicted"


def test_scores_of_another_recipe_give_no_verdict(study_directory):
    write_design(study_directory, {"Beats CIDNet": {}})
    write_scores("claims-real", {"hvi-fournet": 1, "cidnet": 0})
    edit_params(study_directory, lambda params: params["runs"]["cidnet"].update(steps=7))
    table = evaluate_design()[2]
    assert table.Verdict[0] == "not run"
    assert table.Basis[0].endswith("(outdated)")


def test_exploratory_scores_give_estimates_on_the_test_set_and_no_verdict(study_directory):
    exploratory = {"profile": "laptop", "dataset": "lol-v1", "caveat": "leaked"}
    write_design(study_directory, {"Beats CIDNet": {}}, exploratory=exploratory)
    write_scores("laptop", {"hvi-fournet": 5, "cidnet": 0}, "lol-v1", range(3))
    design, claim_results, table = evaluate_design("laptop")
    assert table.Verdict[0] == "not run"
    estimate = table["Exploratory, no verdict (lol-v1, leaked, 95% interval)"][0].value
    assert estimate == pytest.approx(5, abs=0.03)
    assert tabulate_exploratory_estimates(design, claim_results).Basis[0].endswith("3 of 3 seeds, 8 scenes")
    assert design.is_shared_by(Study.open("laptop"))
    assert not design.is_shared_by(Study.open("quick"))


@pytest.mark.parametrize(("outcome", "expected"), [("collapsed", "supported"), ("completed", "not resolved: needs")])
def test_collapse_rate_counts_failed_trainings(study_directory, outcome, expected):
    edit_params(study_directory, lambda params: params["profiles"]["claims-collapse"].update(seeds=list(range(8))))
    changes = {
        "arms": {"fournet-no-l1": -1, "hvi-fournet": 1},
        "metric": "collapse_rate",
        "profiles": ["claims-collapse"],
    }
    write_design(study_directory, {"L1 prevents collapse": changes})
    write_scores("claims-collapse", {"hvi-fournet": 0}, seeds=range(8))
    write_scores("claims-collapse", {"fournet-no-l1": 0}, seeds=range(8), outcome=outcome)
    assert evaluate_design()[2].Verdict[0].startswith(expected)


def test_runs_and_profiles_that_the_settings_lack_are_not_run(study_directory):
    claims = {"Profile": {"profiles": ["removed"]}, "Run": {"arms": {"hvi-fournet": 1, "removed": -1}}}
    write_design(study_directory, claims)
    write_scores("claims-real", {"hvi-fournet": 0})
    shutil.copytree(study_directory / "results/claims-real", study_directory / "results/removed")
    assert list(evaluate_design()[2].Verdict) == ["not run", "not run"]


def test_released_design_is_decided_by_the_selected_study(study_directory):
    write_scores("laptop", {"hvi-fournet": 0, "cidnet": -1, "fournet-no-edge": 1}, "lol-v1", range(3))
    shutil.copy(RELEASED_DESIGN, study_directory / "results/claims.yaml")
    design, _, table = evaluate_design("laptop")
    verdicts = table.set_index("Claim").Verdict
    assert verdicts["HVI-FourNet beats CIDNet"] == "supported"
    assert verdicts["The edge term helps"] == "contradicted"
    assert verdicts["Training collapses without L1"] == "not run"
    assert verdicts["Of H, V and I, I responds most to an amplitude swap"] == "none: demonstration"
    released_claims = {entry["claim"] for entry in yaml.safe_load(RELEASED_DESIGN.read_bytes())["claims"]}
    assert {text.partition(":")[0] for text in verdicts.index} == released_claims
    assert not design.is_shared_by(Study.open("laptop"))
