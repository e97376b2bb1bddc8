import json
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from dvc.utils.serialize import parse_yaml
from helpers import ROOT, edit_params, run_command

from lowlight.config.recipe import Recipe
from lowlight.config.settings import Settings
from lowlight.data.specs import DATASETS
from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.study.workspace import Study

RELEASED_PARAMS = Path(__file__).with_name("released_params.yaml")  # a frozen copy; do not update it


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda params: params["runs"]["cidnet"].update(stepz=3), "Run 'cidnet'.*'stepz'. Did you mean 'steps'"),
        (lambda params: params["runs"]["cidnet"].update(prs=1.5), "'prs' must be from 0 to 1"),
        (lambda params: params["runs"]["cidnet"].update(lr="fast"), "'lr' must be of type float"),
        (lambda params: params["runs"]["cidnet"].update(batch=True), "'batch' must be of type int"),
        (lambda params: params["runs"]["cidnet"].update(clip="visuel"), "Did you mean 'visual'"),
        (lambda params: params["runs"]["cidnet"].update(against="nobody"), "'nobody'"),
        (lambda params: params["runs"].update({"a; rm": {"model": "cidnet"}}), "name 'a; rm'"),
        (lambda params: params.update(selected=["cidnett"]), "Did you mean 'cidnet'"),
        (lambda params: params.update(seeds=[0, 0]), "seeds"),
        (lambda params: params.update(seed=1), "Did you mean 'seeds'"),
        (lambda params: params["models"].update(cidnett={}), "'cidnett'"),
        (lambda params: params["datasets"].update(quick={"test_shar": 0.1}), "'test_share'"),
        (lambda params: params["datasets"].update(sid={"test_shar": 0.1}), r"datasets\.sid: .*'test_shar'"),
        (lambda params: params["profiles"]["paper"].update(seed=[1]), r"profiles\.paper: .*'seed'"),
        (lambda params: params["profiles"]["paper"]["train"].update(stepz=3), r"profiles\.paper\.train: .*'stepz'"),
        (
            lambda params: params["profiles"]["paper"]["by_model"].update(cidnett={}),
            r"paper\.by_model\.cidnett: Unknown model",
        ),
        (
            lambda params: params["profiles"]["paper"]["by_dataset"]["sid"]["retinexformer"].update(lr=5),
            r"paper\.by_dataset\.sid\.retinexformer: Parameter 'lr'",
        ),
        (
            lambda params: params["runs"]["cidnet"].update(batch=4096, crop=4096),
            r"'batch' \(4096\) and 'crop' \(4096\)",
        ),
        (lambda params: params["runs"]["cidnet"].update(batch=257, crop=512), "above the limit of 67,108,864"),
        (lambda params: params.update(seeds=[1.0]), "'seeds' must be a list of integers"),
        (lambda params: params.update(external={"other": None}), r"external\.other must be the path"),
        (lambda params: params["runs"]["cidnet"].update(label=None), r"runs\.cidnet\.label must be"),
        (lambda params: params["runs"]["cidnet"].update(label="gainnet"), r"runs\.cidnet\.label 'gainnet' is already"),
        (lambda params: params["runs"]["cidnet"].update(label="clahe"), r"runs\.cidnet\.label 'clahe' is already"),
        (
            lambda params: [params["runs"][run].update(label="Ours") for run in ("cidnet", "gainnet")],
            r"runs\.gainnet\.label 'Ours' is already .* of 'cidnet'",
        ),
    ],
)
def test_invalid_setting_error_names_the_key(study_directory, change, message):
    edit_params(study_directory, change)
    with pytest.raises(InputError, match=message):
        Study.open()


def read_with_run_entry(directory, entry):
    """Read the committed settings with the YAML text `entry` added to the run `cidnet`."""
    text = (ROOT / "params.yaml").read_text().replace("{model: cidnet}", f"{{model: cidnet, {entry} }}")
    (directory / "params.yaml").write_text(text)
    return Settings.from_file(directory / "params.yaml")


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("steps", "0200", 200),
        ("steps", "1_000", 1000),
        ("steps", "1e3", 1000),
        ("max_gradient_norm", "none", None),
        ("max_gradient_norm", "null", None),
        ("clip", "none", "none"),
        ("batch", "256, crop: 512", 256),
    ],
)
def test_recipe_value_is_parsed(tmp_path, key, text, expected):
    recipe = read_with_run_entry(tmp_path, f"{key}: {text}").resolve_recipe("cidnet")
    assert repr(getattr(recipe, key)) == repr(expected)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("steps: 1:30", "'steps' must be of type int, got '1:30'"),
        ("steps: 1.5", "'steps' must be of type int"),
        ("compile: on", r"'compile' must be of type bool \(true or false\), got 'on'"),
        ("lr: none", "'lr' must be of type float"),
        ("lr: 0.1,\n    lr: 0.2", r"params\.yaml: Duplicate key 'lr' on line \d+; it first appears on line \d+"),
    ],
)
def test_invalid_yaml_entry_names_its_key(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        read_with_run_entry(tmp_path, entry)


def test_scalars_and_merges_equal_those_that_dvc_reads(tmp_path):
    scalars = (
        "0200, 089, -010, 0o17, 0x1f, 0b11, 1_000, 1e3, 1e-4, 1., .5, -.5, .inf, 1:30, no, on, TRUE, ~, none, 1.2.3"
    )
    entry = f"options: {{values: [{scalars}], base: &base {{a: 1, b: 2}}, merged: {{<<: *base, a: 3}}}}"
    actual = read_with_run_entry(tmp_path, entry).runs["cidnet"]["options"]
    expected = parse_yaml(entry, "params.yaml")["options"]
    assert json.dumps(actual, sort_keys=True) == json.dumps(expected, sort_keys=True)


def test_label_may_equal_the_name_of_its_own_run(tmp_path):
    assert read_with_run_entry(tmp_path, "label: cidnet").get_label("cidnet") == "cidnet"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda params: params["datasets"].update(quik={}), r"datasets\.quik .*Did you mean 'quick'"),
        (
            lambda params: params["profiles"]["paper"]["by_dataset"].update({"lol-v2-rael": {}}),
            r"profiles\.paper\.by_dataset\.lol-v2-rael .*Did you mean 'lol-v2-real'",
        ),
        (lambda params: params.update(external={"other": "absent"}), r"external\.other: .*absent is not a directory"),
    ],
)
def test_validate_paths_names_the_key(study_directory, change, message):
    edit_params(study_directory, change)
    settings = Study.open().settings
    with pytest.raises(InputError, match=message):
        settings.validate_paths(study_directory, DATASETS)


def test_validate_paths_accepts_custom_datasets_and_existing_directories(study_directory):
    datasets = {name: {} for name in ("on-disk", "in-file", "in-elsewhere", "in-option")}
    changes = {"dataset": "in-file", "elsewhere": ["in-elsewhere"], "external": {"other": "data/quick/low"}}
    edit_params(study_directory, lambda params: params.update(changes, datasets=datasets))
    (study_directory / "data/on-disk").mkdir()
    Study.open(dataset="in-option").settings.validate_paths(study_directory, DATASETS)


@pytest.mark.parametrize("profile", Settings.from_file(ROOT / "params.yaml").profiles)
def test_committed_profile_is_valid_without_data(tmp_path, profile):
    (tmp_path / "params.yaml").write_bytes((ROOT / "params.yaml").read_bytes())
    Settings.from_file(tmp_path / "params.yaml", profile).validate_paths(tmp_path, DATASETS)


@pytest.mark.parametrize("profile", ["quick", "trial", "laptop", "paper", "long", "shipped"])
def test_released_params_file_opens(tmp_path, profile):
    (tmp_path / "params.yaml").write_bytes(RELEASED_PARAMS.read_bytes())
    settings = Settings.from_file(tmp_path / "params.yaml", profile)
    settings.validate_paths(tmp_path, DATASETS)
    assert settings.profile == profile


@pytest.mark.parametrize("profile", ["quick", "trial", "laptop", "paper", "long", "shipped"])
@pytest.mark.parametrize("dataset", [None, "lol-v2-synthetic", "sid", "photo-mix"])
def test_committed_runs_equal_the_released_runs(profile, dataset):
    released = Settings.from_file(RELEASED_PARAMS, profile, dataset)
    committed = Settings.from_file(ROOT / "params.yaml", profile, dataset)
    if profile != "paper":  # it has more seeds, and selects each recipe once
        assert committed.get_profile_selection(profile) == released.get_profile_selection(profile)
    for run, entry in released.runs.items():
        assert committed.resolve_recipe(run) == released.resolve_recipe(run)
        assert committed.runs[run].get("against") == entry.get("against")
        assert committed.get_label(run) == released.get_label(run)


def test_released_params_file_resolves_to_stored_recipe():
    record = read_json(ROOT / "results/laptop/lol-v1/runs/cidnet/seed-0/training.json")
    assert Settings.from_file(RELEASED_PARAMS, "laptop").resolve_recipe("cidnet") == Recipe.from_dict(record["recipe"])


def test_bom_crlf_and_exponent_without_point_give_equal_settings(study_directory):
    text = (ROOT / "params.yaml").read_text().replace("1.0e-4", "1e-4")
    (study_directory / "params.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    assert Settings.from_file(study_directory / "params.yaml") == Settings.from_file(ROOT / "params.yaml")


@pytest.mark.parametrize("dataset", [name for name, spec in DATASETS.items() if spec.expected_content])
def test_paper_profile_has_published_recipes(dataset):
    settings = Settings.from_file(ROOT / "params.yaml", "paper", dataset)
    retinexformer = settings.resolve_recipe("retinexformer-mixed-prs")
    has_scene_layout = dataset.startswith("s")
    assert retinexformer.steps == 150_000
    assert retinexformer.clip_weight == 1
    assert retinexformer.prs == 0.5
    assert retinexformer.batch == (4 if has_scene_layout else 8)
    assert retinexformer.lr == (1e-4 if has_scene_layout else 2e-4)
    assert retinexformer.crop == (256 if "v2" in dataset else 128)

    fournet = settings.resolve_recipe("hvi-fournet")
    assert fournet.epochs == {"lol-v2-synthetic": 500, "mit-5k": 1000}.get(dataset, 800)
    assert fournet.batch == {"lol-v2-synthetic": 1, "mit-5k": 8}.get(dataset, 4)
    assert fournet.crop == {"lol-v2-synthetic": 384, "mit-5k": 256}.get(dataset, 400)
    assert fournet.lr == 1e-4
    assert fournet.edge == 50


def test_selecting_initial_profile_again_restores_file(study_directory):
    original_content = (ROOT / "params.yaml").read_bytes()
    (study_directory / "params.yaml").write_bytes(original_content)
    initial_profile = Study.open().settings.profile
    run_command("lowlight", "use", "laptop", "--dataset", "lol-v2-real")
    settings = Study.open().settings
    assert settings.dataset == "lol-v2-real"
    assert settings.seeds == [0, 1, 2]
    assert settings.selected == settings.profiles["laptop"]["selected"]
    assert "Did you mean 'laptop'" in run_command("lowlight", "use", "laptp", expect_success=False).stderr
    run_command("lowlight", "use", initial_profile)
    assert (study_directory / "params.yaml").read_bytes() == original_content


def test_every_parameter_is_documented():
    documentation = (ROOT / "docs/settings.md").read_text()
    assert [field.name for field in (*fields(Recipe), *fields(Settings)) if f"`{field.name}`" not in documentation] == [
        "seed"
    ]


def test_help_imports_no_large_library():
    import_log = run_command(sys.executable, "-X", "importtime", "-m", "lowlight", "--help").stderr
    assert "typer" in import_log
    assert not {"torch", "numpy", "pandas"} & {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
