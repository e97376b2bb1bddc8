"""Building the pretrained weights that ship inside the package."""

import shutil
from pathlib import Path

from lowlight.config.paths import PRETRAINED_DIRECTORY
from lowlight.data.dataset import Dataset
from lowlight.data.photo_mix import write_photo_mix
from lowlight.data.specs import get_dataset_spec
from lowlight.errors import InputError
from lowlight.files import create_directory_atomically, replace_directory, write_file_atomically
from lowlight.models.checkpoints import load_model, save_model
from lowlight.study import runs, scoring
from lowlight.study.records import TRAINING_FILENAME
from lowlight.study.workspace import Study


def build_pretrained_weights(name: str, run: str, dataset_name: str, profile: str) -> None:
    """Train a run of the profile, and ship it in half precision."""
    study = Study.open(profile, dataset_name)
    if get_dataset_spec(dataset_name).is_mixture and not study.data_directory.exists():
        lol, mit = (Study.open(profile, source).scan_dataset() for source in ("lol-v1", "mit5k-sample"))
        with create_directory_atomically(study.data_directory) as staging_directory:
            write_photo_mix(lol, mit, study.root / "data" / "well-exposed", staging_directory)
    dataset, recipe = study.scan_dataset(), study.settings.resolve_recipe(run)
    source_hashes = runs.hash_run_sources(study, recipe)
    run_directory = runs.get_standalone_run_directory(study, run, recipe, dataset, source_hashes)
    result = runs.train_run(study, recipe, dataset, run_directory, run_directory, source_hashes=source_hashes)
    if result.state.outcome != "completed":
        raise InputError(result.state.message)
    checkpoint = run_directory / f"{name}.safetensors"
    save_model(result.model, checkpoint, result.metadata, half=True)
    publish_checkpoint(study, dataset, checkpoint)


def publish_checkpoint(study: Study, dataset: Dataset, checkpoint: Path) -> None:
    """Score `checkpoint`, whose training record and curve lie beside it. Only then replace the shipped files."""
    model = load_model(checkpoint)
    with replace_directory(study.root / "results" / "shipped" / checkpoint.stem) as results_directory:
        for filename in TRAINING_FILENAME, "curve.csv":
            shutil.copyfile(checkpoint.with_name(filename), results_directory / filename)
        scoring.evaluate_model(study, model, dataset, study.settings.scored_metrics, results_directory)
        # The mix holds crops of the other datasets' pairs, which the check for leakage cannot recognize.
        for other_name in () if get_dataset_spec(study.settings.dataset).is_mixture else study.settings.elsewhere:
            scoring.evaluate_cross_dataset(
                Study.open(study.settings.profile, other_name), model, dataset, results_directory
            )
        with write_file_atomically(PRETRAINED_DIRECTORY / checkpoint.name) as temporary_path:
            shutil.copyfile(checkpoint, temporary_path)
