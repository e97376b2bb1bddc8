"""Timing and memory measurement, for notebooks 08 and 11."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch

from lowlight.config.recipe import Recipe
from lowlight.files import hash_json
from lowlight.inference.baselines import BASELINE_FUNCTIONS
from lowlight.inference.enhancement import enhance
from lowlight.losses.composite import CompositeLoss
from lowlight.models import build_model
from lowlight.models.base import EnhancementModel
from lowlight.ops.batch import Batch

# spandrel's packaging of the official networks, at the papers' sizes.
REFERENCE_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "retinexformer": (
        "spandrel.architectures.RetinexFormer:RetinexFormer",
        {"n_feat": 40, "stage": 1, "num_blocks": [1, 2, 2]},
    ),
    "cidnet": ("spandrel.architectures.HVICIDNet:HVICIDNet", {}),
}
# HVI-FourNet and GainNet have no official code.
REFERENCE_NAMES = {
    "hvi-fournet": "cidnet",
    "cidnet": "cidnet",
    "retinexformer": "retinexformer",
    "gainnet": "retinexformer",
    "gainnet-curve": "retinexformer",
    "gainnet-patch": "retinexformer",
}


def build_reference_model(name: str) -> EnhancementModel:
    import_path, options = REFERENCE_MODELS[name]
    model = build_model(import_path, **options)
    model.size_multiple = 8  # the same padding as the built-in models
    return model


def create_reference_step(
    model: EnhancementModel, recipe: Recipe, batch: Batch, device: torch.device
) -> Callable[[], None]:
    """Return a step as the official code takes it: eager and in float32, with Adam, cuDNN's autotuner and TF32."""
    optimizer = torch.optim.Adam(model.parameters(), recipe.lr)
    inputs, targets = (images.to(device).contiguous() for images in (batch.inputs, batch.targets))
    loss_function = CompositeLoss(recipe.loss_config, [Batch(inputs, targets)], device, torch.float32)

    def run_step() -> None:
        was_autotuning, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
        optimizer.zero_grad()
        torch.stack(list(loss_function(model(inputs), targets, model.hvi_k).values())).sum().backward()
        if recipe.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.max_gradient_norm)
        optimizer.step()
        torch.backends.cudnn.benchmark = was_autotuning

    return run_step


def measure_interleaved[Name](
    jobs: Mapping[Name, Callable[[], object]], round_count: int, warmup_count: int = 1, calls_per_round: int = 1
) -> dict[Name, tuple[float, float]]:
    """Run the jobs round-robin, and return each one's median seconds and its range divided by that median."""
    times: dict[Name, list[float]] = {name: [] for name in jobs}
    for _ in range(warmup_count + round_count):
        for name, job in jobs.items():
            start_time = time.perf_counter()
            for _ in range(calls_per_round):
                job()
            if torch.accelerator.is_available():
                torch.accelerator.synchronize()
            times[name].append((time.perf_counter() - start_time) / calls_per_round)
    measured_times = {name: seconds[warmup_count:] for name, seconds in times.items()}
    return {
        name: (median(seconds), (max(seconds) - min(seconds)) / median(seconds))
        for name, seconds in measured_times.items()
    }


def measure_inference_latency(recipes: Mapping[str, Recipe], device: torch.device) -> dict[str, float]:
    """Return the seconds for a 600×400 image, of each baseline and of each run's model with random weights."""
    image = np.random.default_rng(0).integers(0, 64, (400, 600, 3), np.uint8)
    jobs = {name: partial(function, image) for name, function in BASELINE_FUNCTIONS.items()}
    job_keys = {name: name for name in jobs}  # runs that differ only in their training share one timing
    for name, recipe in recipes.items():
        job_keys[name] = job_key = hash_json([recipe.model, recipe.options])
        if job_key not in jobs:
            jobs[job_key] = partial(enhance, image, build_model(recipe.model, **recipe.options).to(device))
    times = measure_interleaved(jobs, 5)
    return {name: round(times[job_key][0], 5) for name, job_key in job_keys.items()}


def profile_command(command: Sequence[str | os.PathLike[str]]) -> tuple[float, float]:
    """Return a command's seconds, and the peak gigabytes of its process tree, sampled at 20 Hz."""
    start_time, peak_bytes = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(
                    peak_bytes, sum(child.memory_info().rss for child in (process, *process.children(recursive=True)))
                )
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.05)
                break
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start_time, peak_bytes / 1e9
