"""Finding the files that a user's metrics depend on, by tracing their import and one call."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lowlight.study.provenance import list_files
from lowlight.study.tracing import hash_user_files, trace_user_files

type MetricFiles = dict[str, dict[str, str]]  # by metric name, the hash of each file by its path

TRACE_IMAGE_SHAPE = (256, 256, 3)  # large enough for multiscale metrics


def hash_metric_files(root: Path, own_code: str, metric_names: Iterable[str]) -> MetricFiles:
    """Return, for each custom metric, the hashes of the files that it uses and of the data files in `own_code`.

    Modules that a metric does not import are omitted, so that editing a model does not invalidate every row's scores.
    """
    root = root.resolve()
    # Native readers, such as those of safetensors and OpenCV, raise no audit event.
    data_files = {file for file in list_files(root / own_code) if file.suffix != ".py"}
    return {
        name: hash_user_files(root, data_files | trace_user_files(root, _call_metric, name, f"metric {name!r}"))
        for name in metric_names
        if ":" in name
    }


def _call_metric(name: str) -> None:
    from lowlight.metrics import compute_metrics

    rng = np.random.default_rng(0)
    target = rng.integers(0, 256, TRACE_IMAGE_SHAPE, np.uint8)
    compute_metrics(target // 2 + rng.integers(0, 64, TRACE_IMAGE_SHAPE, np.uint8), target, [name])
