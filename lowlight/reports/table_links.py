"""Links from a notebook to its saved tables that are too long to display."""

from pathlib import Path

from lowlight.reports.notebook import display_link, display_text
from lowlight.study.workspace import Study


def display_table_link(study: Study, directory: Path, name: str, is_being_saved: bool) -> None:
    """Link to the table `name` in `directory` or, if it is absent and not being saved, state what saves it."""
    path = directory / f"{name}.md"
    if is_being_saved or path.exists():
        display_link(f"The full table: {path.name}", path.relative_to(study.root))
    else:
        display_text(f"`make study` saves the full table as {path.name}.")
