"""Selection of the shipped weights by the data in their training records."""

from pathlib import Path

from lowlight.inference.enhancement import DEFAULT_MODEL
from lowlight.models.checkpoints import list_pretrained_weights, read_metadata
from lowlight.reports.stored import read_data_hash


def select_pretrained_weights(results_directory: Path) -> list[str]:
    """Name the shipped weights that were trained on the data of `results_directory`, and then the default model.

    The data is identified by its hash, which covers the split. If no weights were trained on it, name them all.
    """
    data_hash = read_data_hash(results_directory)
    paths = list_pretrained_weights()
    names = [name for name, path in paths.items() if read_metadata(path)["data"] == data_hash]
    return [*(name for name in names or paths if name != DEFAULT_MODEL), DEFAULT_MODEL]
