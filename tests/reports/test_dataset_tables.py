import re

import pandas as pd
import pytest
import torch
from helpers import create_test_image, edit_params, save_image, write_pairs, write_result
from report_helpers import create_test_rows
from skimage.metrics import peak_signal_noise_ratio

from lowlight.files import write_json
from lowlight.reports.datasets import load_results_by_dataset, summarize_cross_dataset, tabulate_datasets
from lowlight.reports.results import Results
from lowlight.reports.tables import format_table
from lowlight.study import scoring
from lowlight.study.workspace import Study

PSNR_TOLERANCE_DB = 1e-3  # scores.csv stores 6 significant digits


def evaluate_identity_cross_dataset(root, first_scene):
    """Score the identity on 8 pairs, of which the last 2 are the test set. Scenes 0 to 5 are its training data."""
    edit_params(root, lambda params: params.update(selected=["gainnet"], metrics=["psnr"]))
    write_pairs(root / "data/other/low", root / "data/other/high", 6, 10)
    write_pairs(root / "data/other/low", root / "data/other/high", 2, first_scene, ("z{}.png", "z{}.png"))
    workspace = Study.open()
    directory = write_result(workspace, "gainnet", create_test_rows(20), 0)
    scoring.evaluate_cross_dataset(
        Study.open(dataset="other"), torch.nn.Identity(), workspace.scan_dataset(), directory
    )
    return workspace


def evaluate_retrieval_cross_dataset(study):
    scoring.evaluate_cross_dataset_retrieval(
        Study.open(dataset="other"), study.scan_dataset(), study.cross_dataset_retrieval_directory
    )


@pytest.mark.parametrize(("first_scene", "scored_scenes"), [(26, [26, 27]), (5, [6]), (0, [])])
def test_cross_dataset_table_excludes_and_counts_training_pairs(study_directory, first_scene, scored_scenes):
    results = Results(evaluate_identity_cross_dataset(study_directory, first_scene))
    [row] = summarize_cross_dataset(results).to_dict("records")
    assert row["Dataset"] == "other"
    assert row["Method"] == "gainnet"
    assert row["Seeds"] == 1
    assert row["Pairs"] == len(scored_scenes)
    assert row["Excluded"] == 2 - len(scored_scenes)
    expected = pd.Series(
        [peak_signal_noise_ratio(create_test_image(seed), create_test_image(seed) // 6) for seed in scored_scenes]
    ).mean()
    psnr = row["PSNR (dB)"].value if scored_scenes else float("nan")
    assert pd.isna(row["PSNR (dB)"]) == (not scored_scenes)
    assert psnr == pytest.approx(expected, abs=PSNR_TOLERANCE_DB, nan_ok=True)
    assert row["The input's PSNR (dB)"] == pytest.approx(expected, abs=PSNR_TOLERANCE_DB, nan_ok=True)


def test_cross_dataset_table_marks_changed_settings_and_drops_replaced_weights(study_directory):
    evaluate_identity_cross_dataset(study_directory, 26)
    edit_params(study_directory, lambda params: params["datasets"].update(other={"test_share": 0.5}))
    workspace = Study.open()
    assert list(summarize_cross_dataset(Results(workspace)).Method) == ["gainnet (outdated)"]
    write_result(workspace, "gainnet", create_test_rows(20), 0, "diverged")
    assert summarize_cross_dataset(Results(workspace)).empty


@pytest.mark.parametrize("first_scene", [26, 5, 0])
def test_cross_dataset_retrieval_is_scored_on_the_pairs_of_the_runs(study_directory, first_scene):
    study = evaluate_identity_cross_dataset(study_directory, first_scene)
    evaluate_retrieval_cross_dataset(study)
    table = summarize_cross_dataset(Results(study))
    assert list(table.Method) == ["retrieval", "gainnet"]
    assert table.Pairs[0] == table.Pairs[1]
    assert table.Excluded[0] == table.Excluded[1]
    assert not any(cell.is_bold for cell in table["PSNR (dB)"].dropna())  # the only run has no competitor


def test_cross_dataset_retrieval_returns_the_target_of_the_nearest_training_input(study_directory):
    study = evaluate_identity_cross_dataset(study_directory, 26)
    training_dataset = study.scan_dataset()
    targets = []
    for index, pair in enumerate(training_dataset.get_split("train")[-2:]):
        input_image, training_target = training_dataset.load_pair(pair)
        # At twice the exposure, the input is still nearest to its original, and is not excluded as a copy.
        save_image(study_directory / f"data/other/low/z{26 + index}.png", 2 * input_image)
        targets.append((create_test_image(26 + index), training_target))
    evaluate_retrieval_cross_dataset(study)
    scores = pd.read_csv(study.cross_dataset_retrieval_directory / "on-other/scores.csv")
    expected = [peak_signal_noise_ratio(*images) for images in targets]
    assert list(scores.psnr) == pytest.approx(expected, abs=PSNR_TOLERANCE_DB)


def test_cross_dataset_retrieval_is_outdated_by_other_training_data(study_directory):
    study = evaluate_identity_cross_dataset(study_directory, 26)
    evaluate_retrieval_cross_dataset(study)
    for data_hash, expected in (study.scan_dataset().hash, "retrieval"), ("other", "retrieval (outdated)"):
        write_json(study.results_directory / "data.json", {"hash": data_hash, "settings": study.get_dataset_settings()})
        assert summarize_cross_dataset(Results(study)).Method[0] == expected


def test_datasets_table_averages_only_the_selected_seeds(study_directory):
    edit_params(study_directory, lambda params: params.update(seeds=[0, 1], selected=["cidnet"], metrics=["psnr"]))
    for seed, psnr in enumerate([20, 22, 90]):
        write_result(Study.open(), "cidnet", create_test_rows(psnr), seed)
    write_result(Study.open(), "retrieval", create_test_rows(30))
    write_result(Study.open(dataset="smid"), "cidnet", create_test_rows(25), 0)
    table = tabulate_datasets(load_results_by_dataset(Results(Study.open()), ["sid", "smid"]), "psnr")
    assert format_table(table.drop(columns="Scale")).to_dict("records") == [
        {"Method": "retrieval", "smid": "–", "quick": "30.00"},
        {"Method": "cidnet", "smid": "25.00", "quick": "21.00 ± 1.41"},
    ]
    assert re.fullmatch("smid: .*, 1 seed; quick: .*, 2 seeds", table.Scale["cidnet"])
