"""Checks of the numbers in the prose of the README and of docs/results.md against the committed tables."""

from functools import cache

import pandas as pd
import pytest
from helpers import ROOT

README = "README.md"
RESULTS = "docs/results.md"
GT_MEAN = "GT-mean PSNR (dB)"
SSIM_ROW_RUNS = {
    "PRS": "retinexformer-prs",
    "Mixed CLIP-LLA": "retinexformer-mixed",
    "Visual CLIP-LLA and PRS": "retinexformer-visual-prs",
    "Mixed CLIP-LLA and PRS": "retinexformer-mixed-prs",
    "Textual CLIP-LLA and PRS": "retinexformer-textual-prs",
    "Mixed CLIP-LLA at λ = 1, and PRS": "retinexformer-paper-weight",
}


@cache
def read_table(name, *index_columns):
    table = pd.read_csv(ROOT / "results/laptop/lol-v1" / f"{name}.csv")
    return table.replace(r" \(outdated\)$", "", regex=True).set_index(list(index_columns))


def read_difference(run, metric=GT_MEAN, split="test", sign=1):
    """Return the estimate and the two 95% bounds of `run` minus its reference run, multiplied by `sign`."""
    row = read_table(f"09_ablations/ablations-{split}", "Method", "Metric").loc[run, metric]
    return sign * row.Difference, *sorted(sign * row[["95% low", "95% high"]])


def assert_documented(document, text):
    assert text in " ".join((ROOT / document).read_text().split()).replace("−", "-")


@pytest.mark.parametrize(
    ("document", "template", "run", "metric", "sign"),
    [
        (README, "CIDNet by {:.2f} dB GT-mean (95% interval: {:.2f} to {:.2f})", "hvi-fournet", GT_MEAN, 1),
        (RESULTS, "CIDNet by {:.2f} dB ({:.2f} to {:.2f})", "hvi-fournet", GT_MEAN, 1),
        (RESULTS, "{:.2f} dB ({:.2f} to {:.2f}) in plain PSNR", "hvi-fournet", "PSNR (dB)", 1),
        (RESULTS, "perceptual term adds {:.2f} dB ({:.2f} to {:.2f})", "fournet-no-perceptual", GT_MEAN, -1),
        (RESULTS, "FourBlock adds {:.2f} dB ({:.2f} to {:.2f})", "fournet-no-fourblock", GT_MEAN, -1),
        (RESULTS, "mixed form loses {:.2f} dB ({:.2f} to {:.2f})", "retinexformer-mixed", GT_MEAN, -1),
        (RESULTS, "fool CLIP, and loses {:.2f} dB ({:.2f} to {:.2f})", "retinexformer-paper-weight", GT_MEAN, -1),
        (RESULTS, "change it by {:+.3f} ({:+.3f} to {:+.3f})", "fournet-mixed-prs", "SSIM", 1),
        *(
            (RESULTS, f"| {label} | {{:+.3f}} ({{:+.3f}} to {{:+.3f}}) |", run, "SSIM", 1)
            for label, run in SSIM_ROW_RUNS.items()
        ),
    ],
)
def test_difference_is_that_of_the_ablation_table(document, template, run, metric, sign):
    assert_documented(document, template.format(*read_difference(run, metric, sign=sign)))


@pytest.mark.parametrize("document", [README, RESULTS])
def test_verdict_table_has_every_tested_claim(document):
    claims = pd.read_csv(ROOT / "results/claims.csv").dropna(subset="Dataset").query("Verdict != 'not run'")
    rows = []
    for _, claim in claims.iterrows():
        unit, decimals = ("DISTS", 3) if claim.Metric == "DISTS" else ("dB", 2)
        reported, estimate, low, high = (
            f"{value:+.{decimals}f}" for value in (claim.Reported, *claim.filter(like="Ours"))
        )
        verdict = claim.Verdict.partition(":")[0].capitalize()
        subset = claim.Dataset.removeprefix("lol-v2-")
        rows.append(f"| {claim.Claim} | {subset} | {verdict} | {unit} | {reported} | {estimate} ({low} to {high}) |")
    assert_documented(document, " ".join(["|---|", *rows]))


def test_levels_of_the_claims_arms_are_those_of_their_table():
    path = ROOT / "results/claims-synthetic/lol-v2-synthetic/08_evaluate/test.csv"
    table = pd.read_csv(path, index_col="Method")
    psnr = table["PSNR (dB)"][["retinexformer", "gamma"]]
    assert_documented(RESULTS, "scores {:.2f} dB on the test pairs, against {:.2f} for a gamma".format(*psnr))
    ssim = table.SSIM[["retinexformer", "retinexformer-paper-weight", "retinexformer-mixed-prs"]]
    assert_documented(RESULTS, "from {:.3f} to {:.3f}. At λ = 0.01 it falls to {:.3f}".format(*ssim))


def test_levels_on_lol_v2_real_are_those_of_their_table():
    table = pd.read_csv(ROOT / "results/claims-real/lol-v2-real/08_evaluate/test.csv", index_col="Method")
    network, gamma = (table.loc[method, ["PSNR (dB)", GT_MEAN, "SSIM"]] for method in ("retinexformer", "gamma"))
    assert network["PSNR (dB)"] < gamma["PSNR (dB)"]
    assert_documented(RESULTS, "has {:.2f} dB, GT-mean {:.2f} and SSIM {:.3f} on the test pairs".format(*network))
    assert_documented(RESULTS, "and the curve {:.2f}, {:.2f} and {:.3f}".format(*gamma))
    ssim = table.SSIM[["retinexformer-paper-weight", "retinexformer-textual-prs-paper-weight"]]
    assert_documented(RESULTS, "test SSIM to {:.3f}, and the textual form to {:.3f}".format(*ssim))


def test_effects_on_other_pairs_are_those_of_their_tables():
    scores = read_table("08_evaluate/elsewhere", "Method")[GT_MEAN]
    perceptual_gain, *_ = read_difference("fournet-no-perceptual", split="validation", sign=-1)
    perceptual_loss = scores["fournet-no-perceptual"] - scores["hvi-fournet"]
    assert_documented(RESULTS, f"{perceptual_gain:.2f} on validation, and loses {perceptual_loss:.2f} on MIT-5K")
    prs_gain, *_ = read_difference("retinexformer-prs", split="validation")
    prs_mit_gain = scores["retinexformer-prs"] - scores["retinexformer"]
    assert_documented(
        RESULTS, f"{prs_gain:.1f} dB to Retinexformer on the validation scenes, and {prs_mit_gain:.1f} dB"
    )


def test_leakage_is_that_of_the_data_audit():
    scores = read_table("06_data_audit/retrieval", "Method", "Split")["PSNR (dB)"]["retrieval"]
    assert_documented(RESULTS, f"{scores['test']:.2f} dB on the 15 test pairs, and {scores['validation']:.2f} dB on")
    assert_documented(README, f"On unseen scenes it scores {scores['validation']:.2f} dB")
    row = read_table("06_data_audit/leakage", "Trained on", "Scored on").loc["lol-v1", "lol-v2-real"]
    assert_documented(RESULTS, f"{row.Leaked} of LOL-v2-real's {row['Test pairs']} test pairs")


def test_amplitude_swap_gains_are_those_of_its_table():
    gains = read_table("02_amplitude_swap/amplitude-swap", "Variant")["Gain (dB)"]
    lead = gains["amplitude of I"] - gains["one gain"]
    control_fraction = (gains["mean and deviation of I"] - gains["one gain"]) / lead
    assert_documented(RESULTS, f"on I gains {gains['amplitude of I']:.1f} dB")
    assert_documented(RESULTS, f"leads one gain by {lead:.1f} dB, and {control_fraction:.0%} of that lead")
    assert_documented(RESULTS, f"standard deviation gains {gains['mean and deviation of I']:.1f} dB")
    assert_documented(RESULTS, f"R, G and B gains {gains['amplitude of RGB']:.1f} dB")
    assert_documented(RESULTS, f"H, V and I {gains['amplitude of HVI']:.1f} dB")


@pytest.mark.parametrize(("label", "directory"), [("AVX-512, in bfloat16", "."), ("AVX2, in float32", "avx2")])
def test_speedups_are_those_of_the_benchmark(label, directory):
    table = pd.read_csv(
        ROOT / "results/speed" / directory / "inference.csv", index_col=["Allocator", "Size", "Network"]
    )
    networks = "retinexformer", "cidnet", "hvi-fournet", "gainnet"
    speedups = [table["Times faster"]["keeps memory", "600×400", network] for network in networks]
    assert_documented(README, "| {} | {:.1f} | {:.1f} | {:.1f} | {:.0f} |".format(label, *speedups))


def test_long_run_differences_are_those_of_the_shipped_scores():
    def read_mean(weights, metric, directory=".", split="test"):
        scores = pd.read_csv(ROOT / "results/shipped" / weights / directory / "scores.csv")
        return scores[scores.split == split][metric].mean()

    reported = pd.read_csv(ROOT / "results/reported.csv").query("dataset == 'lol-v1'").set_index("run").psnr
    reported_psnr = {
        "retinexformer-clip-prs-lol-v1": reported["retinexformer-visual-prs"],
        "hvi-fournet-lol-v1": reported["hvi-fournet"],
    }
    gaps = [psnr - read_mean(weights, "psnr") for weights, psnr in reported_psnr.items()]
    assert_documented(RESULTS, "Retinexformer is {:.1f} dB and HVI-FourNet {:.1f} dB below".format(*gaps))
    gainnet_mean, *means = (
        read_mean(weights, "psnr_gt_mean", "on-mit5k-sample") for weights in ("gainnet-lol-v1", *reported_psnr)
    )
    assert_documented(RESULTS, "by {:.1f} and {:.1f} dB GT-mean".format(*(gainnet_mean - mean for mean in means)))
    gainnet_mean, retinexformer_mean, fournet_mean = (
        read_mean(weights, "psnr_gt_mean", split="validation") for weights in ("gainnet-lol-v1", *reported_psnr)
    )
    assert_documented(RESULTS, f"Retinexformer is {retinexformer_mean - gainnet_mean:.1f} dB GT-mean above")
    assert_documented(RESULTS, f"HVI-FourNet {gainnet_mean - fournet_mean:.1f} dB below it")


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("results/pilots/*.yaml")))
def test_pilot_table_is_the_recorded_one(name):
    for arm in pd.read_csv(ROOT / "results/pilots" / f"{name}.csv").itertuples():
        assert_documented(RESULTS, f"| {arm.arm} | {arm.psnr:.2f} | {arm.psnr_gt_mean:.2f} | {arm.ssim:.3f} |")
