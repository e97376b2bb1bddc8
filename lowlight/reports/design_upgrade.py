"""Conversion of the results/claims.yaml of release 0.1 to format 2."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lowlight.config.settings import Settings
from lowlight.errors import InputError
from lowlight.reports.collapse_rates import COLLAPSE_RATE

STATUS_BY_KIND = {"swap": "demonstration", "sizes": "calibration"}


def upgrade_design(values: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Return `values` in format 2, with one claim for each contrast.

    Release 0.1 named no dataset, margin or reported effect. Its claims are decided by the selected profile and dataset,
    and can be supported, contradicted or not resolved.
    """
    claims = []
    untested = []
    try:
        for entry in values["claims"]:
            kind = entry.get("kind", "scores")
            contrasts = entry["contrasts"] if kind == "scores" else []
            if kind == "collapse" and (reference_run := settings.runs.get(entry["run"], {}).get("against")):
                contrasts = [(reference_run, entry["run"], COLLAPSE_RATE)]
            for run, reference_run, metric in contrasts:
                text = entry["claim"] if len(contrasts) == 1 else f"{entry['claim']}: {run} − {reference_run}"
                arms = {run: 1, reference_run: -1}
                claims.append({"claim": text, "dataset": settings.dataset, "arms": arms, "metric": metric})
            if not contrasts:
                status = STATUS_BY_KIND.get(kind, "not tested")
                untested.append({"claim": entry["claim"], "status": status, "reason": f"Its kind is {kind!r}"})
        level = values["level"]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"The file has no 'format', and is not in the format of release 0.1: {error!r}.") from error

    claimed_runs = {run for claim in claims for run in claim["arms"]}
    runs_by_model = defaultdict(list)
    for run, run_entry in settings.runs.items():
        if run in claimed_runs:
            runs_by_model[run_entry["model"]].append(run)
    return {
        "level": level,
        "profiles": {settings.dataset: [settings.profile]},
        "pools": list(runs_by_model.values()),
        "claims": claims,
        "untested": untested,
    }
