"""The second probe, for recipes that amplify rounding so much that several steps cannot be compared."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowlight.pipeline import comparison

LEARNING_RATE_PERTURBATION = 1e-5  # relative; it changes an updated weight by about one rounding
ROUNDING_ERROR_FACTOR = 3
# What only the steps after the first exercise.
MULTI_STEP_PARAMETERS = ("optimiser", "weight_decay", "schedule", "warmup", "ema")


def list_candidates(runs: Mapping[str, dict[str, Any]], differences: Mapping[str, list[str]]) -> list[str]:
    """Return the runs of which only training differs, and whose optimizer and schedule agree in another run."""
    settings = {key: [run.get(name) for name in MULTI_STEP_PARAMETERS] for key, run in runs.items()}
    verified_settings = [settings[key] for key in runs if not differences[key]]
    return [
        key
        for key in runs
        if differences[key] and set(differences[key]) <= {"weights", "curve"} and settings[key] in verified_settings
    ]


def find_rounding_differences(
    root: Path,
    base: str,
    base_directory: Path,
    current_directory: Path,
    runs: Mapping[str, dict[str, Any]],
    differences: Mapping[str, list[str]],
) -> list[str]:
    """Return the candidates whose first step agrees, and whose later steps also differ when `base` is perturbed."""
    if not (keys := list_candidates(runs, differences)):
        return []
    print(f"Probing whether rounding explains the differences of {len(keys)} recipe(s).", flush=True)
    first_steps = {f"{key}-first": runs[key] | {"steps": 1} for key in keys}
    perturbed_runs = {
        f"{key}-perturbed": runs[key] | {"lr": runs[key]["lr"] * (1 + LEARNING_RATE_PERTURBATION)} for key in keys
    }
    reference_directory, first_step_directory = (
        base_directory.with_name(name) for name in ("second base", "second current")
    )
    for directory, revision, probe_runs in (
        (reference_directory, base, first_steps | perturbed_runs),
        (first_step_directory, None, first_steps),
    ):
        comparison.export_code(root, revision, directory)
        comparison.write_probe_study(root, directory, probe_runs, ["psnr"], [])
        comparison.run_probe(directory, reference_directory)

    def is_explained_by_rounding(key: str) -> bool:
        first_step = first_step_directory, f"{key}-first", reference_directory, f"{key}-first"
        perturbation = reference_directory, f"{key}-perturbed", base_directory, key
        if any(comparison.compare_training(*first_step).values()):
            return False
        if any(comparison.compare_training(*perturbation).values()):
            return True
        update_error = comparison.compute_update_error(current_directory, key, base_directory, key)
        tolerance = ROUNDING_ERROR_FACTOR * comparison.compute_update_error(*perturbation)
        return differences[key] == ["weights"] and update_error <= tolerance

    return list(filter(is_explained_by_rounding, keys))
