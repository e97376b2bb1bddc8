"""`make notebooks` on small notebooks in a real kernel, and the dependencies of stored outputs and of stages."""

import base64
import io
import json
import shutil

import nbformat
import numpy as np
import pytest
import yaml
from helpers import ROOT, edit_params, read_tree, run_command
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from lowlight.data.synthetic import load_sample_image
from lowlight.errors import InputError
from lowlight.files import write_text
from lowlight.ops.conversion import to_array
from lowlight.pipeline.notebook_sources import write_source_hashes
from lowlight.pipeline.output_records import RECORD_KEY, list_changes, list_violations
from lowlight.pipeline.stored_outputs import store_outputs
from lowlight.reports.output_images import compress_output_images
from lowlight.reports.widget_views import INTERACTIVE_FIGURE_TEXT, WIDGET_VIEW_MIME_TYPE
from lowlight.study.provenance import hash_study_source
from lowlight.study.workspace import Study

SCORES = "results/laptop/lol-v1/runs/a/seed-0/scores.csv"
EXAMPLE_SOURCE = f"""
import base64, io, sys
from pathlib import Path
from PIL import Image
from lowlight.study.workspace import Study

print("progress", file=sys.stderr)
Path("results/equivalent-sources.json").read_text()
list(Path("lowlight/weights").glob("*"))
Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "jpeg")
view = {{"model_id": "0"}}
still = {{"image/jpeg": base64.b64encode(buffer.getvalue()).decode(), "text/plain": "{INTERACTIVE_FIGURE_TEXT}"}}
display({{"{WIDGET_VIEW_MIME_TYPE}": view}} | still, raw=True)
Study.open().settings.dataset, Path("data").exists(), Path("outputs").exists(), Path("{SCORES}").read_text()
"""


def write_notebook(root, cells, name="01_example"):
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    path = root / "notebooks" / f"{name}.ipynb"
    write_text(path, nbformat.writes(new_notebook(cells=cells, metadata=metadata)))
    return path


def edit_notebook(path, change):
    notebook = nbformat.read(path, 4)
    change(notebook)
    nbformat.write(notebook, path)


def create_repository(root):
    shutil.copy(ROOT / "params.yaml", root)
    run_command("git", "init", cwd=root)
    return root


@pytest.fixture(scope="module")
def stored_study(tmp_path_factory):
    """A study that selects a real dataset and has it, with one notebook whose outputs are stored."""
    root = create_repository(tmp_path_factory.mktemp("stored"))
    edit_params(root, lambda params: params.update(profile="laptop", dataset="lol-v1"))
    unread_files = "data/lol-v1/1.png", "outputs/1.png", "results/claims.md", "lowlight/weights/a.safetensors"
    for filename in SCORES, "results/equivalent-sources.json", *unread_files:
        write_text(root / filename, "20")
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell(EXAMPLE_SOURCE),
        new_code_cell("import time; time.time()", metadata={"tags": ["timing"]}),
        new_code_cell("'the answer'", metadata={"tags": ["solution"]}),
    ]
    store_outputs(root, write_notebook(root, cells))
    return root


@pytest.fixture
def notebook_path(stored_study, tmp_path):
    return shutil.copytree(stored_study, tmp_path / "study") / "notebooks/01_example.ipynb"


def test_notebook_runs_on_the_synthetic_dataset_without_data_or_outputs(notebook_path):
    result = nbformat.read(notebook_path, 4).cells[1].outputs[-1]
    assert result.data["text/plain"] == "('quick', False, False, '20')"


def test_widget_views_stderr_timings_and_answers_are_not_stored(notebook_path):
    _, example_cell, timing_cell, solution_cell = nbformat.read(notebook_path, 4).cells
    assert [list(output.data) for output in example_cell.outputs] == [["image/png", "text/plain"], ["text/plain"]]
    assert timing_cell.outputs == []
    assert solution_cell.outputs == []


def test_storing_again_changes_no_byte(notebook_path):
    expected = notebook_path.read_bytes()
    store_outputs(notebook_path.parents[1], notebook_path)
    assert notebook_path.read_bytes() == expected


@pytest.mark.parametrize(
    ("filename", "expected_changes"),
    [
        (SCORES, ["results/*/*/runs/*/*/scores.csv"]),
        ("results/paper/lol-v2-real/runs/new/seed-3/scores.csv", ["results/*/*/runs/*/*/scores.csv"]),
        ("lowlight/weights/a.safetensors", ["lowlight/weights/*.safetensors"]),
        ("results/quick/quick/runs/a/seed-0/scores.csv", []),
        ("results/claims.md", []),
        ("results/equivalent-sources.json", []),
    ],
)
def test_only_files_that_the_notebook_reads_outdate_it(notebook_path, filename, expected_changes):
    root = notebook_path.parents[1]
    write_text(root / filename, "21")
    assert list_changes(root, notebook_path) == expected_changes


@pytest.mark.parametrize(
    ("change", "expected_changes"),
    [
        (lambda notebook: notebook.cells[0].update(source="# Another title"), []),
        (lambda notebook: notebook.cells[2].update(source="1"), ["code"]),
        (lambda notebook: notebook.cells[1].outputs.pop(), ["outputs"]),
        (lambda notebook: notebook.metadata.pop(RECORD_KEY), ["no stored outputs"]),
    ],
)
def test_code_and_outputs_outdate_a_notebook_and_prose_does_not(notebook_path, change, expected_changes):
    edit_notebook(notebook_path, change)
    assert list_changes(notebook_path.parents[1], notebook_path) == expected_changes


@pytest.mark.parametrize(
    ("source", "message"),
    [("import os; os.makedirs('data/lol-v1')", "reads dataset lol-v1"), ("import os; os.getcwd()", "absolute path")],
)
def test_real_dataset_or_path_is_an_error_that_keeps_the_notebook(tmp_path, source, message):
    path = write_notebook(create_repository(tmp_path), [new_code_cell(source)])
    expected = path.read_bytes()
    with pytest.raises(InputError, match=message):
        store_outputs(tmp_path, path)
    assert path.read_bytes() == expected


def test_benchmark_notebook_gets_its_recorded_tables_without_execution(tmp_path):
    source = "raise SystemExit\nwriter.write_table(table, 'absent')\nwriter.write_table(table, 'machine')"
    path = write_notebook(tmp_path, [new_code_cell(source)], "11_speed")
    with pytest.raises(InputError, match="make benchmark"):
        store_outputs(tmp_path, path)
    write_text(tmp_path / "results/speed/machine.md", "| Machine |")
    store_outputs(tmp_path, path)
    _, table_output = nbformat.read(path, 4).cells[0].outputs
    assert table_output.data["text/markdown"] == "| Machine |"
    write_text(tmp_path / "results/speed/machine.md", "| Another |")
    assert list_changes(tmp_path, path) == ["results/speed/*.md"]


@pytest.mark.parametrize(
    ("data", "expected_count"),
    [
        ({"text/html": '<a href="../results/a/b.md">runs/*/a/b, 1/2 / 3/4, https://example.org/a/b</a>'}, 0),
        ({"text/html": "<p>/home/me/photo.jpg</p>"}, 1),
        ({"text/plain": r"C:\Users\me"}, 1),
        ({"text/plain": "2026-01-02 03:04:05"}, 1),
        ({"text/plain": "<Legend at 0x7f00>"}, 1),
        ({WIDGET_VIEW_MIME_TYPE: {}}, 1),
        ({"text/plain": " " * 10**6}, 1),
    ],
)
def test_violations_are_detected(data, expected_count):
    notebook = new_notebook(cells=[new_code_cell(outputs=[new_output("display_data", data)])])
    assert len(list_violations(notebook)) == expected_count


def create_image_notebook(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    output = new_output("display_data", {"image/png": base64.b64encode(buffer.getvalue()).decode()})
    return new_notebook(cells=[new_code_cell(outputs=[output])])


@pytest.mark.parametrize(
    ("pixels", "expected_type"),
    [(255 * np.eye(600, dtype=np.uint8), "image/png"), (to_array(load_sample_image("rocket")), "image/jpeg")],
    ids=["line", "photo"],
)
def test_only_a_chart_gets_a_palette(pixels, expected_type):
    [output] = compress_output_images(create_image_notebook(pixels), 10**6).cells[0].outputs
    assert list(output.data) == [expected_type]


def test_photo_is_compressed_only_as_far_as_the_limit_requires():
    notebook = create_image_notebook(to_array(load_sample_image("rocket")))
    best_size = len(nbformat.writes(compress_output_images(notebook, 10**6)))
    reduced_size = len(nbformat.writes(compress_output_images(notebook, best_size)))
    assert best_size / 2 < reduced_size < best_size


def test_stages_depend_on_notebook_sources_and_not_on_outputs(study_directory):
    stages = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
    assert '"notebooks' not in json.dumps([stage.get("deps") for stage in stages.values()])
    path = shutil.copytree(ROOT / "notebooks", study_directory / "notebooks") / "07_train.ipynb"
    study = Study.open()

    def read_hashes():
        write_source_hashes(study)
        return hash_study_source(study.root), read_tree(study.outputs_directory / "notebook-sources")

    def simulate_execution(notebook):
        notebook.metadata.language_info.version = "3"
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(execution_count=99, outputs=[new_output("stream", text="text")])
                cell.metadata.scrolled = True

    expected_source_hash, expected_files = read_hashes()
    edit_notebook(path, simulate_execution)
    assert read_hashes() == (expected_source_hash, expected_files)
    edit_notebook(path, lambda notebook: notebook.cells.append(new_markdown_cell("The site shows this.")))
    source_hash, files = read_hashes()
    assert source_hash == expected_source_hash
    assert [name.stem for name in files if files[name] != expected_files[name]] == ["07_train"]


def test_gray_ramp_is_not_posterized():
    pixels = np.random.default_rng(0).permutation(np.tile(np.arange(256, dtype=np.uint8), (64, 1)), axis=1)
    [output] = compress_output_images(create_image_notebook(pixels), 10**6).cells[0].outputs
    [content] = output.data.values()
    stored_pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(content))).convert("L"))
    assert len(np.unique(stored_pixels)) > 200
