"""The validated contents of results/claims.yaml. docs/scoring.md documents each key."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from lowlight.config.loader import load_yaml
from lowlight.config.schema import ValidatedConfig, create_bounded_field, prefix_errors, validate_mapping
from lowlight.errors import InputError
from lowlight.metrics import Metric, get_metric
from lowlight.reports.collapse_rates import COLLAPSE_RATE
from lowlight.reports.design_upgrade import upgrade_design
from lowlight.study.workspace import Study

DESIGN_PATH = "results/claims.yaml"


def get_claim_metric(name: str) -> Metric:
    """Return a metric of the scores, or the collapse rate, which is computed from the training records."""
    return Metric("Collapse rate", False, 2, "pixel") if name == COLLAPSE_RATE else get_metric(name)


@dataclass(frozen=True)
class Claim(ValidatedConfig):
    """States that the contrast of `arms`, a weighted sum of their scores, is on the better side of 0 in `metric`."""

    claim: str = ""
    paper: str = ""
    dataset: str = ""
    profiles: list[str] = field(default_factory=list)
    arms: dict[str, int] = field(default_factory=dict)
    metric: str = ""
    reported: float | None = create_bounded_field(None, -math.inf)
    margin: float = create_bounded_field(0, 0)
    group: str = ""  # claims with the same group and metric share a panel of the forest plot

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "claim", "dataset", "profiles", "arms", "metric":
            if not getattr(self, name):
                raise InputError(f"Parameter {name!r} is required.")
        coefficients = self.arms.values()
        if any(type(value) is not int or not value for value in coefficients) or sum(coefficients) != 0:
            raise InputError(f"The coefficients in 'arms' must be non-zero integers with sum 0, got {self.arms}.")
        if self.metric == COLLAPSE_RATE and sorted(coefficients) != [-1, 1]:
            raise InputError(f"The metric {COLLAPSE_RATE!r} requires the coefficients 1 and -1, got {self.arms}.")
        if self.direction * (self.reported or 0) < 0:
            raise InputError(
                f"Parameter 'reported' ({self.reported}) is a loss in {self.metric!r}. Negate the contrast in 'arms'."
            )

    @property
    def direction(self) -> int:
        """The sign of a contrast that agrees with the claim."""
        return 1 if get_claim_metric(self.metric).higher_is_better else -1

    @property
    def reported_metric(self) -> str:
        """The metric of `reported`. Neither paper rescales its outputs."""
        return self.metric if ":" in self.metric else self.metric.removesuffix("_gt_mean")


@dataclass(frozen=True)
class UntestedClaim(ValidatedConfig):
    claim: str = ""
    paper: str = ""
    status: Literal["demonstration", "calibration", "no data", "not tested"] = "not tested"
    reason: str = ""


@dataclass(frozen=True)
class ExploratoryStudy(ValidatedConfig):
    profile: str = ""
    dataset: str = ""
    caveat: str = ""


@dataclass(frozen=True)
class Design(ValidatedConfig):
    format: int = create_bounded_field(2, 2, 2)
    level: float = create_bounded_field(0.95, 0.5, 0.9999)
    profiles: dict[str, list[str]] = field(default_factory=dict)
    exploratory: ExploratoryStudy | None = None
    pools: list[list[str]] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    untested: list[UntestedClaim] = field(default_factory=list)

    @property
    def interval_level(self) -> float:
        """The confidence level of each claim's interval, after Bonferroni correction."""
        return 1 - (1 - self.level) / max(len(self.claims), 1)

    def is_shared_by(self, study: Study) -> bool:
        """Return whether `study` is one of the studies that the design reads, and there are several."""
        studies = {(profile, claim.dataset) for claim in self.claims for profile in claim.profiles}
        if self.exploratory:
            studies.add((self.exploratory.profile, self.exploratory.dataset))
        return len(studies) > 1 and (study.settings.profile, study.settings.dataset) in studies


def load_design(study: Study) -> Design:
    """Read the design of `study`. A file without `format` is upgraded in memory."""
    with prefix_errors(DESIGN_PATH):
        values = dict(validate_mapping(load_yaml(study.root / DESIGN_PATH)))
        if "format" not in values:
            values = upgrade_design(values, study.settings)
        if values.get("exploratory") is not None:
            with prefix_errors("exploratory"):
                values["exploratory"] = ExploratoryStudy.from_dict(validate_mapping(values["exploratory"]))
        values = Design.parse_fields(values)
        for key, entry_class in ("claims", Claim), ("untested", UntestedClaim):
            entries = []
            for index, entry in enumerate(values.get(key, [])):
                with prefix_errors(f"{key}[{index}]"):
                    defaults = _get_claim_defaults(values, entry) if entry_class is Claim else {}
                    entries.append(entry_class.from_dict({**defaults, **validate_mapping(entry)}))
            values[key] = entries
        return Design(**values)


def _get_claim_defaults(design_values: dict[str, Any], entry: Any) -> dict[str, Any]:
    dataset = str(validate_mapping(entry).get("dataset"))
    return {"profiles": design_values.get("profiles", {}).get(dataset, [])}
