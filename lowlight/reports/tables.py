"""Table output as CSV, Markdown, LaTeX and HTML, with text escaped for each format."""

import html
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from lowlight.files import write_text
from lowlight.reports.cells import Cell, expand_cells
from lowlight.reports.labels import get_decimals

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, LaTeX parses [ and * as arguments of the preceding line break
    "*": "{*}",
}
# pdfLaTeX rejects most characters outside ASCII.
LATEX_SYMBOLS = {
    "−": "$-$",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "…": r"\ldots{}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "·": r"$\cdot$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "→": r"$\rightarrow$",
    "†": r"\dag{}",
    "°": r"$^\circ$",
    "²": "$^2$",
    "³": "$^3$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Δ": r"$\Delta$",
    "α": r"$\alpha$",
    "β": r"$\beta$",
    "γ": r"$\gamma$",
    "λ": r"$\lambda$",
    "μ": r"$\mu$",
    "σ": r"$\sigma$",
}
LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
NUMBER_PATTERN = re.compile(r"[-+−]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def attach_caption(table: pd.DataFrame, caption: str) -> pd.DataFrame:
    """Store `caption` in `table.attrs`, as one line. Every format except CSV includes it."""
    table.attrs["caption"] = " ".join(caption.split())
    return table


def get_caption(table: pd.DataFrame) -> str:
    return table.attrs.get("caption", "")


def format_table(table: pd.DataFrame) -> pd.DataFrame:
    """Convert every cell to text. A float gets the decimals of its column, and a missing value becomes a dash."""
    formatted = table.copy()
    for column in table.select_dtypes("float"):
        decimals = get_decimals(table, column)
        formatted[column] = [f"{value:.{decimals}f}" for value in table[column]]
    return formatted.astype(str).mask(table.isna(), "–")


def format_html_table(table: pd.DataFrame, classes: str | None = None) -> str:
    """Return `table` as an HTML table with the CSS `classes`, and with its caption."""
    with pd.option_context("display.max_colwidth", None):
        table_html = _format_markup(table, html.escape, "<b>{}</b>").to_html(index=False, escape=False, classes=classes)
    if caption := get_caption(table):
        return table_html.replace("<thead>", f"<caption>{html.escape(caption)}</caption><thead>", 1)
    return table_html


def write_table(table: pd.DataFrame, output_directory: Path, name: str) -> None:
    """Write `table` to `<name>.csv`, `<name>.md` and `<name>.tex` in `output_directory`.

    The LaTeX file has only a `tabular`, so that it fits any float, and the caption as a comment above it.
    """
    csv_table = _escape_cells(expand_cells(table), _escape_csv_text)
    csv_text = csv_table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    markdown = _format_markup(table, _escape_markdown_text, "**{}**").to_markdown(index=False, disable_numparse=True)
    alignment = "".join("r" if dtype.kind in "if" else "l" for dtype in table.dtypes)
    latex_table = _format_markup(table, _escape_latex_text, r"\textbf{{{}}}")
    latex = latex_table.to_latex(index=False, escape=False, column_format=alignment)
    if caption := get_caption(table):
        markdown += f"\n\n{_escape_markdown_text(caption)}"
        latex = f"% \\caption{{{_escape_latex_text(caption)}}}\n{latex}"
    for suffix, text in ("csv", csv_text), ("md", markdown + "\n"), ("tex", latex):
        write_text(output_directory / f"{name}.{suffix}", text)


def _format_markup(table: pd.DataFrame, escape: Callable[[str], str], bold_template: str) -> pd.DataFrame:
    """Return the escaped text of `table`, with each bold `Cell` formatted by `bold_template`."""
    texts = _escape_cells(format_table(table), escape)
    is_bold = table.map(lambda entry: isinstance(entry, Cell) and entry.is_bold).to_numpy(bool)
    return texts.mask(is_bold, texts.map(bold_template.format))


def _escape_markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)


def _escape_csv_text(text: str) -> str:
    """Keep a formatted number parsable, and quote other text that a spreadsheet would evaluate as a formula."""
    if NUMBER_PATTERN.fullmatch(text):
        return text.replace("−", "-")
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _escape_latex_text(text: str) -> str:
    """Return ASCII LaTeX for `text`. A character with no LaTeX command becomes its code point, such as (U+65E5)."""
    if NUMBER_PATTERN.fullmatch(text):
        text = text.replace("-", "−")
    return "".join(map(_escape_latex_character, unicodedata.normalize("NFC", text)))


def _escape_latex_character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return LATEX_ESCAPES.get(character, character)
    if character in LATEX_SYMBOLS:
        return LATEX_SYMBOLS[character]
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(accents) == 1 and accents[0] in LATEX_ACCENTS:
        return f"\\{LATEX_ACCENTS[accents[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"


def _escape_cells(table: pd.DataFrame, escape: Callable[[str], str]) -> pd.DataFrame:
    def escape_cell(value: object) -> object:
        return escape(" ".join(value.split())) if isinstance(value, str) else value

    return table.map(escape_cell).rename(columns=escape_cell)
