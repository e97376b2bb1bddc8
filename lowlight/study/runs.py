"""Training one run and writing its record, for notebook 07, `lowlight train`, the pipeline and `ship`."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors import SafetensorError
from torch import distributed

from lowlight import metrics
from lowlight.config.recipe import Recipe
from lowlight.data.dataset import Dataset
from lowlight.errors import InputError
from lowlight.files import hash_json, read_json, write_csv, write_json
from lowlight.models.base import EnhancementModel
from lowlight.models.checkpoints import read_metadata
from lowlight.study.model_files import hash_model_files
from lowlight.study.provenance import hash_package, hash_study_source
from lowlight.study.records import (
    CHECKPOINT_FILENAME,
    SCORING_FILENAME,
    TRAINING_FILENAME,
    read_scoring_record,
    read_training_record,
)
from lowlight.study.scoring import evaluate_model, has_scores
from lowlight.study.workspace import Study
from lowlight.training.distributed import broadcast_object, is_distributed, is_main_process
from lowlight.training.loop import TrainingResult, TrainingState, train_model

_imported_hashes = {"the package": hash_package()}


def hash_run_sources(study: Study, recipe: Recipe) -> dict[str, Any]:
    """Return the hashes of the code and files that a run depends on, as its record stores them."""
    model_files = hash_model_files(study.root, study.settings.own_code, recipe)
    modules = {str(study.root / name): digest for name, digest in model_files.items() if name.endswith(".py")}
    for name, digest in {"the package": hash_package(), **modules}.items():
        if _imported_hashes.setdefault(name, digest) != digest:  # the old code would be recorded under the new hash
            raise InputError(f"The source of {name} has changed since it was imported. Restart the kernel or command.")
    return {"source": hash_study_source(study.root), "model_files": model_files}


def get_standalone_run_directory(
    study: Study, run: str, recipe: Recipe, dataset: Dataset, source_hashes: Mapping[str, Any]
) -> Path:
    """Return the directory of a run outside the pipeline, keyed by its recipe, data and `hash_run_sources`."""
    identity = hash_json([asdict(recipe), dataset.hash, source_hashes])[:8]
    return study.root / "outputs" / "by-hand" / f"{run}-{study.settings.dataset}-seed-{recipe.seed}-{identity}"


def train_run(
    study: Study,
    recipe: Recipe,
    dataset: Dataset,
    outputs_directory: Path,
    results_directory: Path,
    device: torch.device | None = None,
    max_minutes: float = math.inf,
    callback: Callable[[TrainingState, EnhancementModel], None] | None = None,
    source_hashes: Mapping[str, Any] | None = None,
) -> TrainingResult:
    """Train without the fold of `recipe.seed`, if there are folds. `source_hashes` defaults to `hash_run_sources`."""
    checkpoint = outputs_directory / CHECKPOINT_FILENAME
    dataset = dataset.hold_out_fold(recipe.seed)
    identity = dict(source_hashes or hash_run_sources(study, recipe))
    if dataset.fold_count:
        identity["fold"] = dataset.held_out_fold
    result = train_model(
        recipe,
        dataset,
        checkpoint,
        study.cache_directory / "resume",
        device,
        max_minutes,
        callback,
        identity,
        study.root,
    )
    if is_main_process():
        if scoring_record := read_scoring_record(
            results_directory
        ):  # earlier scores keep the record of their own weights
            write_json(results_directory / SCORING_FILENAME, scoring_record)
        write_csv(results_directory / "curve.csv", pd.DataFrame(result.state.history or {"step": [], "loss": []}))
        write_json(results_directory / TRAINING_FILENAME, result.metadata)
    return result


def has_checkpoint(outputs_directory: Path, results_directory: Path) -> bool:
    """Return whether `outputs_directory` holds the weights whose training `results_directory` records."""
    try:
        return read_metadata(outputs_directory / CHECKPOINT_FILENAME) == read_training_record(results_directory)
    except (FileNotFoundError, SafetensorError):
        return False


def has_completed_checkpoint(directory: Path) -> bool:
    """Return whether the `directory` of a standalone run holds its weights after all its steps."""
    return has_checkpoint(directory, directory) and read_json(directory / TRAINING_FILENAME)["outcome"] == "completed"


def train_standalone(
    study: Study, run: str, seed: int, data_directory: Path | None, device: torch.device, max_minutes: float
) -> None:
    """Train and score one run under outputs/by-hand, unless that is done. Every distributed process calls this."""
    recipe = study.settings.resolve_recipe(run, seed)
    is_local_secondary = is_distributed() and os.environ["LOCAL_RANK"] != "0"
    if is_local_secondary:  # one process on each node prepares the data
        distributed.barrier()
    dataset = study.scan_dataset(data_directory)
    if is_distributed() and not is_local_secondary:
        distributed.barrier()
    source_hashes = hash_run_sources(study, recipe)
    directory = get_standalone_run_directory(study, run, recipe, dataset, source_hashes)
    if not broadcast_object(has_completed_checkpoint(directory)):
        progress = train_run(
            study, recipe, dataset, directory, directory, device, max_minutes, source_hashes=source_hashes
        ).state
        if progress.outcome in ("diverged", "collapsed"):
            raise InputError(f"{progress.message} They are in {directory}.")
    if not is_main_process():
        return
    record, checkpoint = read_json(directory / TRAINING_FILENAME), directory / CHECKPOINT_FILENAME
    print(record["message"], f"Checkpoint: {checkpoint}", sep="\n")
    if "fold" in record:
        print(f"Validation split: fold {record['fold']} of folds 0 to {dataset.fold_count - 1}.")
    if record["outcome"] == "completed" and dataset.get_split("test"):
        if not has_scores(directory):
            evaluate_model(study, study.load_model(checkpoint).to(device), dataset, metrics.PIXEL_METRICS, directory)
        for split, means in read_json(directory / "means.json").items():
            print(f"{split}:", ", ".join(f"{name} {value:g}" for name, value in means.items()))
