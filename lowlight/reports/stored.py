"""Selection of the stored scores for a study's tables, with the changes since each was computed."""

from pathlib import Path
from typing import NamedTuple

from lowlight.config.references import BASELINES
from lowlight.files import hash_json, read_json
from lowlight.study.external import has_external_changed
from lowlight.study.provenance import CurrentSource, Record, list_changed_files, list_scoring_keys
from lowlight.study.records import read_scoring_record
from lowlight.study.workspace import Study

UNSEEDED = -1


class StoredResult(NamedTuple):
    directory: Path
    training: Record | None  # of the scored weights
    changes: list[str]  # empty if the result is current
    fold_count: int  # of the scored dataset; 0 without cross-validation


def read_data_hash(results_directory: Path) -> str | None:
    """Return the hash of the current data and split of `results_directory`, or None if it has not been indexed."""
    path = results_directory / "data.json"
    return read_json(path)["hash"] if path.exists() else None


def load_stored_results(study: Study) -> dict[tuple[str, int], StoredResult]:
    """Return the results of the selected rows by (method, seed).

    Seeds that were trained with different recipes or data are never averaged: a run gets its current seeds or, if it
    has none, the seeds that share the conditions of its first.
    """
    settings = study.settings
    source = CurrentSource(study.root)
    data_record_path = study.results_directory / "data.json"
    data_record: Record = {"hash": None, "settings": study.get_dataset_settings()}
    if data_record_path.exists():
        data_record = read_json(data_record_path)

    def load_result(directory: Path, method: str, seed: int) -> StoredResult | None:
        if not (record := read_scoring_record(directory)):
            return None
        training = record["training"]
        changes = []
        if training:
            changes = source.list_changes(training, settings.resolve_recipe(method, seed), data_record["hash"])
        if not changes and not source.matches(record["source"], *list_scoring_keys(record)):
            changes.append("scoring code")
        if not training and record["data"] and data_record["hash"] not in (None, record["data"]):
            changes.append("data")
        if data_record["settings"] != study.get_dataset_settings():
            changes.append(f"datasets.{settings.dataset}")
        location = settings.external.get(method)
        if location and "external" in record and has_external_changed(study.root, record["external"], location):
            changes.append(f"external.{method}")
        changes += [
            f"metric {name}"
            for name, files in record.get("metric_files", {}).items()
            if name in settings.metrics and list_changed_files(study.root, files)
        ]
        return StoredResult(directory, training, changes, record.get("fold_count", 0))

    stored = {}
    for name in *BASELINES, *settings.external:
        if result := load_result(study.get_reference_directory(name), name, UNSEEDED):
            stored[name, UNSEEDED] = result
    for run in settings.selected:
        results = {
            (run, seed): result
            for seed in settings.seeds
            if (result := load_result(study.get_run_results_directory(run, seed), run, seed))
        }
        if results:
            selected_conditions = _hash_conditions(min(results.values(), key=lambda result: bool(result.changes)))
            stored |= {
                key: result for key, result in results.items() if _hash_conditions(result) == selected_conditions
            }
    return stored


def _hash_conditions(result: StoredResult) -> str:
    """Return a key that is equal for seeds that may be averaged. The commit in a change of code does not count."""
    training = result.training or {}
    changes = [change.partition(" (")[0] if change.startswith("code") else change for change in result.changes]
    return hash_json([changes, training.get("data"), training.get("model_files", {})])
