"""Scoring runs, baselines and external methods, and writing their scores and scoring records."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lowlight import metrics
from lowlight.config.references import RETRIEVAL_BASELINE, resolve_external_path
from lowlight.data.dataset import Dataset, Pair
from lowlight.data.leakage import find_leaked_pairs
from lowlight.data.outputs import match_outputs
from lowlight.files import hash_json, replace_directory, write_csv, write_json
from lowlight.inference.baselines import BASELINE_FUNCTIONS
from lowlight.inference.enhancement import enhance
from lowlight.io.readers import read_rgb
from lowlight.models.base import EnhancementModel
from lowlight.ops import vgg
from lowlight.ops.hub import PINNED_REVISIONS
from lowlight.runtime import get_default_device, get_library_versions
from lowlight.study import evaluation
from lowlight.study.external import prefix_external_errors
from lowlight.study.metric_files import MetricFiles
from lowlight.study.provenance import Record, hash_study_source
from lowlight.study.records import (
    SCORING_FILENAME,
    read_scoring_record,
    read_training_record,
)
from lowlight.study.workspace import Study

VGG16_REPOSITORY = vgg.get_hub_file("vgg16").repository  # the backbone of LPIPS and DISTS


def has_scores(results_directory: Path) -> bool:
    """Return whether the scores in `results_directory` are those of the training that is recorded there."""
    record = read_scoring_record(results_directory)
    return record is not None and record["training"] == read_training_record(results_directory)


def evaluate_model(
    study: Study,
    model: EnhancementModel,
    dataset: Dataset,
    metric_names: Sequence[str],
    results_directory: Path,
    sample_directory: Path | None = None,
    metric_files: MetricFiles | None = None,
) -> None:
    """Score the model whose training is recorded in `results_directory`, on the test split and its seed's fold."""
    training = read_training_record(results_directory)
    record = _create_scoring_record(study, dataset, metric_files) | {"training": training}
    pairs = dataset.hold_out_fold(training["recipe"]["seed"] if training else 0).list_scored_pairs()
    rows = evaluation.evaluate_method(
        create_model_predictor(model, dataset), dataset, pairs, metric_names, sample_directory
    )
    write_scores(rows, metric_names, results_directory, record)


def evaluate_baselines(study: Study, metric_names: Sequence[str], metric_files: MetricFiles | None = None) -> None:
    """Score each baseline on the test split and on the validation split of every seed."""
    dataset = study.load_dataset_index()
    record = _create_scoring_record(study, dataset, metric_files)
    with replace_directory(study.outputs_directory / "baselines") as sample_directory:
        for name, method in BASELINE_FUNCTIONS.items():
            predict = evaluation.create_method_predictor(method, dataset)
            rows = evaluation.evaluate_method(
                predict, dataset, dataset.list_held_out_pairs(), metric_names, sample_directory / name
            )
            write_scores(rows, metric_names, study.get_reference_directory(name), record)
        rows = evaluation.evaluate_retrieval(dataset, metric_names, sample_directory / RETRIEVAL_BASELINE)
        write_scores(rows, metric_names, study.get_reference_directory(RETRIEVAL_BASELINE), record)
        for index, pair in enumerate(dataset.get_split("test", evaluation.SAMPLE_IMAGE_COUNT)):
            evaluation.save_sample_image(dataset.load_pair(pair)[1], sample_directory / "target", index)


def evaluate_external(
    study: Study, name: str, description: Record, metric_names: Sequence[str], metric_files: MetricFiles | None = None
) -> None:
    """Score the checkpoint or the outputs that `describe_external` described, as the row `name`."""
    dataset = study.load_dataset_index()
    record = _create_scoring_record(study, dataset, metric_files) | {"external": description}
    path = resolve_external_path(study.root, description["location"])
    with prefix_external_errors(name, description["location"]):
        if path.is_dir():
            files = match_outputs(path, dataset)
            rows = evaluation.evaluate_method(lambda pair: read_rgb(files[pair]), dataset, list(files), metric_names)
        else:
            predict = create_model_predictor(study.load_model(path).to(get_default_device()), dataset)
            rows = evaluation.evaluate_method(predict, dataset, dataset.list_held_out_pairs(), metric_names)
    write_scores(rows, metric_names, study.get_reference_directory(name), record)


def evaluate_cross_dataset(
    other_study: Study, model: EnhancementModel, training_dataset: Dataset, results_directory: Path
) -> None:
    """Score the model whose training is recorded in `results_directory` on the test pairs of `other_study`'s dataset.

    Pairs whose input or target occurs in `training_dataset`'s training set are excluded and counted.
    """

    def evaluate_pairs(dataset: Dataset) -> list[evaluation.Row]:
        predict = create_model_predictor(model, dataset)
        return evaluation.evaluate_method(predict, dataset, dataset.pairs, metrics.PIXEL_METRICS)

    _write_cross_dataset_scores(other_study, evaluate_pairs, training_dataset, results_directory)


def evaluate_cross_dataset_retrieval(other_study: Study, training_dataset: Dataset, results_directory: Path) -> None:
    """Score the nearest target of `training_dataset`'s train split, on the pairs of `evaluate_cross_dataset`."""
    # With absolute paths, the pairs can join a dataset that has another root.
    root = training_dataset.root.absolute()
    training_pairs = [
        replace(pair, input=str(root / pair.input), target=str(root / pair.target), fold=None)
        for pair in training_dataset.get_split("train")
    ]

    def evaluate_pairs(dataset: Dataset) -> list[evaluation.Row]:
        joined_dataset = replace(dataset, pairs=[*dataset.pairs, *training_pairs])
        return evaluation.evaluate_retrieval(joined_dataset, metrics.PIXEL_METRICS)

    _write_cross_dataset_scores(
        other_study, evaluate_pairs, training_dataset, results_directory, training_data=training_dataset.hash
    )


def write_scores(rows: list[evaluation.Row], metric_names: Sequence[str], directory: Path, record: Record) -> None:
    """Write each image's scores, each split's means, and the `record` of what they were computed from."""
    scores = pd.DataFrame(rows)
    means = {
        str(split): split_scores.reindex(columns=metric_names).mean().dropna().round(4).to_dict()
        for split, split_scores in scores.groupby("split")
    }
    write_csv(directory / "scores.csv", scores)
    write_json(directory / "means.json", means)
    write_json(directory / SCORING_FILENAME, record)


def _write_cross_dataset_scores(
    other_study: Study,
    evaluate_pairs: Callable[[Dataset], list[evaluation.Row]],
    training_dataset: Dataset,
    results_directory: Path,
    **record_fields: str,
) -> None:
    """Call `evaluate_pairs` on a dataset of the test pairs that have not leaked, and write `on-<dataset>/`."""
    name, dataset = other_study.settings.dataset, other_study.scan_dataset()
    record = _create_scoring_record(other_study, dataset) | {
        "dataset": name,
        "settings": other_study.get_dataset_settings(),
        "training": hash_json(read_training_record(results_directory)),
        **record_fields,
    }
    leaked_pairs = find_leaked_pairs(training_dataset, dataset)
    dataset = replace(dataset, pairs=[pair for pair in dataset.get_split("test") if pair not in leaked_pairs])
    rows = evaluate_pairs(dataset)
    scores = pd.DataFrame(rows, columns=["image", "split", "scene", *metrics.PIXEL_METRICS, *metrics.MSE_COMPONENTS])
    scores["psnr_unchanged"] = [
        metrics.compute_metrics(*dataset.load_pair(pair), ["psnr"])["psnr"] for pair in dataset.pairs
    ]
    means = scores[[*metrics.PIXEL_METRICS, "psnr_unchanged"]].astype(float).mean().dropna().round(4).to_dict()
    with replace_directory(results_directory / f"on-{name}") as directory:
        write_csv(directory / "scores.csv", scores)
        write_json(directory / "means.json", record | {"excluded": len(leaked_pairs), "means": means})


def create_model_predictor(model: EnhancementModel, dataset: Dataset) -> Callable[[Pair], np.ndarray]:
    return evaluation.create_method_predictor(lambda image: enhance(image, model), dataset)


def _create_scoring_record(study: Study, dataset: Dataset, metric_files: MetricFiles | None = None) -> Record:
    dataset.validate_split("test")
    environment = get_library_versions() | {VGG16_REPOSITORY: PINNED_REVISIONS[VGG16_REPOSITORY]}
    record = {
        "source": hash_study_source(study.root),
        "data": dataset.hash,
        "training": None,
        "environment": environment,
    }
    optional_fields = {"fold_count": dataset.fold_count, "metric_files": metric_files}
    return record | {name: value for name, value in optional_fields.items() if value}
