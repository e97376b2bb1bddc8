"""The scale of the training behind a score: its steps, batch, crop, width and seeds."""

from collections import defaultdict
from collections.abc import Iterable

from lowlight.config.recipe import Recipe
from lowlight.reports.results import Results

MAX_LISTED_RUNS = 3


def describe_width(recipe: Recipe) -> str:
    return f"width {recipe.options['width']}" if "width" in recipe.options else "full width"


def describe_recipe_scale(recipe: Recipe) -> str:
    duration = f"{recipe.epochs:,} epochs" if recipe.epochs else f"{recipe.steps:,} steps"
    scale = f"{duration} of {recipe.batch}×{recipe.crop}×{recipe.crop}, {describe_width(recipe)}"
    return f"fine-tuned from trained weights for {scale}" if recipe.init_checkpoint else scale


def describe_run_scale(results: Results, method: str) -> str:
    """Return the scale of the scored trainings of `method`, or "" if it has none."""
    if not (seed_count := sum(run == method for run, _ in results.records)):
        return ""
    return f"{describe_recipe_scale(results.get_recipe(method))}, {seed_count} seed{'s' if seed_count > 1 else ''}"


def describe_study_scale(results: Results, methods: Iterable[str]) -> str:
    """Return the most frequent scale among `methods`, followed by each other scale with its runs."""
    labels_by_scale = defaultdict(list)
    for method in dict.fromkeys(methods):
        if scale := describe_run_scale(results, method):
            labels_by_scale[scale].append(results.get_label(method))
    scales = sorted(labels_by_scale, key=lambda scale: -len(labels_by_scale[scale]))
    parts = [f"Profile {results.study.settings.profile}: {scales[0] if scales else 'no trained run'}"]
    for scale in scales[1:]:
        labels = labels_by_scale[scale]
        parts.append(f"{', '.join(labels) if len(labels) <= MAX_LISTED_RUNS else f'{len(labels)} runs'}: {scale}")
    return "; ".join(parts) + "."
