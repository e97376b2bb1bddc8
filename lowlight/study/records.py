"""The files that record a finished training and its scores, and reading them back. They need no torch."""

import csv
from pathlib import Path

from lowlight.files import hash_json, read_json
from lowlight.study.provenance import CurrentSource, Record, list_scoring_keys

CHECKPOINT_FILENAME = "model.safetensors"
TRAINING_FILENAME = "training.json"
SCORING_FILENAME = "scoring.json"
UNRECORDED_SOURCE = "unrecorded"


def read_training_record(directory: Path) -> Record | None:
    path = directory / TRAINING_FILENAME
    return read_json(path) if path.exists() else None


def read_scoring_record(directory: Path) -> Record | None:
    """Return what the scores in `directory` were computed from, or None if there are none.

    `source` is the hash of the scoring code, `data` that of the dataset, and `training` the record of the scored
    weights (None for a method without training).
    """
    if not (directory / "scores.csv").exists():
        return None
    if (directory / SCORING_FILENAME).exists():
        return read_json(directory / SCORING_FILENAME)
    # Release 0.1 stored no scoring record: its scores belong to the training record beside them.
    if training := read_training_record(directory):
        return {"source": training["source"], "data": training["data"], "training": training}
    return {"source": UNRECORDED_SOURCE, "data": None, "training": None}


def read_cross_dataset_records(directory: Path, training: Record | None) -> dict[Path, Record]:
    """Return, by directory, the records of the scores that the weights of `training` have on other datasets."""
    records = {path.parent: read_json(path) for path in sorted(directory.glob("on-*/means.json"))}
    return {path: record for path, record in records.items() if record["training"] == hash_json(training)}


def is_cross_dataset_current(
    source: CurrentSource, record: Record, training: Record | None, data_settings: Record
) -> bool:
    """Return whether scores on another dataset come from the current code and that dataset's current settings.

    `training` is None for the retrieval baseline.
    """
    keys = list_scoring_keys({"training": training})
    return record.get("settings") == data_settings and source.matches(record["source"], *keys)


def read_score_columns(directory: Path) -> list[str]:
    with (directory / "scores.csv").open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file))
