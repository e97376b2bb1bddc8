"""The training loop: checks, logging, validation and checkpoints around `Learner.run_step`."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
from torch import Tensor
from tqdm import tqdm

from lowlight import metrics, runtime
from lowlight.config.recipe import Recipe
from lowlight.data.dataset import Dataset
from lowlight.errors import InputError
from lowlight.files import hash_json
from lowlight.inference.enhancement import enhance
from lowlight.losses.composite import resolve_hub_revisions
from lowlight.models.base import EnhancementModel
from lowlight.models.checkpoints import save_model
from lowlight.training.acceleration import accelerate_step
from lowlight.training.distributed import get_world_size, is_main_process
from lowlight.training.divergence import CollapseMonitor, reduce_step_statistics
from lowlight.training.learner import Learner, StepInputs
from lowlight.training.resume import ResumeFile

PREFETCH_COUNT = 3
VALIDATION_IMAGE_COUNT = 8


@dataclass
class TrainingState:
    """The progress of a run. Its weights are those after `step` steps."""

    step: int = 0
    seconds: float = 0
    outcome: Literal["paused", "completed", "diverged", "collapsed"] = "paused"
    message: str = ""
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass
class TrainingResult:
    model: EnhancementModel
    state: TrainingState
    metadata: dict[str, Any]  # as stored in the checkpoint


@runtime.translate_out_of_memory(
    "Out of memory during training. Lower parameter 'batch' or 'crop', or the model's size in 'options'."
)
def train_model(
    recipe: Recipe,
    dataset: Dataset,
    checkpoint: Path,
    resume_directory: Path,
    device: torch.device | None = None,
    max_minutes: float = math.inf,
    callback: Callable[[TrainingState, EnhancementModel], None] | None = None,
    source_hashes: Mapping[str, Any] | None = None,
    root: Path = Path(),
) -> TrainingResult:
    """Train, or resume the run with the same recipe, data and `source_hashes`, and save the last valid weights.

    The run pauses at the first check after `max_minutes`. `callback` is called at each check that does not fail it.
    `root` is the directory to which the recipe's paths are relative.
    """
    dataset.validate_split("train")
    device = device or runtime.get_default_device()
    if recipe.batch % get_world_size():
        raise InputError(f"Parameter 'batch' ({recipe.batch}) must be divisible by the {get_world_size()} processes.")
    learner = Learner(recipe, dataset, device, root)
    identity = {"recipe": asdict(recipe), "data": dataset.hash, **(source_hashes or {})}
    resume_file = ResumeFile(resume_directory / f"{hash_json([identity, str(learner.dtype)])}.pt")
    state = TrainingState()
    if snapshot := resume_file.load_snapshot():
        learner.load_state_dict(snapshot["learner"])
        state = TrainingState(**snapshot["state"])
    del snapshot  # a second copy of the weights

    step_mode = accelerate_step(learner, state.step)
    if device.type == "cuda" and is_main_process():
        tqdm.write(f"Training step: {step_mode}.", sys.stderr)
    _run_steps(learner, dataset, state, resume_file, max_minutes, callback)
    _finalize_state(state, learner.total_steps)

    metadata = {
        **identity,
        **{name: value for name, value in asdict(state).items() if name != "history"},
        "hardware": runtime.describe_device(device),
        "precision": str(learner.dtype).removeprefix("torch."),
        "step_mode": step_mode,
        "environment": runtime.get_library_versions() | resolve_hub_revisions(recipe.loss_config),
    }
    if is_main_process():
        metadata = save_model(learner.ema_model, checkpoint, metadata)
    if state.outcome != "paused":
        resume_file.delete_snapshot()
    return TrainingResult(learner.ema_model.eval(), state, metadata)


def _run_steps(
    learner: Learner,
    dataset: Dataset,
    state: TrainingState,
    resume_file: ResumeFile,
    max_minutes: float,
    callback: Callable[[TrainingState, EnhancementModel], None] | None,
) -> None:
    """Train until completion, failure or timeout. Update `state`, and leave `learner` at its last valid weights."""
    recipe = learner.recipe
    total_steps = learner.total_steps
    last_valid_snapshot = _create_snapshot(learner, state)
    remaining_steps = range(state.step, total_steps)
    collapse_monitor = CollapseMonitor(total_steps)
    pending_losses: list[Tensor] = []
    previous_seconds = state.seconds
    start_time = time.monotonic()
    progress_bar = tqdm(
        desc=recipe.model, total=total_steps, initial=state.step, mininterval=2, disable=not is_main_process()
    )
    with progress_bar:
        for step, inputs in zip(remaining_steps, _prefetch_inputs(learner, remaining_steps), strict=True):
            completed_steps = step + 1
            is_check_step = completed_steps % recipe.check_every == 0 or completed_steps == total_steps
            result = learner.run_step(step, inputs)
            pending_losses.append(result.losses)
            progress_bar.update()
            if not is_check_step:
                continue

            # The host synchronizes with the device only at check steps.
            is_timed_out = time.monotonic() - start_time > 60 * max_minutes
            mean_losses = dict(zip(result.loss_names, torch.stack(pending_losses, 1).mean(1), strict=True))
            mean_losses |= learner.compute_gradient_norms(result)
            output_mean = learner.compute_output_mean(result.batch)
            statistics = reduce_step_statistics(mean_losses, output_mean, result.batch, is_timed_out)
            pending_losses.clear()
            state.seconds = previous_seconds + time.monotonic() - start_time
            if not statistics.is_finite:
                state.outcome = "diverged"
                state.message = f"The loss or the weights were not finite by step {completed_steps}."
                break

            row = {"step": completed_steps, **statistics.mean_losses}
            if is_main_process() and _should_validate(
                completed_steps, total_steps, recipe.check_every, recipe.validations
            ):
                row |= _compute_validation_metrics(learner.ema_model, dataset, recipe.validation_metrics)
            state.history.append(row)
            progress_bar.set_postfix(loss=f"{row['loss']:.4f}", refresh=False)
            has_failed = collapse_monitor.record_check(completed_steps, statistics.is_collapsed)
            if has_failed:
                state.outcome = "collapsed"
                state.message = f"The output had collapsed to black by step {completed_steps}."
                break

            if not statistics.is_collapsed:
                state.step = completed_steps
                last_valid_snapshot = _create_snapshot(learner, state)
            resume_file.save_snapshot(last_valid_snapshot, force=statistics.is_timed_out)
            if callback:
                callback(state, learner.ema_model)
            if statistics.is_timed_out:
                break
    learner.load_state_dict(last_valid_snapshot["learner"])


def _prefetch_inputs(learner: Learner, steps: range) -> Iterator[StepInputs]:
    """Yield the inputs of `steps`. A background thread prepares `PREFETCH_COUNT` ahead, to hide disk latency."""
    with ThreadPoolExecutor(1) as pool:
        futures = deque(pool.submit(learner.prepare_inputs, step) for step in steps[:PREFETCH_COUNT])
        for step in steps:
            if step + PREFETCH_COUNT in steps:
                futures.append(pool.submit(learner.prepare_inputs, step + PREFETCH_COUNT))
            yield futures.popleft().result()


def _create_snapshot(learner: Learner, state: TrainingState) -> dict[str, Any]:
    return {"learner": learner.state_dict(), "state": asdict(state)}


def _finalize_state(state: TrainingState, total_steps: int) -> None:
    """Set the outcome and the message of a run that has stopped."""
    if state.step == total_steps:
        state.outcome = "completed"
        state.message = f"Completed {total_steps} steps."
    elif state.outcome == "paused":
        state.message = f"Paused at step {state.step} of {total_steps}. Run the same command to resume."
    else:
        state.message += f" Kept the last valid weights, from step {state.step}."


def _should_validate(completed_steps: int, total_steps: int, check_interval: int, validation_count: int) -> bool:
    """Return whether one of `validation_count` evenly spaced steps has been reached since the previous check."""
    previous_check_step = (completed_steps - 1) // check_interval * check_interval
    return completed_steps * validation_count // total_steps > previous_check_step * validation_count // total_steps


def _compute_validation_metrics(model: EnhancementModel, dataset: Dataset, names: Sequence[str]) -> dict[str, float]:
    """Return the mean scores on a sample of the validation split. They are logged, and never select weights."""
    scores = []
    for pair in dataset.get_split("validation", VALIDATION_IMAGE_COUNT):
        input_image, target_image = dataset.load_pair(pair)
        scores.append(metrics.compute_metrics(enhance(input_image, model), target_image, names))
    return {f"validation_{name}": fmean(score[name] for score in scores) for name in names if scores}
