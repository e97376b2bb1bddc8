"""The conventions of all notebooks, their solutions, and notebooks 07, 10 and 13 in a real kernel."""

import re
import shutil
from itertools import pairwise

import nbformat
import papermill
import pytest
import torch
from helpers import ROOT, read_tree, write_result
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from safetensors.torch import load_file

from lowlight.pipeline.notebook_sources import list_notebooks
from lowlight.pipeline.notebooks import execute_notebook
from lowlight.pipeline.output_records import list_changes, list_violations
from lowlight.reports.results import Results
from lowlight.reports.site import write_site
from lowlight.reports.solutions import SOLUTION_OPENING, extract_solution_source
from lowlight.study.workspace import Study
from lowlight.training.loop import train_model

INTERRUPTING_SOURCE = """
import signal
from lowlight.training import resume

resume.SAVE_INTERVAL_SECONDS = 0

def update_display(state, model):
    signal.raise_signal(signal.SIGINT)
"""


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", [])


def list_output_texts(notebook_path):
    outputs = [output for cell in nbformat.read(notebook_path, 4).cells for output in cell.get("outputs", [])]
    return [output.data["text/plain"] for output in outputs if "data" in output]


@pytest.fixture
def study(study_directory):
    shutil.copytree(ROOT / "notebooks", study_directory / "notebooks")
    return Study.open()


@pytest.mark.parametrize("path", list_notebooks(ROOT).values(), ids=lambda path: path.stem)
def test_stored_outputs_are_current_and_can_be_committed(path):
    assert list_changes(ROOT, path) == [], f"Run `make notebooks NAMES={path.stem}`."
    assert list_violations(nbformat.read(path, 4)) == []


@pytest.mark.parametrize("path", list_notebooks(ROOT).values(), ids=lambda path: path.stem)
def test_notebook_hides_its_solutions(path):
    cells = nbformat.read(path, 4).cells
    for cell, next_cell in pairwise(cells):
        assert has_tag(cell, "starter") == bool(extract_solution_source(next_cell)), next_cell.source
    solution_cells = [cell for cell in cells if has_tag(cell, "solution")]
    assert all(cell.metadata.jupyter.source_hidden for cell in solution_cells)
    assert len(solution_cells) + sum(has_tag(cell, "starter") for cell in cells) >= 2


def test_solution_runs_after_the_last_cell_and_the_site_folds_its_output_beside_it(study):
    cells = [
        new_markdown_cell("# Title\n\n[Card](../docs/model-card.md)\n\n```python\nraise NotASolution\n```"),
        new_markdown_cell(
            f"{SOLUTION_OPENING}\n\n```python\nfactor = 1000\n\nprint(factor * value)\n```\n\n</details>"
        ),
        new_markdown_cell("Next exercise"),
        new_code_cell("value = 4321"),
    ]
    metadata = nbformat.read(ROOT / "notebooks/13_your_idea.ipynb", 4).metadata
    nbformat.write(new_notebook(cells=cells, metadata=metadata), study.root / "notebooks/example.ipynb")
    execute_notebook(study, "example", study.outputs_directory / "notebooks")
    write_result(study, "gamma", [{"image": "test/0", "split": "test", "scene": "0", "psnr": 20.0}])
    site_directory = study.outputs_directory / "site"
    write_site(Results(study), site_directory)

    page = (site_directory / "example.html").read_text()
    code_fold, output_fold = re.findall("<details>.*?</details>", page.partition("Next exercise")[0], re.DOTALL)
    assert "factor" in code_fold
    assert "```" not in code_fold
    assert "4321000" in output_fold
    assert "factor" not in output_fold
    [link] = re.findall(r'href="([^"]*model-card.md)"', page)
    assert (site_directory / link).resolve() == (study.root / "docs/model-card.md").resolve()


def test_interrupted_training_fails_without_a_traceback_and_resumes_to_the_same_weights(study, tmp_path):
    notebook = nbformat.read(study.root / "notebooks/07_train.ipynb", 4)
    training_index = max(index for index, cell in enumerate(notebook.cells) if has_tag(cell, "trains"))
    notebook.cells.insert(training_index, new_code_cell(INTERRUPTING_SOURCE))
    nbformat.write(notebook, tmp_path / "interrupted.ipynb")
    executed_path = tmp_path / "executed.ipynb"
    with pytest.raises(papermill.PapermillExecutionError):
        papermill.execute_notebook(
            tmp_path / "interrupted.ipynb", executed_path, {"changes": {}}, cwd=study.root, progress_bar=False
        )
    assert list_output_texts(executed_path)[-1].startswith("Stopped at step 2; run again to continue.")
    assert '"output_type": "error"' not in executed_path.read_text()
    assert list(study.cache_directory.glob("resume/*.pt"))

    execute_notebook(study, "07_train", tmp_path, changes={})
    assert not list(study.cache_directory.glob("resume/*.pt"))
    assert any(text.endswith("differs from ours by 0.0%.") for text in list_output_texts(tmp_path / "07_train.ipynb"))
    expected_path = tmp_path / "expected.safetensors"
    train_model(study.settings.resolve_recipe("gainnet"), study.scan_dataset(), expected_path, tmp_path)
    [checkpoint] = study.root.glob("outputs/by-hand/*/model.safetensors")
    torch.testing.assert_close(load_file(checkpoint), load_file(expected_path), rtol=0, atol=0)


def test_ideas_get_intervals_over_three_seeds_and_leave_the_study_unchanged(study, tmp_path_factory):
    def read_study_files():
        return {path: data for path, data in read_tree(study.root).items() if study.cache_directory not in path.parents}

    expected_files = read_study_files()
    output_directory = tmp_path_factory.mktemp("executed")
    execute_notebook(study, "13_your_idea", output_directory, steps=2, split="test")
    assert read_study_files() == expected_files
    text = "\n".join(list_output_texts(output_directory / "13_your_idea.ipynb"))
    assert "The pairs are synthetic" in text
    for run in "idea-loss", "idea-model":
        [(low, high)] = re.findall(rf"{run}: any true difference from (\S+) to (\S+) fits .* and 3 seeds\.", text)
        assert float(low) < float(high)  # a run equal to the baseline would have an empty interval


def test_figures_show_the_shipped_weights_without_checkpoints_and_keep_them_out_of_results(study, tmp_path):
    write_result(study, "gamma", [{"image": "test/0", "split": "test", "scene": "0", "psnr": 20.0}])
    study.scan_dataset().save_index(study.results_directory / "pairs.json")
    execute_notebook(study, "10_figures", tmp_path, **study.selection, save_to="results/figures")
    assert any("the shipped weights" in text for text in list_output_texts(tmp_path / "10_figures.ipynb"))
    assert (study.outputs_directory / "grids/shipped-0.png").exists()
    assert {path.stem for path in study.root.glob("results/figures/*")} == {"scores-by-image"}
