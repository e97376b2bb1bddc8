"""Fetching all that a study's selected runs need from the network, for a machine that has no connection."""

from collections.abc import Iterator

from lowlight.data.downloads import ensure_dataset
from lowlight.losses.composite import list_hub_files
from lowlight.metrics.perceptual import download_metric_weights
from lowlight.study.workspace import Study


def prefetch_study(study: Study) -> Iterator[str]:
    """Download the missing weights and datasets. Yield the local path of each, once it exists."""
    settings = study.settings
    recipes = [settings.resolve_recipe(run) for run in settings.selected]
    for hub_file in dict.fromkeys(hub_file for recipe in recipes for hub_file in list_hub_files(recipe.loss_config)):
        yield hub_file.fetch_path()
    validation_metrics = [name for recipe in recipes for name in recipe.validation_metrics]
    yield from download_metric_weights([*settings.scored_metrics, *validation_metrics])
    for name in settings.dataset, *settings.elsewhere:
        ensure_dataset(name, directory := study.root / "data" / name)
        yield str(directory)
