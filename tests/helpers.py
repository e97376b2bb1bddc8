import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from lowlight.files import write_json
from lowlight.metrics import METRICS
from lowlight.study import scoring
from lowlight.study.provenance import hash_study_source

ROOT = Path(__file__).parents[1]
TINY_RECIPE_OVERRIDES = {"steps": 4, "batch": 2, "crop": 32, "check_every": 2, "warmup": 0, "validations": 1}


def get_external_data_path(name):
    """Return the path of real images beside the checkout, or skip the test. They may not be redistributed."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def create_test_image(seed, size=(48, 40)):
    coarse = np.random.default_rng(seed).integers(30, 255, (16, 16, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_pairs(inputs, targets, count, first=0, names=("{}.png", "{}.png")):
    for number in range(first, first + count):
        save_image(inputs / names[0].format(number), create_test_image(number) // 6)
        save_image(targets / names[1].format(number), create_test_image(number))


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def edit_params(directory, change):
    params = yaml.safe_load((directory / "params.yaml").read_text())
    change(params)
    (directory / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))


def write_result(study, method, rows, seed=None, outcome="completed"):
    """Store `rows` of scores as a current result: of a run if `seed` is given, else of a baseline."""
    record = {"source": hash_study_source(study.root), "data": "pairs", "training": None}
    directory = study.get_reference_directory(method)
    if seed is not None:
        directory, recipe = (
            study.get_run_results_directory(method, seed),
            asdict(study.settings.resolve_recipe(method, seed)),
        )
        progress = {"outcome": outcome, "step": 1, "seconds": 1, "hardware": "cpu"}
        record["training"] = {"recipe": recipe, "source": record["source"], "data": "pairs", **progress}
        write_json(directory / "training.json", record["training"])
    scoring.write_scores(rows, [name for name in rows[0] if name in METRICS], directory, record)
    return directory


def run_command(*arguments, cwd=None, expect_success=True, **options):
    completed_process = subprocess.run(
        [str(argument) for argument in arguments], cwd=cwd, capture_output=True, text=True, **options
    )
    assert (completed_process.returncode == 0) == expect_success, (
        completed_process.stdout[-3000:] + completed_process.stderr[-3000:]
    )
    return completed_process
