"""Measured and reported scores in one table, and the notebooks that write them."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, edit_params, write_result
from report_helpers import create_test_rows

from lowlight.config.recipe import Recipe
from lowlight.files import write_text
from lowlight.metrics import MSE_COMPONENTS, get_metric
from lowlight.pipeline.notebooks import execute_notebook
from lowlight.reports.ablations import list_comparisons, tabulate_comparisons, tabulate_corrected_differences
from lowlight.reports.cells import Cell
from lowlight.reports.paper_tables import tabulate_ablation, tabulate_competitors, tabulate_competitors_by_dataset
from lowlight.reports.reported import load_reported_scores
from lowlight.reports.results import Results
from lowlight.reports.scale import describe_recipe_scale, describe_study_scale
from lowlight.reports.score_tables import tabulate_scores
from lowlight.reports.tables import format_table
from lowlight.study.workspace import Study

REPORTED_CSV = """source,dataset,run,psnr,ssim,lpips,dists,method,alias
A Table 1,quick,,30,0.5,0.2,,Rival,
A Table 1,quick,cidnet,29,0.6,0.1,,CIDNet,
B Table 1,quick,,10,0.9,,,Rival,
B Tables 1 and 2,quick,retinexformer,12,0.9545,,,Baseline,
B Table 3,quick,retinexformer-mixed-prs,12.5,0.9556,,,Mixed,retinexformer-paper-weight
B Table 3,quick,retinexformer-prs,11,0.9,,,PRS,
B Table 1,smid,,40,0.7,,,Rival,
"""
PSNR_BY_RUN = {"retinexformer": [20, 22], "retinexformer-paper-weight": [18, 19], "gainnet": [21.004, 21.004]}


def list_bold_texts(column):
    return [cell.text for cell in column if isinstance(cell, Cell) and cell.is_bold]


def save_report(study, notebook_name):
    """Execute a notebook with the committed design and reported scores, and save its files in `saved/`."""
    shutil.copytree(ROOT / "notebooks", study.root / "notebooks")
    for filename in "reported.csv", "claims.yaml":
        shutil.copy(ROOT / "results" / filename, study.root / "results")
    execute_notebook(study, notebook_name, study.outputs_directory, **study.selection, save_to="saved")


@pytest.fixture
def results(study_directory):
    edit_params(study_directory, lambda params: params.update(seeds=[0, 1], selected=[*PSNR_BY_RUN, "cidnet"]))
    write_text(study_directory / "results/reported.csv", REPORTED_CSV)
    study = Study.open()
    write_result(study, "retrieval", create_test_rows(35))
    for run, values in PSNR_BY_RUN.items():
        for seed, psnr in enumerate(values):
            write_result(study, run, create_test_rows(psnr), seed)
    return Results(study)


def test_scores_have_deviation_over_seeds_and_ties_are_bold_without_retrieval(results):
    table = tabulate_scores(results)
    assert list_bold_texts(table["PSNR (dB)"]) == ["21.00 ± 1.41", "21.00 ± 0.00"]
    assert list(format_table(table)["PSNR (dB)"][["retrieval", "cidnet"]]) == ["35.00", "–"]
    assert table.Scale["retinexformer"].endswith("width 16, 2 seeds")
    assert table.Scale["cidnet"] == ""


def test_study_scale_names_the_runs_that_differ(results):
    common_scale, exception = describe_study_scale(results, results.methods).split("; ")
    assert common_scale.endswith("width 16, 2 seeds")
    assert exception.startswith("gainnet: ")
    assert "full width" in exception


def test_competitors_are_labelled_and_ranked_within_their_source(results):
    table = tabulate_competitors(results, load_reported_scores(results.study))
    assert [source.partition(":")[0] for source in table.Source] == ["reported"] * 6 + ["measured"] * 4
    assert list_bold_texts(table["PSNR (dB)"]) == ["30.00", "12.50", "21.00 ± 1.41", "21.00 ± 0.00"]
    assert list_bold_texts(table.LPIPS) == ["0.100"]
    assert list_bold_texts(table.SSIM) == ["0.600", "0.9556"]


def test_competitors_by_dataset_keep_each_papers_value_of_a_method(results):
    table = tabulate_competitors_by_dataset({"quick": results}, load_reported_scores(results.study), "psnr")
    texts = format_table(table).set_index(["Source", "Method"])[["quick", "smid"]]
    assert list(texts.loc["reported: A", "Rival"]) == ["30.00", "–"]
    assert list(texts.loc["reported: B", "Rival"]) == ["10.00", "40.00"]
    assert list(texts.loc["measured", "retrieval"]) == ["35.00", "–"]


def test_ablation_matches_alias_and_is_empty_without_two_scored_variants(results):
    reported_scores = load_reported_scores(results.study)
    table = format_table(tabulate_ablation(results, reported_scores, "retinexformer", "quick"))
    assert table[["Method", "PSNR (dB)", "Reported: PSNR (dB)"]].to_numpy().tolist() == [
        ["retinexformer", "21.00 ± 1.41", "12.00"],
        ["retinexformer-paper-weight", "18.50 ± 0.71", "12.50"],
        ["retinexformer-prs", "–", "11.00"],
    ]
    assert tabulate_ablation(results, reported_scores, "cidnet", "quick").empty


def test_comparisons_have_reported_difference_and_wider_corrected_bounds(results):
    comparisons = list_comparisons(results)
    reported_differences = tabulate_comparisons(results, comparisons)["Reported Δ PSNR (dB)"]
    assert list(reported_differences) == pytest.approx([0.5, np.nan], nan_ok=True)
    row = tabulate_corrected_differences(results, comparisons, "test").iloc[0]
    # The seeds' differences are −2 and −3, with a standard error of 0.5. At 1 degree of freedom, t is Cauchy.
    assert row["95% high"] == pytest.approx(-2.5 + 0.5 * np.tan(np.pi * 0.475))
    assert row["Corrected high"] == pytest.approx(-2.5 + 0.5 * np.tan(np.pi * 0.4875))


def test_released_file_without_method_and_alias_opens(results):
    path = results.study.root / "results/reported.csv"
    pd.read_csv(path).dropna(subset="run").drop(columns=["method", "alias"]).to_csv(path, index=False)
    table = tabulate_competitors(results, load_reported_scores(results.study))
    assert list(table.Method[:2]) == ["cidnet", "retinexformer"]


@pytest.mark.parametrize("notebook_name", ["08_evaluate", "09_ablations"])
def test_notebook_saves_no_empty_table_for_one_run_without_its_partner(study_directory, notebook_name):
    study = Study.open()
    for method, seed, psnr in ("unchanged", None, 8), ("gamma", None, 12), ("gainnet", 0, 20):
        errors = dict.fromkeys(MSE_COMPONENTS, 0.1)
        write_result(study, method, [row | errors for row in create_test_rows(psnr)], seed)
    save_report(study, notebook_name)
    row_counts = {path.stem: len(pd.read_csv(path)) for path in study_directory.glob("saved/*.csv")}
    assert min(row_counts.values()) > 0, row_counts
    assert "shipped" not in row_counts


@pytest.mark.parametrize(
    ("notebook_name", "table_name"), [("08_evaluate", "validation"), ("09_ablations", "sweep-rates-validation")]
)
def test_notebook_reports_folds_a_sweep_and_a_custom_metric(study_directory, notebook_name, table_name):
    shutil.copytree(ROOT / "my_models", study_directory / "my_models")
    metric_name = "my_models.metrics:compute_mae"
    sweeps = {"rates": {"extends": "gainnet", "setting": "lr", "values": [0.001, 0.002]}}
    changes = {"seeds": [0, 1], "selected": ["gainnet", "rates"], "metrics": [metric_name, "psnr"], "sweeps": sweeps}
    edit_params(study_directory, lambda params: params.update(changes, datasets={"quick": {"fold_count": 2}}))
    study = Study.open()
    rng = np.random.default_rng(0)
    for method, seed in ("unchanged", None), ("gamma", None), *product(study.settings.selected, [0, 1]):
        keys = [{"image": f"test/{index}", "split": "test"} for index in range(3)]
        keys += [
            {"image": f"{index}", "split": "validation", "fold": index % 2}
            for index in range(6)
            if seed in (None, index % 2)
        ]
        columns = metric_name, "psnr", *MSE_COMPONENTS
        rows = [key | {"scene": key["image"]} | {column: rng.random() for column in columns} for key in keys]
        write_result(study, method, rows, seed)
    save_report(study, notebook_name)
    table_text = (study_directory / "saved" / f"{table_name}.md").read_text()
    assert get_metric(metric_name).label in table_text
    assert "width, 2 seeds" in table_text


def test_scale_says_that_a_run_started_from_trained_weights():
    assert describe_recipe_scale(Recipe(steps=500)) == "500 steps of 8×128×128, full width"
    assert describe_recipe_scale(Recipe(steps=500, init_checkpoint="a")).startswith("fine-tuned from trained weights")
