"""The committed findings of a notebook on real photos, displayed beside those on the selected dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from IPython.display import Image, display

from lowlight.data.specs import get_dataset_spec
from lowlight.reports.notebook import display_text
from lowlight.study.workspace import Study

RECORDED_PROFILE = "laptop"
RECORDED_DATASET = "lol-v1"
RECORDED_LABEL = f"Recorded on {RECORDED_DATASET} (real photos)"
FIGURE_WIDTH_PIXELS = 900


def is_recorded_study(study: Study) -> bool:
    """Return whether `study` is the one that also saves the tables and figures that depend on no study."""
    return (study.settings.profile, study.settings.dataset) == (RECORDED_PROFILE, RECORDED_DATASET)


@dataclass(frozen=True)
class Findings:
    """Displays what the notebook `notebook_name` saved for `RECORDED_DATASET`, and labels each result with its data.

    Recorded files are omitted if `show_recorded` is false, or if the study has selected that dataset.
    """

    study: Study
    notebook_name: str
    show_recorded: bool = True

    @property
    def current_label(self) -> str:
        dataset_name = self.study.settings.dataset
        suffix = " (synthetic pairs)" if get_dataset_spec(dataset_name).is_synthetic else ""
        return f"Measured on {dataset_name}{suffix}"

    def display_tables(self, name: str, table: pd.DataFrame, display_table: Callable[[pd.DataFrame], None]) -> None:
        """Call `display_table` on the recorded table `name` and then on `table`, each below its label."""
        if path := self._find_recorded_file(f"{name}.csv"):
            _display_label(RECORDED_LABEL)
            display_table(pd.read_csv(path))
        _display_label(self.current_label)
        display_table(table)

    def display_recorded_figure(self, name: str) -> None:
        """Display the recorded figure `name` below its label."""
        if path := self._find_recorded_file(f"{name}.png"):
            _display_label(RECORDED_LABEL)
            display(Image(path.read_bytes(), width=FIGURE_WIDTH_PIXELS))

    def _find_recorded_file(self, filename: str) -> Path | None:
        """Return the path of a recorded file, or None if it is omitted or absent. An absent file displays a message."""
        if not self.show_recorded or self.study.settings.dataset == RECORDED_DATASET:
            return None
        relative_path = Path("results", RECORDED_PROFILE, RECORDED_DATASET, self.notebook_name, filename)
        if (path := self.study.root / relative_path).exists():
            return path
        display_text(
            f"{relative_path.as_posix()} does not exist. `make study PROFILE={RECORDED_PROFILE}` generates it."
        )
        return None


def _display_label(label: str) -> None:
    display_text(f"▸ {label}:")
