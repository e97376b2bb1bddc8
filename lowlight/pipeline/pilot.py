"""A pilot: variants of one run's recipe, scored on the validation split, so that no test score guides a choice."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from lowlight import metrics
from lowlight.config.layers import merge_layers, validate_layer
from lowlight.config.loader import load_yaml
from lowlight.config.recipe import Recipe
from lowlight.config.schema import ValidatedConfig, prefix_errors, validate_mapping
from lowlight.data.dataset import Dataset
from lowlight.errors import InputError, validate_choice
from lowlight.files import read_json, write_csv
from lowlight.runtime import get_default_device
from lowlight.study import evaluation, runs, scoring
from lowlight.study.records import CHECKPOINT_FILENAME, TRAINING_FILENAME
from lowlight.study.workspace import Study
from lowlight.training.initialization import validate_recipe

RECORD_COLUMNS = ("outcome", "step", "seconds", "precision", "hardware", "commit")


@dataclass(frozen=True)
class Pilot(ValidatedConfig):
    run: str = "gainnet"
    profile: str | None = None
    dataset: str | None = None
    seeds: list[int] = field(default_factory=lambda: [0])
    train: dict[str, Any] = field(default_factory=dict)  # the layer that all arms share
    arms: dict[str, Any] = field(default_factory=dict)  # a layer by label


def run_pilot(definition_path: Path) -> pd.DataFrame:
    """Train and score each arm and seed of the YAML file, and write their means beside it as a CSV file."""
    with prefix_errors(str(definition_path)):
        pilot = Pilot.from_dict(validate_mapping(load_yaml(definition_path)))
        study = Study.open(pilot.profile, pilot.dataset)
        recipes = _resolve_recipes(study, pilot)
    dataset = study.scan_dataset()
    if not dataset.get_split("validation"):
        raise InputError(f"Dataset {study.settings.dataset!r} has no validation split, on which a pilot is scored.")
    table = pd.DataFrame(
        {"arm": label, "seed": recipe.seed, **_evaluate_recipe(study, pilot.run, recipe, dataset)}
        for label, recipe in recipes
    )
    write_csv(definition_path.with_suffix(".csv"), table)
    return table


def _resolve_recipes(study: Study, pilot: Pilot) -> list[tuple[str, Recipe]]:
    """Return the label and the validated recipe of each arm, for one seed after another."""
    validate_choice("run", pilot.run, study.settings.runs)
    if not pilot.arms or not pilot.seeds:
        raise InputError(f"Parameters 'arms' ({pilot.arms}) and 'seeds' ({pilot.seeds}) must not be empty.")
    with prefix_errors("train"):
        validate_layer(pilot.train)
    recipes = []
    for seed in pilot.seeds:
        base_layer = asdict(study.settings.resolve_recipe(pilot.run, seed))
        for label, layer in pilot.arms.items():
            with prefix_errors(f"arms.{label}"):
                validate_layer(layer)
                recipe = Recipe.from_dict(merge_layers(base_layer, pilot.train, layer))
                validate_recipe(recipe, study.root)
            recipes.append((label, recipe))
    return recipes


def _evaluate_recipe(study: Study, run: str, recipe: Recipe, dataset: Dataset) -> dict[str, Any]:
    """Train `recipe`, unless that is done. Return its mean validation scores and `RECORD_COLUMNS` of its record."""
    source_hashes = runs.hash_run_sources(study, recipe)
    directory = runs.get_standalone_run_directory(study, run, recipe, dataset, source_hashes)
    if not runs.has_completed_checkpoint(directory):
        runs.train_run(study, recipe, dataset, directory, directory, source_hashes=source_hashes)
    model = study.load_model(directory / CHECKPOINT_FILENAME).to(get_default_device())
    predict = scoring.create_model_predictor(model, dataset)
    pairs = dataset.hold_out_fold(recipe.seed).get_split("validation")
    scores = pd.DataFrame(evaluation.evaluate_method(predict, dataset, pairs, metrics.PIXEL_METRICS))
    record = read_json(directory / TRAINING_FILENAME)
    means = {name: scores[name].mean() for name in metrics.PIXEL_METRICS}
    return {"pairs": len(pairs), **means, **{name: record[name] for name in RECORD_COLUMNS}}
