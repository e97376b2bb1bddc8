"""`python -m lowlight.study.gpu_benchmark`: time a training step and inference beside the official networks."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from lowlight import runtime
from lowlight.config.recipe import Recipe
from lowlight.data.dataset import Dataset
from lowlight.inference.enhancement import enhance
from lowlight.study.benchmark import REFERENCE_NAMES, build_reference_model, create_reference_step, measure_interleaved
from lowlight.training.acceleration import accelerate_step
from lowlight.training.learner import Learner

CUDA = torch.device("cuda")
BYTES_PER_COMPILING_PROCESS = 24e9
CALLS_PER_ROUND = 10
ROUND_COUNT = 5
# Each paper's batch, crop and loss.
RECIPES = [
    *(
        Recipe(model=name, steps=10_000, batch=4, crop=400, edge=50, perceptual=0.01, ssim=0.5, hvi=1)
        for name in ("hvi-fournet", "cidnet")
    ),
    Recipe(model="retinexformer", steps=10_000, batch=8, crop=128, max_gradient_norm=0.01),
    Recipe(model="gainnet", steps=10_000, batch=8, crop=128, max_gradient_norm=0.01),
]


def create_dataset(directory: Path) -> Dataset:
    """Write 600×400 pairs of smooth noise. Their content does not change the work."""
    for index in range(12):
        coarse = np.random.default_rng(index).integers(0, 256, (16, 24, 3), np.uint8)
        target = np.asarray(Image.fromarray(coarse).resize((600, 400)))
        for name, pixels in ("low", target // 8), ("high", target):
            (directory / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(directory / name / f"{index}.png")
    return Dataset.from_directory("benchmark", directory, directory / ".cache")


def fill_compile_cache(recipe: Recipe, dataset: Dataset) -> None:
    accelerate_step(Learner(recipe, dataset, CUDA), 0)


def measure_recipe(recipe: Recipe, dataset: Dataset) -> Iterator[dict[str, object]]:
    """Yield the table rows of the recipe's training step, and of its model on a 600×400 image."""
    learner = Learner(recipe, dataset, CUDA)
    print(f"{recipe.model}: {accelerate_step(learner, 0)}", flush=True)
    image = torch.rand(1, 3, 400, 600, device=CUDA) / 8
    step_jobs: dict[str, Callable[[], object]] = {"ms": partial(learner.run_step, 0)}
    inference_jobs: dict[str, Callable[[], object]] = {"ms": partial(enhance, image, learner.model)}
    if find_spec("spandrel"):
        reference_model = build_reference_model(REFERENCE_NAMES[recipe.model]).to(CUDA)
        step_jobs["official ms"] = create_reference_step(reference_model, recipe, learner.batch_generator[0], CUDA)
        inference_jobs["official ms"] = partial(torch.no_grad()(reference_model), image)
    for task, jobs in (f"step of {recipe.batch}×{recipe.crop}²", step_jobs), ("600×400 image", inference_jobs):
        times = measure_interleaved(jobs, ROUND_COUNT, calls_per_round=CALLS_PER_ROUND)
        row = {name: 1000 * seconds for name, (seconds, _) in times.items()}
        speedup = row.get("official ms", np.nan) / row["ms"]
        spread = max(spread for _, spread in times.values())
        yield {"network": recipe.model, "task": task, **row, "times faster": speedup, "spread": spread}


def main() -> None:
    print(f"{runtime.describe_device(CUDA)}, torch {torch.__version__}", flush=True)
    process_count = max(1, int(runtime.get_available_memory(CUDA) // BYTES_PER_COMPILING_PROCESS))
    with tempfile.TemporaryDirectory() as directory:
        dataset = create_dataset(Path(directory))
        with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            list(pool.map(fill_compile_cache, RECIPES, repeat(dataset)))
        table = pd.DataFrame(row for recipe in RECIPES for row in measure_recipe(recipe, dataset))
    print(table.to_string(index=False, float_format="{:.2f}".format))
    if not find_spec("spandrel"):
        print("Install spandrel to time the official networks.")


if __name__ == "__main__":
    main()
