"""The scores and model sizes that the papers report."""

import math

import pandas as pd

from lowlight.metrics import METRICS, Metric
from lowlight.study.workspace import Study

# By column of results/reported.csv. The papers' LPIPS differs in its backbone, so its label names none.
REPORTED_METRICS = {
    "psnr": METRICS["psnr"],
    "ssim": METRICS["ssim"],
    "lpips": Metric("LPIPS", False, 3, "perceptual"),
    "dists": METRICS["dists"],
}


def load_reported_scores(study: Study) -> pd.DataFrame:
    """Load results/reported.csv, and add the column `paper`. docs/scoring.md documents its columns.

    `run` and `alias` are "" where they are empty or absent, and `method` defaults to `run`.
    """
    scores = pd.read_csv(study.root / "results" / "reported.csv")
    names = scores.reindex(columns=["run", "alias", "method"]).astype(object).fillna("")
    return scores.assign(
        run=names.run,
        alias=names.alias,
        method=names.method.where(names.method != "", names.run),
        paper=scores.source.str.replace(r" Tables? .*", "", regex=True),
    )


def load_reported_sizes(study: Study) -> pd.DataFrame:
    """Load results/reported-sizes.csv as text, as the papers print it: the name, the parameters and the GMAC."""
    return pd.read_csv(study.root / "results" / "reported-sizes.csv", dtype=str, keep_default_na=False)


def select_run_scores(reported_scores: pd.DataFrame, run: str) -> pd.DataFrame:
    """Return the rows whose `run` or `alias` is `run`, indexed by dataset."""
    return reported_scores[(reported_scores.run == run) | (reported_scores.alias == run)].set_index("dataset")


def find_reported_difference(
    reported_scores: pd.DataFrame, run: str, reference_run: str, preferred_dataset: str
) -> tuple[float, str]:
    """Return the reported PSNR of `run` minus that of `reference_run`, and its dataset; (NaN, "") if there is none.

    The dataset is `preferred_dataset` or, if the difference is not reported there, the first LOL dataset that has it.
    """
    scores, reference_scores = (select_run_scores(reported_scores, name) for name in (run, reference_run))
    differences = (scores.psnr - reference_scores.psnr).dropna()
    if set(scores.run) != set(reference_scores.run):  # a run and its alias share their rows
        for dataset_name in preferred_dataset, *(name for name in differences.index if name.startswith("lol")):
            if dataset_name in differences:
                return differences[dataset_name], dataset_name
    return math.nan, ""
