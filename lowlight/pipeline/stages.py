"""The stages that train and score. A run's stored result is kept if its record is current, whatever dvc.lock says."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lowlight import runtime
from lowlight.errors import InputError
from lowlight.files import read_json, replace_directory, write_json
from lowlight.models.base import EnhancementModel
from lowlight.pipeline.notebooks import execute_notebook
from lowlight.pipeline.plan import apply_dataset_plan, parse_planned_recipe, read_plan
from lowlight.study import runs, scoring
from lowlight.study.external import has_external_changed, prefix_external_errors
from lowlight.study.provenance import CurrentSource, Record, list_scoring_keys
from lowlight.study.records import CHECKPOINT_FILENAME, read_score_columns, read_scoring_record, read_training_record
from lowlight.study.workspace import Study


def run_train_stage(study: Study, run: str, seed: int) -> None:
    run_plan = read_plan(study, f"runs/{run}")
    outputs_directory, results_directory = (
        study.get_run_outputs_directory(run, seed),
        study.get_run_results_directory(run, seed),
    )
    source, data_hash = CurrentSource(study.root), read_json(study.results_directory / "data.json")["hash"]

    def is_current() -> bool:
        record = read_training_record(results_directory)
        return (
            record is not None
            and has_current_training(source, record, run_plan, seed, data_hash)
            and runs.has_checkpoint(outputs_directory, results_directory)
            and all(path.exists() for path in (results_directory / "curve.csv", outputs_directory / "07_train.ipynb"))
        )

    if is_current():
        print(f"Kept the current checkpoint of {run}, seed {seed}.")
        return
    execute_notebook(
        study,
        "07_train",
        outputs_directory,
        **study.selection,
        run=run,
        seed=seed,
        changes=asdict(parse_planned_recipe(run_plan, seed)),
        publish=True,
    )
    if not is_current():
        raise InputError(f"The code or the data of {run} changed after the plan was written. Run the pipeline again.")


def run_score_stage(study: Study, run: str, seed: int) -> None:
    scoring_plan = read_plan(study, "scoring")
    outputs_directory, results_directory = (
        study.get_run_outputs_directory(run, seed),
        study.get_run_results_directory(run, seed),
    )
    needs_pictures = (
        runs.has_checkpoint(outputs_directory, results_directory) and not (outputs_directory / "pictures").exists()
    )
    is_current = scoring.has_scores(results_directory) and has_current_scores(
        CurrentSource(study.root), results_directory, scoring_plan
    )
    if needs_pictures or not is_current:
        model = _load_trained_model(study, run, seed)
        with replace_directory(outputs_directory / "pictures") as sample_directory:
            scoring.evaluate_model(
                study,
                model,
                study.load_dataset_index(),
                scoring_plan["metrics"],
                results_directory,
                sample_directory,
                scoring_plan.get("metric_files"),
            )
    write_json(outputs_directory / "means.json", read_json(results_directory / "means.json"))


def run_baselines_stage(study: Study) -> None:
    scoring_plan = read_plan(study, "scoring")
    runtime.configure_allocator()
    scoring.evaluate_baselines(study, scoring_plan["metrics"], scoring_plan.get("metric_files"))


def run_external_stage(study: Study, name: str) -> None:
    scoring_plan = read_plan(study, "scoring")
    description = read_plan(study, f"external/{name}")["external"]
    with prefix_external_errors(name, description["location"]):
        if has_external_changed(study.root, description, description["location"]):
            raise InputError("Its files have changed since the plan was written. Run the pipeline again.")
    runtime.configure_allocator()
    scoring.evaluate_external(study, name, description, scoring_plan["metrics"], scoring_plan.get("metric_files"))


def run_elsewhere_stage(study: Study, run: str, seed: int, other_name: str) -> None:
    other_study, model = (
        apply_dataset_plan(study, other_name, f"elsewhere/{other_name}"),
        _load_trained_model(study, run, seed),
    )
    scoring.evaluate_cross_dataset(
        other_study, model, study.load_dataset_index(), study.get_run_results_directory(run, seed)
    )


def run_retrieval_elsewhere_stage(study: Study, other_name: str) -> None:
    other_study = apply_dataset_plan(study, other_name, f"elsewhere/{other_name}")
    scoring.evaluate_cross_dataset_retrieval(
        other_study, study.load_dataset_index(), study.cross_dataset_retrieval_directory
    )


def has_current_training(
    source: CurrentSource, record: Record, run_plan: dict[str, Any], seed: int, data_hash: str | None
) -> bool:
    recipe = parse_planned_recipe(run_plan, seed)
    has_same_files = record.get("model_files", {}) == run_plan["model_files"]
    return has_same_files and not source.list_changes(record, recipe, data_hash)


def has_current_scores(source: CurrentSource, directory: Path, scoring_plan: dict[str, Any]) -> bool:
    """Return whether the scores in `directory` come from the current code, and include every planned metric."""
    record = read_scoring_record(directory)
    return (
        record is not None
        and source.matches(record["source"], *list_scoring_keys(record))
        and set(scoring_plan["metrics"]) <= set(read_score_columns(directory))
        and scoring_plan.get("metric_files", {}).items() <= record.get("metric_files", {}).items()
        and (directory / "means.json").exists()
    )


def _load_trained_model(study: Study, run: str, seed: int) -> EnhancementModel:
    outputs_directory = study.get_run_outputs_directory(run, seed)
    if not runs.has_checkpoint(outputs_directory, study.get_run_results_directory(run, seed)):
        raise InputError(
            f"Scoring {run}, seed {seed}, needs its checkpoint, which is not in {outputs_directory}. "
            "Its stored scores are unchanged. Fetch it with `dvc pull`, or train it again with `dvc repro`."
        )
    runtime.configure_allocator()
    return study.load_model(outputs_directory / CHECKPOINT_FILENAME).to(runtime.get_default_device())
