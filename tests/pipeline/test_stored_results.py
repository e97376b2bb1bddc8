"""Never lost: a finished result survives every failure of its replacement."""

import errno
import shutil
from dataclasses import replace

import pytest
import torch
from helpers import edit_params, read_tree

from lowlight.errors import InputError
from lowlight.files import read_json, replace_directory, write_file_atomically
from lowlight.pipeline import lock, plan, stages
from lowlight.reports.results import Results
from lowlight.study import runs
from lowlight.study.workspace import Study


def train_gainnet(study, callback=None, **changes):
    recipe = replace(study.settings.resolve_recipe("gainnet"), **changes)
    directories = study.get_run_outputs_directory("gainnet", 0), study.get_run_results_directory("gainnet", 0)
    runs.train_run(study, recipe, study.load_dataset_index(), *directories, torch.device("cpu"), callback=callback)


def score_with_metrics(root, metric_names):
    edit_params(root, lambda params: params.update(metrics=metric_names, selected=["gainnet"]))
    plan.write_plan(opened := Study.open())
    stages.run_score_stage(opened, "gainnet", 0)
    return opened


@pytest.fixture
def scored_study(study_directory):
    opened = Study.open()
    opened.scan_dataset().save_index(opened.results_directory / "pairs.json")
    train_gainnet(opened)
    return score_with_metrics(study_directory, ["psnr", "ssim"])


def test_fewer_metrics_keep_the_scores_without_a_checkpoint(scored_study):
    shutil.rmtree(scored_study.outputs_directory)
    expected = read_tree(scored_study.results_directory / "runs")
    assert Results(score_with_metrics(scored_study.root, ["ssim"])).metrics == ["ssim"]
    assert read_tree(scored_study.results_directory / "runs") == expected


def test_new_metric_without_a_checkpoint_is_an_error_that_keeps_the_scores(scored_study):
    shutil.rmtree(scored_study.outputs_directory)
    expected = read_tree(scored_study.results_directory / "runs")
    with pytest.raises(InputError, match="dvc pull"):
        score_with_metrics(scored_study.root, ["psnr_gt_mean"])
    assert read_tree(scored_study.results_directory / "runs") == expected


def test_new_metric_is_scored_from_the_checkpoint(scored_study):
    assert Results(score_with_metrics(scored_study.root, ["psnr_gt_mean"])).metrics == ["psnr_gt_mean"]


def test_interrupted_training_keeps_the_previous_run(scored_study):
    def interrupt(progress, model):
        raise KeyboardInterrupt

    expected = read_tree(scored_study.results_directory) | read_tree(scored_study.outputs_directory)
    with pytest.raises(KeyboardInterrupt):
        train_gainnet(scored_study, interrupt, lr=0.01)
    assert read_tree(scored_study.results_directory) | read_tree(scored_study.outputs_directory) == expected


@pytest.mark.parametrize("is_release_format", [False, True])
def test_scores_keep_their_own_training_record_until_rescored(scored_study, is_release_format):
    if is_release_format:
        (scored_study.get_run_results_directory("gainnet", 0) / "scoring.json").unlink()
    train_gainnet(scored_study, lr=0.01)
    assert Results(scored_study).get_recipe("gainnet").lr == 0.002
    stages.run_score_stage(scored_study, "gainnet", 0)
    assert Results(scored_study).get_recipe("gainnet").lr == 0.01


def test_record_names_the_library_versions(scored_study):
    record = read_json(scored_study.get_run_results_directory("gainnet", 0) / "training.json")
    assert record["environment"]["torch"] == torch.__version__


@pytest.mark.parametrize("kept_bytes", [0, 1000])
def test_truncated_resume_file_restarts_the_run(scored_study, kept_bytes):
    opened, directory = scored_study, scored_study.root / "run"
    arguments = (
        opened,
        opened.settings.resolve_recipe("gainnet"),
        opened.load_dataset_index(),
        directory,
        directory,
        torch.device("cpu"),
    )
    runs.train_run(*arguments, max_minutes=0)
    [resume_path] = (opened.cache_directory / "resume").iterdir()
    resume_path.write_bytes(resume_path.read_bytes()[:kept_bytes])
    assert runs.train_run(*arguments).state.outcome == "completed"


def test_directory_is_replaced_whole_and_only_on_success(tmp_path):
    (directory := tmp_path / "tables").mkdir()
    (directory / "old.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_directory(directory) as staging_directory:
        (staging_directory / "new.csv").write_text("half")
        raise KeyboardInterrupt
    assert read_tree(tmp_path) == {directory / "old.csv": b"old"}
    with replace_directory(directory) as staging_directory:
        (staging_directory / "new.csv").write_text("new")
    assert read_tree(tmp_path) == {directory / "new.csv": b"new"}


def test_failed_write_names_its_path(tmp_path):
    with pytest.raises(OSError, match=r"No space left.*scores\.csv"), write_file_atomically(tmp_path / "scores.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")


def create_entry(*paths):
    return {"cmd": "true", "outs": [{"path": path} for path in paths]}


def test_entries_of_ignored_results_stay_out_of_the_lock_between_calls(tmp_path):
    path, quick_entry = tmp_path / "dvc.lock", create_entry("results/quick/quick")
    (tmp_path / "results/quick/quick").mkdir(parents=True)
    lock.write_lock(path, tracked := {"train@trial": create_entry("results/trial/lol-v1/training.json")})
    expected = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), lock.prepare_lock(tmp_path, "quick/quick"):
        lock.write_lock(path, tracked | {"plan@quick": quick_entry})
        raise KeyboardInterrupt
    assert path.read_bytes() == expected
    with lock.prepare_lock(tmp_path, "quick/quick"):
        assert lock.read_lock(path) == tracked | {"plan@quick": quick_entry}
    assert path.read_bytes() == expected


def test_deleted_results_lose_their_entry_but_absent_checkpoints_do_not(tmp_path):
    (tmp_path / "results/trial/lol-v1/kept").mkdir(parents=True)
    entries = {
        "train@a": create_entry("results/trial/lol-v1/kept", "outputs/trial/lol-v1/model.safetensors"),
        "score@a": create_entry("results/trial/lol-v1/scores.csv"),
        "site@a": create_entry("outputs/trial/lol-v1/site"),
    }
    lock.write_lock(tmp_path / "dvc.lock", entries)
    with lock.prepare_lock(tmp_path, "trial/lol-v1"):
        assert list(lock.read_lock(tmp_path / "dvc.lock")) == ["train@a"]
