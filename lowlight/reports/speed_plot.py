"""The chart of notebook 11's inference times."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.patches import Patch

from lowlight.reports.plots import GRAY, PALETTE, escape_mathtext
from lowlight.study.benchmark import REFERENCE_MODELS

ALLOCATOR = "keeps memory"
GROUP_GAP = 0.6  # between architectures, in bars


def plot_inference_times(inference_table: pd.DataFrame, machine: str) -> None:
    """Draw the times at the middle image size, grouped by architecture. A group has only its own official code.

    `machine` is the entry of machine.csv, which ends with the default precision.
    """
    sizes = inference_table.Size.unique()
    size = sizes[len(sizes) // 2]
    rows = inference_table[(inference_table.Size == size) & (inference_table.Allocator == ALLOCATOR)]
    rows = rows.set_index("Network")
    hardware, _, precision = machine.rpartition(", ")
    _, axes = plt.subplots(figsize=(9, 4.2))
    y = 0.0
    label_by_position = {}
    for name in (name for name in rows.index if not name.endswith(" float32")):
        bars = [(f"{name}, {precision}", rows.Seconds[name], PALETTE[0])]
        if precision != "float32" and f"{name} float32" in rows.index:
            bars.append((f"{name}, float32", rows.Seconds[f"{name} float32"], PALETTE[0]))
        if name in REFERENCE_MODELS and pd.notna(peer_seconds := rows["Peer's seconds"][name]):
            bars.append((f"official {name}, float32", peer_seconds, GRAY))
        for label, seconds, color in bars:
            axes.bar_label(axes.barh(y, seconds, 0.85, color=color), fmt="{:.2f}", padding=3)
            label_by_position[y] = label
            y += 1
        y += GROUP_GAP
    axes.set_yticks(list(label_by_position), label_by_position.values())
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.yaxis.grid(False)
    axes.set(xlabel=f"Median seconds for a {size} photo, the allocator keeping memory", title=escape_mathtext(hardware))
    handles = [Patch(color=PALETTE[0], label="lowlight"), Patch(color=GRAY, label="The official code, in spandrel")]
    axes.figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
