"""The settings of one dataset: its directory names and its split."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from lowlight.config.schema import ValidatedConfig, create_bounded_field
from lowlight.errors import InputError


@dataclass(frozen=True)
class DatasetConfig(ValidatedConfig):
    folders: list[str] = field(default_factory=list)  # custom names of the input and the target directory
    validation_share: float = create_bounded_field(0.08, 0, 0.5)
    test_share: float = create_bounded_field(0.25, 0.001, 0.9)
    fold_count: int | None = create_bounded_field(None, 2)  # replaces `validation_share`

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        config = super().from_dict(values)
        if config.fold_count and "validation_share" in values:
            raise InputError(
                f"Set only one of the parameters 'fold_count' ({config.fold_count}) and 'validation_share' "
                f"({config.validation_share:g}): with folds, the validation split is the held-out fold."
            )
        return config

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters that are in effect, as plans and records store them."""
        unused_name = "validation_share" if self.fold_count else "fold_count"
        return {name: value for name, value in asdict(self).items() if name != unused_name}

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.folders) not in (0, 2) or not all(isinstance(name, str) for name in self.folders):
            raise InputError(f"Parameter 'folders' must name the input and the target directory, got {self.folders}.")


def get_held_out_fold(seed: int, fold_count: int) -> int:
    """Return the index of the fold that is the validation split of a run with `seed`."""
    return seed % fold_count
