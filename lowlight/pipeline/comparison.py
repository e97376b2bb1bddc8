"""Running the probe on the code of two revisions, and comparing their numbers."""

import io
import math
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.study.provenance import BASELINES_KEY, METRICS_KEY

CODE_DIRECTORIES = ("lowlight", "notebooks")
PROBE_OVERRIDES = {
    "steps": 4,
    "epochs": None,
    "batch": 2,
    "crop": 32,
    "check_every": 2,
    "validations": 1,
    "precision": "float32",
    "compile": False,
}
# Reordered float32 sums stay within these. Adam and Muon amplify rounding, so weight updates have their own bound.
MAX_SCORE_ERROR = 1e-4
MAX_TRAINED_SCORE_ERROR = 2e-3
MAX_UPDATE_ERROR = 0.02
MAX_OUTPUT_ERROR = 1e-4


def export_code(root: Path, revision: str | None, directory: Path) -> None:
    """Copy the code of `revision`, or of the working tree for None, into `directory`."""
    if revision is None:
        for name in CODE_DIRECTORIES:
            shutil.copytree(root / name, directory / name)
        return
    command = ["git", "archive", "--end-of-options", revision, *CODE_DIRECTORIES]
    archive = subprocess.run(command, cwd=root, capture_output=True)
    if archive.returncode:
        raise InputError(f"Cannot read BASE={revision}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")


def shorten_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    """Return a stored recipe as a run of the probe."""
    values = {name: value for name, value in recipe.items() if name != "seed"}
    return values | PROBE_OVERRIDES | {"warmup": min(recipe["warmup"], 1)}


def write_probe_study(
    root: Path,
    directory: Path,
    runs: dict[str, dict[str, Any]],
    metric_names: list[str],
    real_pairs: Iterable[tuple[Path, Path]],
) -> None:
    """Add settings and generated pairs to the code in `directory`. `real_pairs` are decoded and scored as well."""
    params: dict[str, Any] = {"profile": "probe", "dataset": "probe", "seeds": [0], "selected": [next(iter(runs))]}
    params |= {"metrics": metric_names, "runs": runs, "profiles": {"probe": {}}}
    (directory / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False), "utf-8")
    generated_pairs = [_write_pair(directory / "data" / "probe", index) for index in range(12)]
    for index, pair in enumerate([*generated_pairs, *real_pairs]):
        for side, path in zip(("input", "target"), pair, strict=True):
            (directory / "decode" / side).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, directory / "decode" / side / f"{index}{path.suffix}")
    for path in root.iterdir():  # a user's models, and the files that they read
        if not (path.name.startswith(".") or path.name in ("results", "outputs") or (directory / path.name).exists()):
            (directory / path.name).symlink_to(path)


def run_probe(directory: Path, reference_directory: Path) -> None:
    process = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("probe.py"), reference_directory],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(directory)},
        stdout=subprocess.DEVNULL,
    )
    if process.returncode:
        raise InputError(f"The probe failed on the {directory.name} code; its error is above. Nothing was refreshed.")


def find_differences(base: Path, current: Path, recipes: Mapping[str, dict[str, Any]]) -> dict[str, list[str]]:
    """Name the quantities that differ between two probed directories, for the metrics, baselines and each recipe."""

    def tables_differ(pattern: str, tolerance: float) -> bool:
        return _tables_differ(next(current.glob(pattern), None), next(base.glob(pattern)), tolerance)

    def baselines_differ(names: Iterable[str]) -> bool:
        return any(tables_differ(f"results/*/*/references/{name}/scores.csv", MAX_SCORE_ERROR) for name in names)

    # A baseline that the base revision lacks has no stored scores to vouch for.
    base_baselines = [path.parent.name for path in base.glob("results/*/*/references/*/scores.csv")]
    data = {
        "decoding": tables_differ("decoded.json", MAX_SCORE_ERROR),
        "split": tables_differ("results/*/*/pairs.json", 0),
    }
    checks = {
        METRICS_KEY: data | {"scores": baselines_differ(["unchanged"])},
        BASELINES_KEY: data | {"scores": baselines_differ(base_baselines)},
    }
    outputs_differ: dict[str, bool] = {}
    for key, recipe in recipes.items():
        if not all((directory / f"{key}.npz").exists() for directory in (base, current)):
            checks[key] = {"the probe failed": True}
            continue
        with np.load(base / f"{key}.npz") as expected, np.load(current / f"{key}.npz") as actual:
            network = repr([recipe["model"], sorted(recipe["options"].items())])
            if "output" in expected:
                outputs_differ[network] = (
                    not _compute_relative_error(actual["output"], expected["output"]) <= MAX_OUTPUT_ERROR
                )
            checks[key] = data | compare_training(current, key, base, key)
            checks[key]["tiled output"] = outputs_differ.get(network, True)
    return {key: [name for name, differs in results.items() if differs] for key, results in checks.items()}


def compute_update_error(directory: Path, run: str, reference_directory: Path, reference_run: str) -> float:
    """Return the relative difference between the weight changes of two probed runs."""
    actual = np.load(directory / f"{run}.npz")["update"]
    return _compute_relative_error(actual, np.load(reference_directory / f"{reference_run}.npz")["update"])


def compare_training(directory: Path, run: str, reference_directory: Path, reference_run: str) -> dict[str, bool]:
    """Return whether the weights and the curves of two probed runs differ."""
    runs = (directory, run), (reference_directory, reference_run)
    actual_curve, expected_curve = (
        next(parent.glob(f"outputs/by-hand/{name}-probe-*/curve.csv")) for parent, name in runs
    )
    return {
        "weights": not compute_update_error(directory, run, reference_directory, reference_run) <= MAX_UPDATE_ERROR,
        "curve": _tables_differ(actual_curve, expected_curve, MAX_TRAINED_SCORE_ERROR),
    }


def _tables_differ(actual_path: Path | None, expected_path: Path, tolerance: float) -> bool:
    if actual_path is None:
        return True
    expected = _read_table(expected_path)
    actual = _read_table(actual_path).reindex(columns=expected.columns)
    try:
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=tolerance, atol=1e-6)
    except AssertionError:
        return True
    return False


def _compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return math.inf
    return float(np.linalg.norm(actual - expected)) / max(float(np.linalg.norm(expected)), 1e-30)


def _read_table(path: Path) -> pd.DataFrame:
    if path.name == "pairs.json":
        return pd.DataFrame(read_json(path))[["name", "split", "scene"]]
    return pd.DataFrame(read_json(path)["images"]) if path.suffix == ".json" else pd.read_csv(path)


def _write_pair(directory: Path, index: int) -> tuple[Path, Path]:
    """Write a seeded pair. Pairs 0 and 1 show one scene, and the formats alternate."""
    coarse = np.random.default_rng(max(index, 1)).integers(30, 255, (16, 16, 3), np.uint8)
    target = np.asarray(Image.fromarray(coarse).resize((67, 49), Image.Resampling.BICUBIC))
    noise = np.random.default_rng([index, 1]).integers(0, 6, target.shape, np.uint8)
    filename = f"{index:02}.{('png', 'jpg', 'tif')[index % 3]}"
    paths = directory / "low" / filename, directory / "high" / filename
    for path, pixels in zip(paths, (target // 6 + noise, target), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return paths
