"""Folds, external methods and custom metrics, through the stages' functions and without DVC."""

import shutil
import sys
from dataclasses import replace
from unittest.mock import Mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT, create_test_image, edit_params, save_image
from skimage.metrics import peak_signal_noise_ratio

import lowlight
from lowlight.config.references import BASELINES
from lowlight.errors import InputError
from lowlight.files import read_json, write_json, write_text
from lowlight.models.checkpoints import save_model
from lowlight.pipeline import comparison, plan, refresh, stages
from lowlight.reports.interval_plot import plot_intervals
from lowlight.reports.results import Results
from lowlight.reports.tables import format_table
from lowlight.study import runs
from lowlight.study.provenance import BASELINES_KEY, CurrentSource, list_scoring_keys
from lowlight.study.workspace import Study

CPU = torch.device("cpu")
PSNR_TOLERANCE_DB = 1e-3  # scores.csv stores 6 significant digits
METRIC_NAME = "study_metric:compute_error"
METRIC_SOURCE = r"""
from pathlib import Path

def compute_error(output, target):
    return float(Path("scale.txt").read_text()) * (output - target).abs().mean()

compute_error.label = r"Error $\nonsense$"
compute_error.higher_is_better = False
compute_error.decimals = 5
"""


def prepare_study(root, **changes):
    """Apply `changes` to params.yaml, and do the work of the stages `plan` and `data`."""
    edit_params(root, lambda params: params.update({"selected": ["gainnet"], "metrics": ["psnr"]} | changes))
    study = Study.open()
    plan.validate_settings(study)
    plan.write_plan(study)
    dataset = plan.apply_dataset_plan(study, "quick", "data").scan_dataset()
    dataset.save_index(study.results_directory / "pairs.json")
    write_json(study.results_directory / "data.json", {"hash": dataset.hash, "settings": study.get_dataset_settings()})
    return study


def train_and_score(study, seed):
    directories = study.get_run_outputs_directory("gainnet", seed), study.get_run_results_directory("gainnet", seed)
    runs.train_run(study, study.settings.resolve_recipe("gainnet", seed), study.load_dataset_index(), *directories, CPU)
    stages.run_score_stage(study, "gainnet", seed)


def execute_cells(notebook_name, stop_text=None, **parameters):
    """Execute a notebook's code in this process, up to the cell that contains `stop_text`. Return its variables."""
    variables = {}
    parameters["display"] = Mock()  # without a kernel, it returns no handle to update
    with plt.rc_context():
        for cell in read_json(ROOT / "notebooks" / f"{notebook_name}.ipynb")["cells"]:
            source = "".join(cell["source"])
            if stop_text and stop_text in source:
                break
            if cell["cell_type"] == "code":
                exec(source, variables)
                variables |= parameters
                plt.close("all")
    return variables


def test_each_seed_trains_without_its_fold_and_shares_it_with_the_baselines(study_directory, monkeypatch):
    study = prepare_study(study_directory, seeds=[0, 4], datasets={"quick": {"fold_count": 3}})
    train_model, trained_names = runs.train_model, {}

    def record_training_pairs(recipe, dataset, *arguments):
        trained_names[recipe.seed] = {pair.name for pair in dataset.get_split("train")}
        return train_model(recipe, dataset, *arguments)

    monkeypatch.setattr(runs, "train_model", record_training_pairs)
    stages.run_baselines_stage(study)
    for seed in 0, 4:
        train_and_score(study, seed)
    results = Results(study)
    assert results.changes == {}
    assert [record["fold"] for record in results.records.values()] == [0, 1]
    images = results.scores.query("split == 'validation'").groupby(["seed", "method"]).image.agg(set)
    for seed in 0, 4:
        expected = {f"validation/{name}" for name in set("012345") - trained_names[seed]}
        assert len(expected) == 2
        assert images[seed].to_dict() == dict.fromkeys([*BASELINES, "gainnet"], expected)
    assert not images[0, "gainnet"] & images[4, "gainnet"]
    for split in results.splits:
        differences = results.tabulate_differences([("gainnet", name) for name in BASELINES], split)
        assert (differences["95% low"] < differences["95% high"]).sum() == len(BASELINES)

    edit_params(study_directory, lambda params: params["datasets"].update(quick={"fold_count": 2}))
    assert Results(Study.open()).changes["gainnet"] == ["datasets.quick"]
    assert Results(prepare_study(study_directory)).changes == {name: ["data"] for name in (*BASELINES, "gainnet")}


def test_standalone_run_resumes_on_its_own_fold_and_hashes_its_sources_once(study_directory, monkeypatch):
    study = prepare_study(study_directory, datasets={"quick": {"fold_count": 3}})
    hash_model_files, calls = runs.hash_model_files, []
    monkeypatch.setattr(runs, "hash_model_files", lambda *arguments: calls.append(1) or hash_model_files(*arguments))
    runs.train_standalone(study, "gainnet", 2, None, CPU, 0)
    assert len(calls) == 1
    runs.train_standalone(study, "gainnet", 2, None, CPU, np.inf)
    [directory] = (study_directory / "outputs/by-hand").iterdir()
    assert set(pd.read_csv(directory / "scores.csv").fold.dropna()) == {2}

    variables = execute_cells("07_train", seed=2, changes={})
    assert variables["preview_pair"].fold == 2
    assert variables["run_directory"] == directory


def test_notebooks_run_without_a_validation_split(study_directory):
    shutil.copytree(
        ROOT / "results", study_directory / "results", ignore=shutil.ignore_patterns("laptop", "trial", "quick")
    )
    study = prepare_study(study_directory, datasets={"quick": {"validation_share": 0}})
    stages.run_baselines_stage(study)
    execute_cells("06_data_audit")
    execute_cells("07_train", publish=True, changes={})
    stages.run_score_stage(study, "gainnet", 0)
    assert execute_cells("08_evaluate")["results"].splits == ["test"]
    execute_cells("10_figures", stop_text="## The pictures")


def test_external_checkpoint_is_scored_on_every_fold_and_outdated_by_new_weights(study_directory):
    model, path = lowlight.load_model("gainnet-lol-v1"), study_directory / "theirs.safetensors"
    save_model(model, path, {})
    external = {"by-path": path.name, "by-name": "gainnet-lol-v1"}
    study = prepare_study(study_directory, seeds=[0, 1], external=external, datasets={"quick": {"fold_count": 2}})
    for name in external:
        stages.run_external_stage(study, name)
    targets = [create_test_image(number) for number in range(8)]
    expected = [peak_signal_noise_ratio(target, lowlight.enhance(target // 6, model)) for target in targets]
    results = Results(study)
    for name in external:
        scores = results.scores[results.scores.method == name]
        assert list(scores.sort_values("image", key=lambda images: images.str[-1]).psnr) == pytest.approx(
            expected, abs=PSNR_TOLERANCE_DB
        )
    assert results.changes == {}
    # The probe of `make refresh-lock` does not run this model, so agreeing baselines must not vouch for it.
    assert BASELINES_KEY not in list_scoring_keys(read_json(study.get_reference_directory("by-path") / "scoring.json"))

    save_model(lowlight.load_model("gainnet-photo"), path, {})
    assert Results(study).changes == {"by-path": ["external.by-path"]}
    with pytest.raises(InputError, match=r"external\.by-path .* changed since the plan"):
        stages.run_external_stage(study, "by-path")
    path.unlink()  # as in a clone without the checkpoint
    assert Results(study).changes == {}


def test_official_checkpoint_is_an_external_row(study_directory):
    from spandrel.architectures.RetinexFormer import RetinexFormer

    network = RetinexFormer(n_feat=8, stage=1, num_blocks=[1, 1, 1])
    torch.save({"params": network.state_dict()}, study_directory / "official.pth")
    study = prepare_study(study_directory, external={"official": "official.pth"})
    stages.run_external_stage(study, "official")
    assert Results(study).splits == ["test", "validation"]


def test_external_outputs_are_scored_on_the_splits_that_they_cover(study_directory):
    for number in range(8):
        save_image(study_directory / "theirs" / f"{number}.png", create_test_image(number) // 2)
    study = prepare_study(study_directory, external={"theirs": "theirs"})
    stages.run_external_stage(study, "theirs")
    scores = Results(study).scores
    assert list(scores.split) == ["test", "test", "validation"]
    targets = [create_test_image(int(image[-1])) for image in scores.image]
    expected = [peak_signal_noise_ratio(target, target // 2) for target in targets]
    assert list(scores.psnr) == pytest.approx(expected, abs=PSNR_TOLERANCE_DB)

    planned = plan.plan_external(study, "theirs")
    save_image(study_directory / "theirs/7.png", create_test_image(7))
    assert plan.plan_external(study, "theirs") != planned
    assert Results(study).changes == {"theirs": ["external.theirs"]}


@pytest.mark.parametrize(
    "location", ["absent", "absent.pth", "text.pth", "text.safetensors", "empty", "own.safetensors"]
)
def test_unusable_external_is_refused_by_the_plan(study_directory, location):
    for name in "text.pth", "text.safetensors":
        write_text(study_directory / name, "not a checkpoint")
    (study_directory / "empty").mkdir()
    model = lowlight.build_model("gainnet")
    save_model(model, study_directory / "own.safetensors", {"model": {"name": "unlisted:Model", "options": {}}})
    with pytest.raises(InputError, match=rf"external\.theirs.*'{location}'"):
        prepare_study(study_directory, external={"theirs": location})
    assert not (study_directory / "results").exists()


@pytest.fixture
def metric_directory(study_directory):
    write_text(study_directory / "study_metric.py", METRIC_SOURCE)
    write_text(study_directory / "scale.txt", "1")
    write_text(study_directory / "my_models/unused.py", "WIDTH = 1\n")
    yield study_directory
    sys.modules.pop("study_metric", None)
    sys.path[:] = [path for path in sys.path if path != str(study_directory)]


def test_custom_metric_reaches_the_reports_and_is_rescored_after_a_change(metric_directory):
    study = prepare_study(metric_directory, metrics=[METRIC_NAME, "psnr"])
    scoring_plan = plan.read_plan(study, "scoring")
    assert list(scoring_plan["metric_files"][METRIC_NAME]) == ["scale.txt", "study_metric.py"]
    stages.run_baselines_stage(study)
    train_and_score(study, 0)
    results = Results(study)
    expected = np.mean([(create_test_image(number) - create_test_image(number) // 6) / 255 for number in (6, 7)])
    assert format_table(results.summarize_scores())[r"Error $\nonsense$"][0] == f"{expected:.5f}"
    plot_intervals(results.tabulate_differences([("gainnet", "gamma")]), {})
    plt.gcf().canvas.draw()
    assert plt.gcf().axes[0].get_xlabel().endswith("lower is better")
    execute_cells("10_figures", stop_text="## The pictures", save_to="figures")
    assert results.changes == {}

    write_text(metric_directory / "scale.txt", "2")
    assert Results(study).changes == {name: [f"metric {METRIC_NAME}"] for name in (*BASELINES, "gainnet")}
    assert Results(replace(study, settings=replace(study.settings, metrics=["psnr"]))).changes == {}
    with pytest.raises(InputError, match="changed since the plan"):
        stages.run_score_stage(study, "gainnet", 0)
    plan.write_plan(study)
    stages.run_score_stage(study, "gainnet", 0)
    rescored_results = Results(study)
    assert "gainnet" not in rescored_results.changes
    before, after = (item.scores.query("method == 'gainnet'")[METRIC_NAME] for item in (results, rescored_results))
    assert list(after) == pytest.approx(list(2 * before), rel=1e-5)


def test_metrics_with_one_label_are_refused(metric_directory):
    write_text(metric_directory / "study_metric.py", METRIC_SOURCE + "other = compute_error\n")
    with pytest.raises(InputError, match="have the same label"):
        prepare_study(metric_directory, metrics=[METRIC_NAME, "study_metric:other"])


def test_plan_and_record_without_new_settings_have_the_released_keys(study_directory):
    study = prepare_study(study_directory)
    stages.run_baselines_stage(study)
    assert list(plan.read_plan(study, "scoring")) == ["metrics", "source"]
    directory = study.get_reference_directory("retrieval")
    assert list(read_json(directory / "scoring.json")) == ["source", "data", "training", "environment"]
    assert "fold" not in pd.read_csv(directory / "scores.csv")


def test_refresh_compares_only_the_baselines_and_metrics_of_the_base(study_directory, tmp_path_factory):
    study = prepare_study(study_directory)
    stages.run_baselines_stage(study)
    write_json(study_directory / "decoded.json", {"images": [{"psnr": 1}]})
    base = shutil.copytree(study_directory, tmp_path_factory.mktemp("probe") / "base")
    shutil.rmtree(base / "results/quick/quick/references/retrieval")
    assert comparison.find_differences(base, study_directory, {})[BASELINES_KEY] == []
    assert comparison.find_differences(study_directory, base, {})[BASELINES_KEY] == ["scores"]

    study = replace(study, settings=replace(study.settings, metrics=["niqe", "mse_rest"]))
    assert refresh._list_probed_metrics([study], CurrentSource(study_directory, "edited")) == ["mse_rest"]


def test_dvc_tracks_every_baseline():
    outputs = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]["baselines"]["outs"]
    assert tuple(path.rpartition("/")[2] for [path] in outputs if "/references/" in path) == BASELINES
