import random
from dataclasses import asdict, replace

import pytest
from helpers import edit_params
from settings_helpers import create_settings

from lowlight.config.schema import validate_name
from lowlight.errors import InputError
from lowlight.files import hash_json
from lowlight.study.workspace import Study

LR_SWEEP = {"extends": "base", "setting": "lr", "values": [0.001, 1e-5]}
LR_RUNS = ["rate__0.001", "rate__1e-05"]


def create_sweep_settings(selected=("rate",), runs=None, profiles=None, **changes):
    return create_settings(runs, profiles, selected=list(selected), sweeps={"rate": LR_SWEEP | changes})


def test_each_run_differs_from_the_parent_in_the_setting_and_the_fixed_keys():
    settings = create_sweep_settings(batch=5)
    assert settings.selected == LR_RUNS
    for run, value in zip(LR_RUNS, LR_SWEEP["values"], strict=True):
        assert settings.resolve_recipe(run) == replace(settings.resolve_recipe("base"), lr=value, batch=5)
        assert settings.runs[run]["model"] == "cidnet"
        assert settings.runs[run]["against"] == "base"
        assert settings.get_label(run) == f"rate ({value})"


def test_mapping_entry_is_swept_and_may_contain_dots():
    settings = create_sweep_settings(setting="options.package.module:name", values=[2], options={"depth": 3})
    assert settings.resolve_recipe("rate__2").options == {"width": 16, "depth": 3, "package.module:name": 2}


def test_model_is_swept_with_one_recipe():
    settings = create_sweep_settings(setting="model", values=["cidnet", "gainnet"])
    expected = replace(settings.resolve_recipe("base"), model="gainnet", options={"jitter": 0.1})
    assert settings.resolve_recipe("rate__gainnet") == expected


def test_swept_epochs_override_inherited_steps():
    recipe = create_sweep_settings(setting="epochs", values=[3]).resolve_recipe("rate__3")
    assert recipe.epochs == 3
    assert recipe.steps is None


def test_run_extends_a_generated_run():
    settings = create_sweep_settings(runs={"best": {"extends": "rate__1e-05"}})
    assert settings.resolve_recipe("best").lr == 1e-5


def test_settings_with_a_sweep_can_be_replaced_and_hashed():
    settings = create_sweep_settings()
    assert hash_json(asdict(replace(settings))) == hash_json(asdict(settings))


@pytest.mark.parametrize("seed", range(20))
def test_names_are_valid_distinct_and_independent_of_the_other_values(seed):
    def get_name_by_value(values):
        settings = create_sweep_settings(setting="options.entry", values=values)
        return {repr(settings.resolve_recipe(run).options["entry"]): run for run in settings.selected}

    rng = random.Random(seed)
    texts = {"".join(rng.choices("ab/\\ .$;é{'-", k=rng.choice([0, 1, 3, 300]))) for _ in range(8)}
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randint(-30, 10), -rng.randint(1, 99), 1e22]
    values = [*sorted(texts), *numbers, None, True, [1, 2], [12], [[1], 2], {"key": 1}]
    names = get_name_by_value(values)
    assert len({name.casefold() for name in names.values()}) == len(values)
    for name in names.values():
        validate_name("run", name)
        assert name.isascii()
        assert len(name) < 64
    assert get_name_by_value(rng.sample(values, 5)).items() <= names.items()


def test_equal_numbers_have_one_name():
    assert create_sweep_settings(setting="steps", values=[1e3]).selected == ["rate__1000"]


@pytest.mark.parametrize(
    ("selected", "expected"),
    [
        (["rate", "base"], [*LR_RUNS, "base"]),
        (["base", "rate__1e-05"], ["base", *LR_RUNS]),
        (["rate__0.5", "base", "rate__0.001", "rate"], [*LR_RUNS, "base"]),
        (["rate__declared"], ["rate__declared"]),
    ],
)
def test_selection_has_all_runs_of_a_sweep_or_none(selected, expected):
    profiles = {"child": {"extends": "main", "selected": selected}}
    settings = create_sweep_settings(selected, {"rate__declared": {"extends": "base"}}, profiles)
    assert settings.selected == expected
    assert settings.get_profile_selection("child")["selected"] == expected


def test_selecting_all_includes_sweeps():
    assert create_sweep_settings(["base"]).get_profile_selection("main")["selected"] == ["base", *LR_RUNS]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"setting": "lrr"}, r"sweeps\.rate: .*'lrr'. Did you mean 'lr'"),
        ({"setting": None}, r"sweeps\.rate: Parameter 'setting'.*got None"),
        ({"setting": "lr.first"}, r"sweeps\.rate: Parameter 'setting'.*options\.NAME.*got 'lr\.first'"),
        ({"setting": "options."}, r"sweeps\.rate: Parameter 'setting'.*got 'options\.'"),
        ({"setting": "seed", "values": [1]}, r"sweeps\.rate: .*'seeds'"),
        ({"setting": "label", "values": ["a"]}, r"sweeps\.rate: Unknown parameter 'label'"),
        ({"values": []}, r"sweeps\.rate: Parameter 'values'.*got \[\]"),
        ({"values": 0.1}, r"sweeps\.rate: Parameter 'values'.*got 0\.1"),
        ({"values": [0.1, 5]}, r"sweeps\.rate: Parameter 'lr'.*got 5"),
        ({"values": [1, 1.0]}, r"sweeps\.rate: Parameter 'values' has the duplicates 1 and 1\.0"),
        ({"setting": "options.name", "values": ["a", "A"]}, "duplicates 'a' and 'A'"),
        ({"values": [1e-9]}, r"Run 'rate__1e-09'.*'final_lr'.*'lr' \(1e-09\)"),
        ({"lr": 0.1}, r"sweeps\.rate: .*'lr' also has the fixed value 0\.1"),
        ({"setting": "options.width", "options": {"width": 4}}, r"'options\.width' also has the fixed value 4"),
        ({"batchh": 1}, r"sweeps\.rate: .*'batchh'"),
        ({"extends": "bass"}, r"sweeps\.rate\.extends: Unknown run 'bass'"),
        ({"label": None}, r"sweeps\.rate\.label .*got None"),
        ({"runs": {"rate": {"extends": "base"}}}, r"sweeps\.rate: 'rate' is already"),
        ({"runs": {"rate__0.001": {"extends": "base"}}}, r"sweeps\.rate: 'rate__0\.001' is already"),
        ({"selected": ["ratee"]}, "Unknown run 'ratee'"),
    ],
)
def test_invalid_sweep_error_names_the_key_and_value(changes, message):
    with pytest.raises(InputError, match=message):
        create_sweep_settings(**changes)


def add_sweep(directory, selected):
    sweeps = {"rate": LR_SWEEP | {"extends": "gainnet"}}
    edit_params(directory, lambda params: params.update(sweeps=sweeps, selected=selected))


@pytest.mark.parametrize("selected", [["rate"], LR_RUNS[:1], [*LR_RUNS, "rate__0.5"], [*LR_RUNS, "rate"]])
def test_pipeline_selection_with_an_unexpanded_sweep_raises(study_directory, selected):
    add_sweep(study_directory, selected)
    with pytest.raises(InputError, match=r"'selected'.*expected \['rate__0\.001', 'rate__1e-05'\].*lowlight use"):
        Study.open().settings.validate_pipeline_selection(study_directory)


def test_selecting_a_profile_writes_the_generated_names(study_directory):
    add_sweep(study_directory, ["rate"])
    edit_params(study_directory, lambda params: params["profiles"]["quick"].update(selected=["rate"]))
    Study.open().select_profile("quick", None).settings.validate_pipeline_selection(study_directory)
    assert f"selected: [{', '.join(LR_RUNS)}]" in (study_directory / "params.yaml").read_text()
