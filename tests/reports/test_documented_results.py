"""Checks of the committed tables, the README and the model card against the committed per-image scores."""

import re

import pandas as pd
import pytest
from helpers import ROOT

from lowlight.models.checkpoints import list_pretrained_weights
from lowlight.reports.claim_tables import tabulate_verdicts
from lowlight.reports.claims import ClaimEvaluator
from lowlight.reports.tables import write_table
from lowlight.study.workspace import Study

README_ROW_PATTERNS = {
    "Unchanged input": "laptop/lol-v1/references/unchanged",
    "The nearest training pair's target": "laptop/lol-v1/references/retrieval",
    "CIDNet": "laptop/lol-v1/runs/cidnet/seed-*",
    "HVI-FourNet": "laptop/lol-v1/runs/hvi-fournet/seed-*",
    "Retinexformer": "laptop/lol-v1/runs/retinexformer/seed-*",
    "The same with visual CLIP-LLA and PRS": "laptop/lol-v1/runs/retinexformer-visual-prs/seed-*",
    "`hvi-fournet-lol-v1`": "shipped/hvi-fournet-lol-v1",
    "`retinexformer-clip-prs-lol-v1`": "shipped/retinexformer-clip-prs-lol-v1",
    "`gainnet-lol-v1`": "shipped/gainnet-lol-v1",
}
MODEL_CARD_SPLITS = {
    "LOL-v1 test": (".", "test"),
    "LOL-v1 validation": (".", "validation"),
    "MIT-5K": ("on-mit5k-sample", "test"),
}


def assert_row_matches_scores(document_path, row_prefix, directory_pattern, split="test"):
    [row] = [line for line in (ROOT / document_path).read_text().splitlines() if line.startswith(row_prefix)]
    scores = pd.concat(map(pd.read_csv, (ROOT / "results").glob(f"{directory_pattern}/scores.csv")))
    means = scores[scores.split == split].mean(numeric_only=True)
    assert row.endswith(f"| {means.psnr:.2f} | {means.psnr_gt_mean:.2f} | {means.ssim:.3f} |")


@pytest.mark.parametrize(("name", "directory_pattern"), README_ROW_PATTERNS.items())
def test_the_readme_gives_the_mean_of_the_recorded_scores(name, directory_pattern):
    assert_row_matches_scores("README.md", f"| {name} |", directory_pattern)


@pytest.mark.parametrize("split_label", MODEL_CARD_SPLITS)
@pytest.mark.parametrize("weights", sorted(directory.name for directory in ROOT.glob("results/shipped/*-lol-v1")))
def test_the_model_card_gives_the_mean_of_the_recorded_scores(weights, split_label):
    directory, split = MODEL_CARD_SPLITS[split_label]
    assert_row_matches_scores(
        "docs/model-card.md", f"| `{weights}` | {split_label} |", f"shipped/{weights}/{directory}", split
    )


@pytest.mark.parametrize("split", ["test", "validation"])
@pytest.mark.parametrize("subset", ["real", "synthetic"])
def test_the_model_card_gives_the_scores_on_lol_v2(subset, split):
    weights = f"gainnet-lol-v2-{subset}"
    row_prefix = f"| `{weights}` | LOL-v2-{subset} {split} |"
    assert_row_matches_scores("docs/model-card.md", row_prefix, f"shipped/{weights}", split)


def test_the_committed_verdicts_follow_from_the_committed_scores(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    evaluator = ClaimEvaluator(Study.open())
    write_table(tabulate_verdicts(evaluator.study, evaluator.design, evaluator.evaluate_claims()), tmp_path, "claims")
    actual, expected = (pd.read_csv(directory / "claims.csv") for directory in (tmp_path, ROOT / "results"))
    # The basis says whether the code has changed since the runs.
    pd.testing.assert_frame_equal(actual.drop(columns="Basis"), expected.drop(columns="Basis"))


@pytest.mark.parametrize("weights", list_pretrained_weights())
def test_the_model_card_gives_the_recorded_perceptual_scores(weights):
    means = pd.read_csv(ROOT / "results/shipped" / weights / "scores.csv").mean(numeric_only=True)
    pattern = rf"^\| `{weights}` \| \S+ \| {means.lpips_vgg:.3f} \| {means.dists:.3f} \|$"
    assert re.search(pattern, (ROOT / "docs/model-card.md").read_text(), re.MULTILINE)
