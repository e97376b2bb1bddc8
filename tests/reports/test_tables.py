import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, run_command
from nbconvert.filters import markdown2html

from lowlight.metrics import METRICS
from lowlight.reports.cells import create_score_cell, mark_best_cells
from lowlight.reports.tables import (
    LATEX_ACCENTS,
    LATEX_SYMBOLS,
    attach_caption,
    format_html_table,
    format_table,
    write_table,
)

COMMITTED_LATEX_PATHS = sorted(
    path for path in ROOT.glob("results/**/*.tex") if "quick" not in path.relative_to(ROOT).parts
)
requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")


@pytest.fixture
def table_path(tmp_path):
    """Write a table whose text has markup of every format, and return its path without a suffix."""
    table = pd.DataFrame({"Method": ["=1+1", "<b>a|b_c</b> $5 & 1% \\x"], "PSNR (dB)": [-1.234, np.nan]})
    write_table(table, tmp_path, "table")
    return tmp_path / "table"


def test_csv_escapes_formula_prefix(table_path):
    assert table_path.with_suffix(".csv").read_text().splitlines()[1] == "'=1+1,-1.234"


def test_markdown_escapes_markup(table_path):
    rendered_html = markdown2html(table_path.with_suffix(".md").read_text())
    assert rendered_html.count("<td") == 4
    assert "<b>" not in rendered_html
    assert "-1.23<" in rendered_html


def test_latex_escapes_special_characters(table_path):
    expected = r"\textless{}b\textgreater{}a\textbar{}b\_c\textless{}/b\textgreater{} \$5 \& 1\% \textbackslash{}x"
    assert expected in table_path.with_suffix(".tex").read_text()


def test_csv_keeps_formatted_numbers_parsable(tmp_path):
    write_table(pd.DataFrame({"Gain": ["+0.33", "−0.01", "-2e-3"], "Label": ["+1+1", "-a", "@b"]}), tmp_path, "table")
    table = pd.read_csv(tmp_path / "table.csv")
    assert list(table.Gain) == [0.33, -0.01, -0.002]
    assert list(table.Label) == ["'+1+1", "'-a", "'@b"]


def test_latex_replaces_characters_outside_ascii(tmp_path):
    write_table(pd.DataFrame({"a − b": ["2×3 é 日"], "PSNR (dB)": [-1.234]}), tmp_path, "table")
    latex = (tmp_path / "table.tex").read_text("ascii")
    assert "a $-$ b" in latex
    assert r"2$\times$3 \'{e} (U+65E5) & $-$1.23" in latex


@requires_pdflatex
def test_latex_compiles_with_pdflatex(table_path, tmp_path):
    cells = [
        "[1] 日本",
        "* ~ ^ # {",
        "".join(LATEX_SYMBOLS),
        *(f"{base}{accent}" for base in "acns" for accent in LATEX_ACCENTS),
    ]
    write_table(pd.DataFrame({"Text": cells}), tmp_path, "symbols")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\input{symbols}\end{document}"
    )
    run_command("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex", cwd=tmp_path)


@requires_pdflatex
def test_committed_latex_compiles_with_pdflatex(tmp_path):
    tables = "\\clearpage\n".join(path.read_text().replace(r"% \caption", "", 1) for path in COMMITTED_LATEX_PATHS)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    run_command("pdflatex", "-interaction=batchmode", "-halt-on-error", "paper.tex", cwd=tmp_path)


def test_committed_latex_is_ascii_with_a_cell_for_each_column():
    assert COMMITTED_LATEX_PATHS
    for path in COMMITTED_LATEX_PATHS:
        latex = path.read_text("utf-8")
        assert latex.isascii(), path
        [alignment] = re.findall(r"\\begin{tabular}{(\w+)}", latex)
        cell_counts = {len(re.split(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith(r"\\")}
        assert cell_counts == {len(alignment)}, path


def test_cells_are_bold_text_in_markup_and_numbers_in_csv(tmp_path):
    metric = METRICS["dists"]
    cells = [create_score_cell(0.1, metric, 0.02), create_score_cell(0.3, metric), create_score_cell(np.nan, metric)]
    table = pd.DataFrame({"Method": ["**a**", "<i>b</i>", "c"], "DISTS": cells})
    table = attach_caption(mark_best_cells(table, {"DISTS": metric}, pd.Series([0, 0, 0])), "<i>5%</i>\nof it")
    write_table(table, tmp_path, "table")
    assert (tmp_path / "table.csv").read_text() == "Method,DISTS,DISTS SD\n**a**,0.1,0.02\n<i>b</i>,0.3,\nc,,\n"
    latex = (tmp_path / "table.tex").read_text()
    assert re.findall(r"\\textbf{(.*?)}", latex) == [r"0.100 $\pm$ 0.020"]
    assert latex.splitlines()[0].endswith(r"5\%\textless{}/i\textgreater{} of it}")
    for table_html in markdown2html((tmp_path / "table.md").read_text()), format_html_table(table):
        assert re.findall("<(?:b|strong)>(.*?)<", table_html) == ["0.100 ± 0.020"]
        assert "&lt;i&gt;5%&lt;/i&gt; of it" in table_html
        assert "<i>" not in table_html


@pytest.mark.parametrize(("column", "expected"), [("Gain (dB)", "0.12"), ("Seconds", "0.123")])
def test_format_table_uses_decimals_of_unit(column, expected):
    assert format_table(pd.DataFrame({column: [0.123456]}))[column].item() == expected


def test_format_table_uses_decimals_of_metric(monkeypatch):
    monkeypatch.setitem(METRICS, "ssim", replace(METRICS["ssim"], decimals=5))
    assert format_table(pd.DataFrame({"SSIM": [0.123456]})).SSIM.item() == "0.12346"
