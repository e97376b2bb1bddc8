"""The committed design against params.yaml and the papers' tables, and the validation of a design file."""

from dataclasses import asdict

import pytest
import yaml
from helpers import ROOT

from lowlight.config.settings import Settings
from lowlight.errors import InputError
from lowlight.files import hash_json, write_text
from lowlight.models import build_model
from lowlight.reports.design import load_design
from lowlight.reports.reported import load_reported_scores, select_run_scores
from lowlight.study.workspace import Study

STUDY = Study(ROOT, Settings.from_file(ROOT / "params.yaml"))
DESIGN = load_design(STUDY)
METRICS_BY_LOSS = {
    "ssim": {"ssim", "ssim_gt_mean"},
    "perceptual": {"lpips_vgg", "dists"},
    "l1": {"psnr", "psnr_gt_mean"},
}


def test_reported_effects_follow_from_the_papers_tables():
    scores = load_reported_scores(STUDY)
    for claim in (claim for claim in DESIGN.claims if claim.reported is not None):
        values = [select_run_scores(scores, run).loc[claim.dataset, claim.reported_metric] for run in claim.arms]
        expected = sum(coefficient * value for coefficient, value in zip(claim.arms.values(), values, strict=True))
        assert claim.reported == pytest.approx(expected, abs=2e-4), claim  # table 2 has one decimal fewer than table 3


def test_no_claim_is_judged_by_the_metric_of_the_loss_that_it_tests():
    for claim in DESIGN.claims:
        recipes = [STUDY.settings.resolve_recipe(run) for run in claim.arms]
        for loss, metrics in METRICS_BY_LOSS.items():
            if len({getattr(recipe, loss) for recipe in recipes}) > 1:
                assert claim.metric not in metrics, claim


@pytest.mark.parametrize("profile", ["claims-real", "claims-synthetic", "claims-collapse"])
def test_profile_trains_exactly_the_arms_of_its_claims(profile):
    settings = Settings.from_file(ROOT / "params.yaml", profile)
    claims = [claim for claim in DESIGN.claims if profile in claim.profiles]
    assert {claim.dataset for claim in claims} == {settings.dataset}
    assert {run for claim in claims for run in claim.arms} == set(settings.selected)
    assert settings.dataset_config.fold_count == 5
    assert sorted(seed % 5 for seed in settings.seeds) == sorted([*range(5)] * (len(settings.seeds) // 5))


@pytest.mark.parametrize("profile", ["claims-real", "claims-synthetic", "paper"])
def test_profile_has_distinct_recipes_and_a_cidnet_of_equal_size(profile):
    settings = Settings.from_file(ROOT / "params.yaml", profile)
    recipes = {run: settings.resolve_recipe(run) for run in settings.selected}
    assert len(settings.seeds) == 5
    assert len({hash_json(asdict(recipe)) for recipe in recipes.values()}) == len(recipes)
    assert recipes["retinexformer-paper-weight"].clip_weight == 1

    def count_parameters(run):
        model = build_model(recipes[run].model, **recipes[run].options)
        return sum(parameter.numel() for parameter in model.parameters())

    # A width is a multiple of 4, so the counts cannot be equal.
    assert count_parameters("cidnet-equal-size") == pytest.approx(count_parameters("hvi-fournet"), rel=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"margn": 1}, r"claims\[0\].*Did you mean 'margin'"),
        ({"margin": -1}, "'margin' must be at least 0"),
        ({"arms": {"cidnet": 1, "gainnet": 1}}, "sum 0"),
        ({"arms": {"cidnet": 2, "gainnet": -2}, "metric": "collapse_rate"}, "coefficients 1 and -1"),
        ({"metric": "psrn"}, "Did you mean 'psnr'"),
        ({"reported": -0.2}, "is a loss in 'psnr_gt_mean'"),
        ({"dataset": "smid"}, "'profiles' is required"),
    ],
)
def test_invalid_claim_is_rejected_by_name(tmp_path, changes, message):
    values = {"format": 2, "profiles": DESIGN.profiles, "claims": [asdict(DESIGN.claims[0])]}
    del values["claims"][0]["profiles"]
    values["claims"][0] |= changes
    write_text(tmp_path / "results/claims.yaml", yaml.safe_dump(values))
    with pytest.raises(InputError, match=f"results/claims.yaml: .*{message}"):
        load_design(Study(tmp_path, STUDY.settings))


def test_new_design_without_format_is_rejected(tmp_path):
    write_text(tmp_path / "results/claims.yaml", "claims: [{claim: It helps, arms: {a: 1, b: -1}}]")
    with pytest.raises(InputError, match="has no 'format'"):
        load_design(Study(tmp_path, STUDY.settings))
