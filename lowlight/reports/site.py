"""The executed notebooks as one linked static site. Images are embedded and formulas are MathML."""

import html
import re
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from lowlight.files import write_text
from lowlight.reports.results import Results
from lowlight.reports.score_tables import tabulate_scores
from lowlight.reports.solutions import SOLUTION_TAG, SOURCE_CELL_KEY, inline_solution_cells
from lowlight.reports.tables import format_html_table
from lowlight.reports.widget_views import WIDGET_VIEW_MIME_TYPE

PAGE_TEMPLATE = """{% extends 'lab/index.html.j2' %}
{% block html_head_js %}{% endblock %}
{% block jupyter_widgets %}{% endblock %}
{% block html_head_js_mathjax %}{% endblock %}
{% block html_head_js_mermaidjs %}{% endblock %}
{% block extra_css %}<style>
body { max-width: 1200px; margin: auto !important; }
nav { margin: 1em 0; display: flex; gap: 2em; font-family: sans-serif; }
nav a, summary { color: #0173b2; cursor: pointer; }
details { margin: 0 0 1em 12px; font-family: sans-serif; }
math { font-size: 1.15em; }
math[display=block] { margin: 1em 0; }
.jp-RenderedImage img { height: auto; }
</style>{% endblock %}
{% block body_header %}{{ super() }}<nav>{{ resources.navigation | safe }}</nav>{% endblock %}
{% block input_group %}{% if resources.source_cell_key not in cell.metadata %}{{ super() }}{% endif %}{% endblock %}
{% block any_cell %}{% if resources.source_cell_key in cell.metadata %}
<details><summary>Output of the solution</summary>{{ super() }}</details>
{% elif resources.solution_tag in cell.metadata.get('tags', []) %}
<details><summary>Solution</summary>{{ super() }}</details>{% else %}{{ super() }}{% endif %}{% endblock %}
"""


class _MathMLRenderer(IPythonRenderer):
    def block_math(self, body: str) -> str:
        return convert(body, display="block")

    def inline_math(self, body: str) -> str:
        return convert(body)


def write_site(results: Results, output_directory: Path) -> None:
    """Write index.html and a page for each executed notebook to `output_directory`. The pages need no network."""
    study = results.study
    notebook_paths = {path.stem: path for path in (study.outputs_directory / "notebooks").glob("*.ipynb")}
    for run in study.settings.selected:
        if (path := study.get_run_outputs_directory(run, study.settings.seeds[0]) / "07_train.ipynb").exists():
            notebook_paths[f"07_train-{run}"] = path
    notebooks = {name: nbformat.read(notebook_paths[name], 4) for name in sorted(notebook_paths)}
    titles = {name: _get_title(name, notebook) for name, notebook in notebooks.items()}
    links = {name: f'<a href="{name}.html">{html.escape(title)}</a>' for name, title in titles.items()}
    contents_html = "".join(f"<li>{link}</li>" for link in links.values())
    score_table_html = format_html_table(tabulate_scores(results))
    caption = html.escape(results.caption)
    index_html = f"<h1>Low-light image enhancement</h1><p>{caption}</p>{score_table_html}<ul>{contents_html}</ul>"
    pages = {"index": nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(index_html)]), **notebooks}
    links["index"] = '<a href="index.html">Contents</a>'
    page_names = list(pages)
    root_prefix = "../" * (len(study.outputs_directory.relative_to(study.root).parts) + 1)

    exporter = HTMLExporter(raw_template=PAGE_TEMPLATE, exclude_input_prompt=True, exclude_output_prompt=True)
    for page_index, (name, notebook) in enumerate(pages.items()):
        linked_names = dict.fromkeys(["index", *page_names[max(page_index - 1, 0) : page_index + 2]])
        navigation = "".join(links[linked_name] for linked_name in linked_names if linked_name != name)
        notebook.metadata["title"] = titles.get(name, "Low-light image enhancement")
        inline_solution_cells(notebook)
        resources = {"navigation": navigation, "source_cell_key": SOURCE_CELL_KEY, "solution_tag": SOLUTION_TAG}
        page_html, _ = exporter.from_notebook_node(_strip_interactive_outputs(notebook), resources)
        # A notebook's relative links start in notebooks/, and the site is in the study's outputs directory.
        page_html = page_html.replace('<a href="../', f'<a href="{root_prefix}')
        write_text(output_directory / f"{name}.html", page_html)


def _get_title(name: str, notebook: Any) -> str:
    heading = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    run = name.partition("-")[2]
    return f"{heading}: {run}" if run else heading


def _strip_interactive_outputs(notebook: Any) -> Any:
    """Remove widgets and stderr (progress bars) from `notebook`, and render its Markdown cells, in place."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and not cell.source.startswith("<h1>"):
            # An HTML block without blank lines passes through nbconvert's Markdown step unchanged.
            markdown_parser = MarkdownWithMath(renderer=_MathMLRenderer(escape=False, exclude_anchor_links=True))
            cell.source = "<div>" + re.sub(r"\n\s*\n", "\n", markdown_parser.render(cell.source)) + "</div>"
        elif cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                if output.get("data", {}).pop(WIDGET_VIEW_MIME_TYPE, None):
                    output.data.pop("text/plain", None)
    return notebook
