import random
from dataclasses import fields, replace

import pytest
from settings_helpers import create_settings

from lowlight.config.recipe import Recipe
from lowlight.errors import InputError

MAPPING_KEYS = [field.name for field in fields(Recipe) if field.default_factory is dict]


def generate_layer(rng):
    candidates = {
        rng.choice(["steps", "epochs"]): rng.randint(1, 99),
        "lr": rng.uniform(0.001, 0.1),
        "batch": rng.randint(1, 9),
        "options": {name: rng.randint(1, 99) for name in rng.sample("abcd", 2)},
    }
    return {key: value for key, value in candidates.items() if rng.random() < 0.5}


def apply_layer(recipe, layer):
    duration = {"steps": None, "epochs": None} if {"steps", "epochs"} & set(layer) else {}
    return replace(recipe, **duration | layer | {"options": recipe.options | layer.get("options", {})})


@pytest.mark.parametrize("seed", range(20))
def test_run_chain_applies_each_layer_to_the_parent_recipe(seed):
    rng = random.Random(seed)
    layers = [generate_layer(rng) for _ in range(5)]
    runs = [(f"run{i}", layer | {"extends": f"run{i - 1}" if i else "base"}) for i, layer in enumerate(layers)]
    rng.shuffle(runs)
    settings = create_settings(dict(runs))
    expected = create_settings().resolve_recipe("base", seed)
    assert settings.resolve_recipe("base", seed) == expected
    for index, layer in enumerate(layers):
        expected = apply_layer(expected, layer)
        assert settings.resolve_recipe(f"run{index}", seed) == expected


@pytest.mark.parametrize("key", MAPPING_KEYS)
def test_mapping_merges_entry_by_entry(key):
    runs = {
        "parent": {"model": "retinexformer", key: {"module:a": 1, "module:b": 2}},
        "child": {"extends": "parent", key: {"module:b": 3}},
    }
    assert getattr(create_settings(runs).resolve_recipe("child"), key) == {"module:a": 1, "module:b": 3}


def test_run_of_another_model_inherits_the_recipe_without_options():
    runs = {
        "child": {"extends": "base", "model": "gainnet", "options": {"width": 4}},
        "grandchild": {"extends": "child"},
    }
    settings = create_settings(runs)
    expected = replace(settings.resolve_recipe("base"), model="gainnet", options={"jitter": 0.1, "width": 4})
    assert settings.resolve_recipe("child") == expected
    assert settings.resolve_recipe("grandchild") == expected
    assert settings.runs["grandchild"]["model"] == "gainnet"


def test_repeating_the_parent_model_keeps_its_options():
    runs = {"parent": {"extends": "base", "options": {"width": 4}}, "child": {"extends": "parent", "model": "cidnet"}}
    assert create_settings(runs).resolve_recipe("child").options == {"width": 4}


@pytest.mark.parametrize(
    ("entry", "expected"), [({}, "base"), ({"against": "clahe"}, "clahe"), ({"against": None}, None)]
)
def test_against_defaults_to_the_parent(entry, expected):
    settings = create_settings({"child": {"extends": "base"} | entry})
    assert settings.runs["child"].get("against") == expected
    assert replace(settings, dataset="smid").runs == settings.runs


def test_label_is_not_inherited():
    assert create_settings({"child": {"extends": "base"}}).get_label("child") == "child"


@pytest.mark.parametrize("section", ["train", "by_model", "by_dataset"])
@pytest.mark.parametrize("seed", range(7))
def test_profile_chain_merges_a_section(seed, section):
    def wrap_layer(layer):
        return {section: {"train": layer, "by_model": {"cidnet": layer}}.get(section, {"sid": {"cidnet": layer}})}

    rng = random.Random(seed)
    profiles = {"profile0": wrap_layer({"steps": 7})}
    expected = create_settings(profiles=profiles, profile="profile0").resolve_recipe("base")
    for index in range(1, 5):
        layer = generate_layer(rng)
        profiles[f"profile{index}"] = wrap_layer(layer) | {"extends": f"profile{index - 1}"}
        expected = apply_layer(expected, layer)
        assert create_settings(profiles=profiles, profile=f"profile{index}").resolve_recipe("base") == expected


def test_profile_keeps_the_layers_of_other_models_and_datasets():
    layers = {"gainnet": {"crop": 32}}
    child = {"extends": "main", "by_model": layers, "by_dataset": {"sid": layers, "smid": {"cidnet": {"batch": 9}}}}
    settings = create_settings(profiles={"child": child}, profile="child")
    assert settings.resolve_recipe("base") == create_settings().resolve_recipe("base")


def test_profile_inherits_the_selection_and_replaces_lists():
    profiles = {
        "parent": {"dataset": "smid", "seeds": [1, 2], "selected": ["base"]},
        "child": {"extends": "parent", "seeds": [3]},
    }
    selection = create_settings({"other": {"extends": "base"}}, profiles).get_profile_selection("child")
    assert selection == {"profile": "child", "dataset": "smid", "seeds": [3], "selected": ["base"]}


@pytest.mark.parametrize("section", ["runs", "profiles"])
@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": "a"}, r"a\.extends: 'a' forms the cycle a -> a\."),
        ({"a": "b", "b": "c", "c": "b"}, r"c\.extends: 'b' forms the cycle b -> c -> b\."),
        ({"a": "b", "b": "absent"}, r"b\.extends: Unknown \w+ 'absent'"),
        ({"a": ["b"]}, r"a\.extends: Unknown \w+ \['b'\]"),
        ({"a": None}, r"a\.extends: Unknown \w+ None"),
    ],
)
def test_invalid_parent_error_names_the_key_and_value(section, parents, message):
    with pytest.raises(InputError, match=rf"^{section}\.{message}"):
        create_settings(**{section: {name: {"extends": parent} for name, parent in parents.items()}})


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        ({"child": {"extends": "parent"}, "parent": {"extends": "base", "lr": 5}}, "Run 'parent'.*'lr'.*got 5"),
        ({"child": {"extend": "base"}}, "Run 'child'.*'extend'. Did you mean 'extends'"),
        ({"child": {"lr": 0.1}}, "Run 'child'.*'extends' or 'model'"),
        ({"child": {"extends": "base", "model": 3}}, "Run 'child'.*'model'.*got 3"),
        ({"child": None}, r"runs\.child: Expected a mapping, got None"),
    ],
)
def test_invalid_run_error_names_the_run_that_has_the_key(runs, message):
    with pytest.raises(InputError, match=message):
        create_settings(runs)


def test_skipped_metrics_are_inherited_and_leave_the_reported_metrics_unchanged():
    profiles = {"parent": {"extends": "main", "skipped_metrics": ["dists", "niqe"]}, "child": {"extends": "parent"}}
    settings = create_settings(profiles=profiles, profile="child", metrics=["psnr", "dists", "ssim"])
    assert settings.scored_metrics == ["psnr", "ssim"]
    assert settings.metrics == replace(settings, profile="main").scored_metrics == ["psnr", "dists", "ssim"]
    with pytest.raises(InputError, match=r"profiles\.child\.skipped_metrics leaves none"):
        replace(settings, metrics=["dists"])
