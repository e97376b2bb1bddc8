"""The table of verdicts, and the table of exploratory estimates."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd

from lowlight.config.references import RETRIEVAL_BASELINE
from lowlight.files import read_json
from lowlight.reports.cells import Cell, create_interval_cell, create_score_cell, format_signed
from lowlight.reports.claims import EXPLORATORY_LEVEL, ClaimResult, Measurement
from lowlight.reports.contrasts import average_held_out_scores
from lowlight.reports.design import Claim, Design, get_claim_metric
from lowlight.reports.labels import mark_outdated
from lowlight.reports.reported import load_reported_sizes
from lowlight.reports.scale import describe_recipe_scale
from lowlight.reports.verdicts import MAX_PROJECTED_SEED_COUNT, Verdict, orient_bounds
from lowlight.study.workspace import Study

PLAIN_PSNR_COLUMN = "Plain PSNR (dB)"
HARM_COLUMN = "Worse in"
SCORE_COLUMNS = ["Positive arm's score", "Retrieval's score"]


def tabulate_verdicts(study: Study, design: Design, claim_results: Sequence[ClaimResult]) -> pd.DataFrame:
    """Tabulate every claim of `design`, with its verdict in the second column."""
    estimate_column = f"Ours ({design.interval_level:.2%} interval)"
    exploratory_column = format_exploratory_label(design)
    rows = []
    for result in claim_results:
        claim = result.claim
        row: dict[str, Any] = {"Claim": claim.claim, "Verdict": _format_verdict(result), "Dataset": claim.dataset}
        row |= {"Paper": claim.paper, "Reported": _create_reported_cell(claim)}
        row["Margin"] = Cell(f"±{claim.margin:g}", claim.margin)
        row["Metric"] = get_claim_metric(claim.metric).label
        if result.measurement:
            row |= _describe_measurement(claim, result.measurement, estimate_column)
        if result.exploratory:
            row[exploratory_column] = _create_estimate_cell(result.exploratory, claim.metric)
        rows.append(row)
    for entry in design.untested:
        basis = ". ".join(filter(None, [entry.reason, _describe_sizes(study) if entry.status == "calibration" else ""]))
        rows.append({"Claim": entry.claim, "Verdict": f"none: {entry.status}", "Paper": entry.paper, "Basis": basis})
    columns = ["Claim", "Verdict", "Dataset", "Metric", "Reported", estimate_column, PLAIN_PSNR_COLUMN, HARM_COLUMN]
    columns += SCORE_COLUMNS
    columns += [exploratory_column] if design.exploratory else []
    return pd.DataFrame(rows, columns=[*columns, "Margin", "Paper", "Basis"], dtype=object).fillna("")


def tabulate_exploratory_estimates(design: Design, claim_results: Sequence[ClaimResult]) -> pd.DataFrame:
    """Tabulate each contrast that the exploratory study has, once."""
    estimate_column = format_exploratory_label(design)
    rows = [
        {"Claim": result.claim.claim, "Metric": get_claim_metric(result.claim.metric).label}
        | _describe_measurement(result.claim, result.exploratory, estimate_column)
        for result in claim_results
        if result.exploratory
    ]
    columns = ["Claim", "Metric", estimate_column, PLAIN_PSNR_COLUMN, HARM_COLUMN, *SCORE_COLUMNS, "Basis"]
    return pd.DataFrame(rows, columns=columns, dtype=object).fillna("").drop_duplicates(ignore_index=True)


def summarize_verdicts(design: Design, claim_results: Sequence[ClaimResult]) -> str:
    counts = Counter(result.verdict for result in claim_results)
    summary = "; ".join(f"{verdict}: {count}" for verdict, count in counts.most_common())
    return (
        f"{len(claim_results)} claims have a test ({summary}), and {len(design.untested)} have none. "
        f"Each interval is at {design.interval_level:.2%}."
    )


def format_exploratory_label(design: Design) -> str:
    if not (source := design.exploratory):
        return "Exploratory"
    details = ", ".join(filter(None, [source.dataset, source.caveat, f"{EXPLORATORY_LEVEL:.0%} interval"]))
    return f"Exploratory, no verdict ({details})"


def _format_verdict(result: ClaimResult) -> str:
    if result.verdict != Verdict.UNRESOLVED or not result.measurement:
        return str(result.verdict)
    if result.required_seed_count:
        return f"{result.verdict}: needs about {result.required_seed_count} runs an arm"
    if result.measurement.intervals[result.claim.metric].seeds == 1:
        return f"{result.verdict}: needs at least 2 runs an arm"
    return f"{result.verdict}: needs over {MAX_PROJECTED_SEED_COUNT} runs an arm, or more scenes"


def _create_reported_cell(claim: Claim) -> Cell | None:
    if claim.reported is None:
        return None
    metric = get_claim_metric(claim.reported_metric)
    text = f"{metric.label}: {format_signed(claim.reported, metric.decimals)}"
    return Cell(text, claim.reported, {"metric": metric.label})


def _create_estimate_cell(measurement: Measurement, metric_name: str) -> Cell:
    return create_interval_cell(measurement.intervals[metric_name], get_claim_metric(metric_name))


def _describe_measurement(claim: Claim, measurement: Measurement, estimate_column: str) -> dict[str, Any]:
    intervals = measurement.intervals
    harms = []
    if len(claim.arms) == 2:  # a negative interaction is not a loss against any arm
        for name, interval in intervals.items():
            metric = get_claim_metric(name)
            if orient_bounds(interval, 1 if metric.higher_is_better else -1)[1] < 0:
                harms.append(f"{metric.label} {create_interval_cell(interval, metric)}")
    row: dict[str, Any] = {
        estimate_column: _create_estimate_cell(measurement, claim.metric),
        PLAIN_PSNR_COLUMN: _create_estimate_cell(measurement, "psnr") if "psnr" in intervals else None,
        HARM_COLUMN: "; ".join(harms),
        "Basis": _describe_basis(claim, measurement),
    }
    if claim.metric in measurement.results.metrics:
        positive_arm = max(claim.arms, key=claim.arms.__getitem__)
        means = average_held_out_scores(measurement.results, positive_arm, RETRIEVAL_BASELINE, claim.metric)
        for column, mean in zip(SCORE_COLUMNS, means, strict=True):
            row[column] = create_score_cell(mean, get_claim_metric(claim.metric))
    return row


def _describe_basis(claim: Claim, measurement: Measurement) -> str:
    """State the profile, the scale of the first arm, and the counts of seeds and scenes."""
    results = measurement.results
    settings = results.study.settings
    recipe = results.get_recipe(next(iter(claim.arms)))
    interval = measurement.intervals[claim.metric]
    parts = [f"{settings.profile}: {describe_recipe_scale(recipe)}", f"{interval.seeds} of {len(settings.seeds)} seeds"]
    if interval.scenes:
        parts.append(f"{interval.scenes} scenes")
    outcomes = Counter(record["outcome"] for (run, _), record in results.records.items() if run in claim.arms)
    parts += [f"{count} {outcome}" for outcome, count in outcomes.items() if outcome != "completed"]
    return mark_outdated(", ".join(parts), any(run in results.changes for run in claim.arms))


def _describe_sizes(study: Study) -> str:
    """State the reported and the counted sizes of results/sizes.json, or nothing if that file is absent."""
    path = study.root / "results" / "sizes.json"
    if not path.exists():
        return ""
    sizes = read_json(path)
    reported_sizes = load_reported_sizes(study).set_index("Network").loc[list(sizes)]
    reported = "; ".join(f"{parameters}, {gmac}" for parameters, gmac in reported_sizes.to_numpy())
    counted = "; ".join(f"{size['parameters']:,}, {size['gmac']:.2f}" for size in sizes.values())
    return f"Parameters and GMAC, reported: {reported}. Counted: {counted}"
