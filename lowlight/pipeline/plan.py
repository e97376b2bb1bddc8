"""The plan: one small file for each stage, holding just what decides its result. A stage reads its settings from it."""

import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lowlight.config.profiles import resolve_profile
from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.files import hash_file, hash_json, read_json, replace_directory, write_json
from lowlight.study.external import describe_external
from lowlight.study.metric_files import hash_metric_files
from lowlight.study.model_files import hash_model_files
from lowlight.study.provenance import EQUIVALENCE_FILE, hash_study_source, list_changed_files
from lowlight.study.workspace import Study


def write_plan(study: Study) -> None:
    """Replace the plan. An invalid setting raises before anything is written."""
    settings = study.settings
    entries = {f"runs/{run}": plan_run(study, run) for run in settings.selected}
    entries |= {f"elsewhere/{name}": plan_dataset(study, name) for name in settings.elsewhere}
    entries |= {f"external/{name}": plan_external(study, name) for name in settings.external}
    entries |= {
        "data": plan_dataset(study, settings.dataset),
        "scoring": plan_scoring(study),
        "report": plan_report(study),
    }
    with replace_directory(study.results_directory / "plan") as directory:
        for name, entry in entries.items():
            write_json(directory / f"{name}.json", entry)


def validate_settings(study: Study) -> None:
    """Check what `Settings` cannot check without the metrics, the models and the file system."""
    from lowlight.training.initialization import validate_recipe

    _validate_metrics(study.settings.metrics)
    _validate_metrics(resolve_profile(study.settings.profiles, study.settings.profile).skipped_metrics)
    study.validate_paths()
    study.settings.validate_pipeline_selection(study.root)
    for recipe in map(study.settings.resolve_recipe, study.settings.selected):
        validate_recipe(recipe, study.root)


def plan_run(study: Study, run: str) -> dict[str, Any]:
    recipe = study.settings.resolve_recipe(run)
    return {
        "recipe": {name: value for name, value in asdict(recipe).items() if name != "seed"},
        "source": hash_study_source(study.root),
        "model_files": hash_model_files(study.root, study.settings.own_code, recipe),
    }


def plan_dataset(study: Study, name: str) -> dict[str, Any]:
    return {"settings": study.get_dataset_settings(name), "source": hash_study_source(study.root)}


def plan_external(study: Study, name: str) -> dict[str, Any]:
    return {"external": describe_external(study, name), "source": hash_study_source(study.root)}


def plan_scoring(study: Study) -> dict[str, Any]:
    entry = {"metrics": study.settings.scored_metrics, "source": hash_study_source(study.root)}
    metric_files = hash_metric_files(study.root, study.settings.own_code, study.settings.scored_metrics)
    return entry | ({"metric_files": metric_files} if metric_files else {})


def plan_report(study: Study) -> dict[str, Any]:
    """Reports can read every setting, and the scores of the profile's other datasets."""
    paths = [
        path
        for path in study.results_directory.parent.glob("*/runs/*/*/scores.csv")
        if study.results_directory not in path.parents
    ]
    paths += study.root.glob(EQUIVALENCE_FILE.as_posix())
    hashes = {path.relative_to(study.root).as_posix(): hash_file(path) for path in paths}
    return {"settings": hash_json(asdict(study.settings)), "files": hash_json(hashes)}


def read_plan(study: Study, name: str) -> dict[str, Any]:
    entry = read_json(study.results_directory / "plan" / f"{name}.json")
    has_changed_metric = any(list_changed_files(study.root, files) for files in entry.get("metric_files", {}).values())
    if has_changed_metric or entry["source"] != hash_study_source(study.root):
        raise InputError("The code has changed since the plan was written. Run the pipeline again.")
    return entry


def parse_planned_recipe(run_plan: dict[str, Any], seed: int = 0) -> Recipe:
    return Recipe.from_dict(run_plan["recipe"] | {"seed": seed})


def apply_dataset_plan(study: Study, dataset: str, entry_name: str) -> Study:
    """Return `study` on `dataset`, with that dataset's settings as the plan's entry has them."""
    datasets = study.settings.datasets | {dataset: read_plan(study, entry_name)["settings"]}
    return replace(study, settings=replace(study.settings, dataset=dataset, datasets=datasets))


def link_workspace_inputs(study: Study) -> None:
    """Link the workspace's data into the copy that `dvc exp run --temp` or `--queue` makes of git's files alone."""
    workspace, settings = Path(os.environ.get("DVC_ROOT", study.root)), study.settings
    dataset_names = {settings.dataset, *settings.elsewhere, *settings.datasets}
    for name in *(f"data/{dataset}" for dataset in dataset_names), *settings.external.values():
        link = study.root / name
        if (workspace / name).exists() and not link.exists() and link.resolve().is_relative_to(study.root.resolve()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(workspace / name, target_is_directory=(workspace / name).is_dir())


def prune_image_caches(study: Study) -> None:
    """Delete the decoded images and features that other versions of the code have cached."""
    current_directory = study.pixel_cache_directory.parent
    for directory in set(current_directory.parent.glob("*")) - {current_directory}:
        shutil.rmtree(directory, ignore_errors=True)


def _validate_metrics(metric_names: list[str]) -> None:
    """Require that each metric loads, and that no two share a label, which is their column in the tables."""
    from lowlight.metrics import get_metric

    name_by_label: dict[str, str] = {}
    for name in metric_names:
        label = get_metric(name).label
        if name_by_label.setdefault(label, name) != name:
            raise InputError(f"The metrics {name_by_label[label]!r} and {name!r} have the same label {label!r}.")
