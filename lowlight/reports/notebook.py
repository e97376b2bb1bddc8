"""Notebook output: computed text, tables and figures."""

import html
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import matplotlib.pyplot as plt
import pandas as pd
from IPython import get_ipython
from IPython.display import HTML
from IPython.display import display as display_output

from lowlight.errors import InputError
from lowlight.reports.results import Results
from lowlight.reports.tables import format_html_table, write_table

MATHJAX_IGNORE_CLASSES = "tex2jax_ignore mathjax_ignore"


def format_html_text(text: str, tag: str = "span") -> str:
    """Return `text` in the HTML element `tag`, without HTML or MathJax interpretation."""
    return f'<{tag} class="{MATHJAX_IGNORE_CLASSES}">{html.escape(text)}</{tag}>'


def display_text(text: str) -> None:
    """Display `text` as a paragraph."""
    display_output({"text/html": format_html_text(text, "p"), "text/plain": text}, raw=True)


def hide_input_error_tracebacks() -> None:
    """Display only the message of an `InputError`. Its cell still fails. Without an IPython shell, do nothing."""
    if shell := get_ipython():
        shell.set_custom_exc((InputError,), lambda *_, **__: shell.showtraceback(exception_only=True))


def display_link(text: str, path: Path) -> None:
    """Display a link from a notebook in `notebooks/` to `path`, which is relative to the study."""
    link_html = f'<p><a href="../{quote(path.as_posix())}">{format_html_text(text)}</a></p>'
    display_output({"text/html": link_html, "text/plain": f"{text}: {path.as_posix()}"}, raw=True)


def display_results_caption(results: Results) -> None:
    """Display the caption of `results`, and the notebook parameters that select each of the study's other results."""
    display_text(results.caption)
    directories = sorted(path.parent for path in results.study.root.glob("results/*/*/references"))
    selections = [
        f'profile = "{directory.parent.name}", dataset = "{directory.name}"'
        for directory in directories
        if directory != results.study.results_directory
    ]
    if selections:
        display_text(f"For other results, set one of these in the first cell: {'; '.join(selections)}.")


@dataclass(frozen=True)
class ReportWriter:
    """Displays tables and figures, and saves them in `output_directory` unless it is None."""

    output_directory: Path | str | None = None

    def write_table(self, table: pd.DataFrame, name: str, display: bool = True) -> None:
        """Save `table` as CSV, Markdown and LaTeX, and display it if `display` is true."""
        if self.output_directory:
            write_table(table, Path(self.output_directory), name)
        if display:
            display_output(HTML(format_html_table(table, MATHJAX_IGNORE_CLASSES)))

    def write_figure(self, name: str) -> None:
        """Save the current figure as PDF and PNG, and display it."""
        if self.output_directory:
            Path(self.output_directory).mkdir(parents=True, exist_ok=True)
            # Otherwise savefig applies the style's constrained layout to a figure with explicit axes positions.
            with plt.rc_context({"figure.constrained_layout.use": False}):
                plt.savefig(Path(self.output_directory) / f"{name}.pdf", metadata={"CreationDate": None})
                plt.savefig(Path(self.output_directory) / f"{name}.png", dpi=150)
        plt.show()
