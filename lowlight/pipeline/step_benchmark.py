"""`make benchmark-steps`: the `laptop` training step of each architecture, beside that of another revision."""

import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import pandas as pd

from lowlight.config.imports import ARCHITECTURES
from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.pipeline import comparison
from lowlight.study.workspace import Study


def compare_step_times(base: str, step_count: int = 25, round_count: int = 3) -> pd.DataFrame:
    """Train alternately on the code of `base` and of the working tree, and return the median seconds of a step."""
    study, defaults = Study.open("laptop"), asdict(Recipe(epochs=1))
    names = [name for name in ARCHITECTURES if name in study.settings.get_profile_selection("laptop")["selected"]]
    recipes = {name: replace(study.settings.resolve_recipe(name), steps=step_count, validations=0) for name in names}
    runs = {  # `base` may lack a parameter, so those at their default are left out
        name: {key: value for key, value in asdict(recipe).items() if value != defaults[key]} | {"model": name}
        for name, recipe in recipes.items()
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        revisions = {"Base": base, "Current": None}
        for label, revision in revisions.items():
            comparison.export_code(study.root, revision, Path(directory) / label)
            comparison.write_probe_study(study.root, Path(directory) / label, runs, ["psnr"], [])
        for name, seed, label in product(runs, range(round_count), revisions):
            seconds = _measure_training(Path(directory) / label, name, seed)
            rows.append({"Network": name, "Code": label, "Seconds": seconds / step_count})
    table = pd.DataFrame(rows).pivot_table("Seconds", "Network", "Code", "median", sort=False)
    return table.assign(**{"Times faster": table.Base / table.Current})


def _measure_training(directory: Path, run: str, seed: int) -> float:
    """Return the seconds of the run's steps and checks, on one thread, as `make study JOBS=N` trains."""
    process = subprocess.run(
        [sys.executable, "-m", "lowlight", "train", run, "--seed", str(seed), "--device", "cpu"],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(directory), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    records = list(directory.glob(f"outputs/by-hand/{run}-probe-seed-{seed}-*/training.json"))
    if not records or read_json(records[0])["outcome"] == "diverged":
        raise InputError(f"Training {run!r} failed on the {directory.name} code: {process.stderr[-2000:]}")
    return float(read_json(records[0])["seconds"])  # a run this short may end black, after all its steps
