"""Never stale: what invalidates a result, and what does not."""

import shutil
import tomllib

import pytest
import torch
from helpers import ROOT, edit_params, run_command

from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.files import read_json, write_json
from lowlight.pipeline import plan
from lowlight.study import provenance, runs, scoring
from lowlight.study.model_files import hash_model_files
from lowlight.study.provenance import (
    PACKAGE_DIRECTORY,
    TRAINING_NOTEBOOK,
    UNHASHED_MODULES,
    hash_package,
    hash_study_source,
)
from lowlight.study.workspace import Study

CUSTOM_MODEL = """
from pathlib import Path
import torch
import sibling

OFFSET = float(Path("tables/at_import.txt").read_text())

class Model(torch.nn.Module):
    def __init__(self, table):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(float(Path("tables/at_init.txt").read_text())))

    def forward(self, images):
        return images * self.gain * float(Path("tables/at_forward.txt").read_text())
"""


def copy_package(directory):
    return shutil.copytree(PACKAGE_DIRECTORY, directory / "lowlight", ignore=shutil.ignore_patterns("weights", "*.pyc"))


def append_text(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    "name",
    ["io/readers.py", "study/runs.py", "config/recipe.py", "models/cidnet.py", "ops/new_module.py", "data/table.csv"],
)
def test_package_hash_changes_with_any_file_below_the_top_layer(name, tmp_path):
    package = copy_package(tmp_path)
    assert hash_package(package) == hash_package()
    append_text(package / name, "LIMIT = 1\n")
    assert hash_package(package) != hash_package()


def test_package_hash_ignores_comments_docstrings_backups_and_reports(tmp_path):
    package = copy_package(tmp_path)
    append_text(package / "study/runs.py", '\n\n# A comment.\n"""A docstring."""\n')
    for name in "reports/plots.py", "runs.py~", "runs.py.orig", ".runs.py.swp":
        append_text(package / name, "LIMIT = 1\n")
    assert hash_package(package) == hash_package()


def test_python_hash_distinguishes_falsy_constants(tmp_path):
    hashes = set()
    for index, literal in enumerate(["0", "0.0", "False", "None", "''", "[]", "()"]):
        (path := tmp_path / f"{index}.py").write_text(f"value = {literal}")
        hashes.add(provenance.hash_dependency(path))
    assert len(hashes) == 7


def test_unhashed_modules_are_the_top_layers_of_the_import_contract():
    [contract] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    module_names = UNHASHED_MODULES - {"weights"}
    assert set(contract["layers"][: len(module_names)]) == module_names


def test_only_training_cells_of_the_notebook_count(tmp_path):
    notebook = read_json(ROOT / TRAINING_NOTEBOOK)
    for is_training_cell in False, True:
        for cell in notebook["cells"]:
            if ("trains" in cell["metadata"].get("tags", [])) == is_training_cell:
                cell["source"].append("\nlimit = 1")
        write_json(tmp_path / TRAINING_NOTEBOOK, notebook)
        assert (hash_study_source(tmp_path) != hash_study_source(ROOT)) == is_training_cell


def test_image_caches_are_keyed_by_the_code_and_older_ones_are_pruned(study_directory, monkeypatch):
    opened = Study.open()
    opened.scan_dataset()
    old_cache = opened.pixel_cache_directory
    monkeypatch.setattr("lowlight.study.workspace.hash_package", lambda: "edited-reader")
    assert not opened.pixel_cache_directory.exists()
    opened.scan_dataset()
    plan.prune_image_caches(opened)
    assert not old_cache.exists()
    assert opened.pixel_cache_directory.exists()


def test_model_files_include_everything_that_a_custom_model_reads(tmp_path):
    files = {
        "my_models/__init__.py": "",
        "my_models/net.py": CUSTOM_MODEL,
        "my_models/curve.bin": "1",
        "sibling.py": "",
    }
    files |= {f"tables/{name}.txt": "1" for name in ("at_import", "at_init", "at_forward", "in_options")}
    for name, text in (files | {"tables/unused.txt": "1"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    recipe = Recipe("my_models.net:Model", {"table": "tables/in_options.txt"}, steps=1)
    hashes = hash_model_files(tmp_path, "my_models", recipe)
    assert hashes.keys() == files.keys()

    source = provenance.CurrentSource(tmp_path)
    record = {"recipe": vars(recipe), "data": "", "source": source.hash, "model_files": hashes}
    assert source.list_changes(record, recipe, "") == []
    (tmp_path / "tables/at_forward.txt").write_text("2")
    assert source.list_changes(record, recipe, "") == ["tables/at_forward.txt"]


def test_plan_of_another_dataset_follows_its_settings(study_directory):
    entries = []
    for test_share in 0.25, 0.5:
        edit_params(
            study_directory,
            lambda p, share=test_share: p.update(elsewhere=["x"], datasets={"x": {"test_share": share}}),
        )
        plan.write_plan(opened := Study.open())
        entries.append((opened.results_directory / "plan/elsewhere/x.json").read_bytes())
    assert entries[0] != entries[1]


def test_stage_reads_the_plan_and_not_later_settings(study_directory):
    plan.write_plan(opened := Study.open())
    edit_params(study_directory, lambda params: params["runs"]["gainnet"].update(lr=0.5))
    run_plan = plan.read_plan(Study.open(), "runs/gainnet")
    assert plan.parse_planned_recipe(run_plan, 3) == opened.settings.resolve_recipe("gainnet", 3)


def test_stage_refuses_a_plan_of_other_code(study_directory):
    plan.write_plan(opened := Study.open())
    shutil.copytree(ROOT / "notebooks", study_directory / "notebooks")
    with pytest.raises(InputError, match="changed since the plan"):
        plan.read_plan(opened, "scoring")


def test_training_refuses_code_that_was_edited_after_its_import(study_directory, monkeypatch):
    opened = Study.open()
    monkeypatch.setattr(runs, "hash_package", lambda: "edited")
    with pytest.raises(InputError, match="Restart the kernel"):
        runs.hash_run_sources(opened, opened.settings.resolve_recipe("gainnet"))


def test_train_command_trains_again_if_its_checkpoint_was_deleted(study_directory):
    def train_gainnet():
        runs.train_standalone(Study.open(), "gainnet", 0, None, torch.device("cpu"), 10)
        [checkpoint] = study_directory.glob("outputs/by-hand/*/model.safetensors")
        return checkpoint

    checkpoint = train_gainnet()
    modification_time = checkpoint.stat().st_mtime_ns
    assert train_gainnet().stat().st_mtime_ns == modification_time
    checkpoint.unlink()
    assert scoring.has_scores(train_gainnet().parent)


def test_train_command_runs_the_package_copy_of_its_study(study_directory):
    append_text(copy_package(study_directory) / "study/runs.py", "raise SystemExit('the copy ran')\n")
    assert (
        "the copy ran"
        in run_command("lowlight", "train", "gainnet", cwd=study_directory / "data", expect_success=False).stderr
    )


def test_study_refuses_an_imported_package_that_differs_from_its_copy(study_directory):
    package = copy_package(study_directory)
    Study.open()
    append_text(package / "study/runs.py", "LIMIT = 1\n")
    with pytest.raises(InputError, match="differs from the imported"):
        Study.open()
