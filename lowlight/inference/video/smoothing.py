"""The tone of each frame of a video: smoothed within a shot, and independent across a cut.

Each step holds a window of frames, so memory does not depend on the length of the video.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lowlight.inference.tone import Tone, estimate_tone
from lowlight.models.base import EnhancementModel
from lowlight.ops.color import rgb_to_grayscale

SMOOTHING_RADIUS_SECONDS = 1.5
MIN_SMOOTHING_RADIUS = 24  # in frames; a time-lapse may have a low frame rate
MAX_SMOOTHING_RADIUS = 360
CUT_GRID_SIZE = 8
BLACK_OFFSET = 0.02  # keeps the noise of black regions from dominating a difference of logarithms
# The least change between two frames that is a cut, as natural logarithms of luma.
CUT_LAYOUT_CHANGE = 0.08
CUT_BRIGHTNESS_CHANGE = 0.4
# Motion and flicker last for several frames, so a cut must exceed the nearby changes' upper quartile by this factor.
CUT_PROMINENCE = 3
CUT_WINDOW_RADIUS = 6


def generate_smooth_tones(model: EnhancementModel, thumbnails: Iterable[Tensor], frame_rate: float) -> Iterator[Tone]:
    """Yield a tone for each (1, 3, h, w) thumbnail: the Hann-weighted mean over the nearby frames of its shot."""
    radius = min(max(round(SMOOTHING_RADIUS_SECONDS * frame_rate), MIN_SMOOTHING_RADIUS), MAX_SMOOTHING_RADIUS)
    shot_indices_and_tones = (
        (shot_index, estimate_tone(model, [thumbnail])) for shot_index, thumbnail in _number_shots(thumbnails)
    )
    for window, center in _generate_windows(shot_indices_and_tones, radius):
        shot_index, tone = window[center]
        indices = [index for index, (other_shot_index, _) in enumerate(window) if other_shot_index == shot_index]
        weights = torch.tensor([1 + math.cos(math.pi * (index - center) / (radius + 1)) for index in indices])
        values = torch.stack([window[index][1].values for index in indices])
        # As a sum of differences, so that a constant sequence has no rounding error.
        yield replace(tone, values=tone.values + torch.tensordot(weights / weights.sum(), values - tone.values, 1))


def _number_shots(thumbnails: Iterable[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Yield each thumbnail with the number of cuts up to it."""
    shot_index = 0
    for window, center in _generate_windows(_measure_changes(thumbnails), CUT_WINDOW_RADIUS):
        change, thumbnail = window[center]
        nearby_changes = [other_change for index, (other_change, _) in enumerate(window) if index != center]
        shot_index += change > max(1, CUT_PROMINENCE * float(np.quantile(nearby_changes or [0], 0.75)))
        yield shot_index, thumbnail


def _measure_changes(thumbnails: Iterable[Tensor]) -> Iterator[tuple[float, Tensor]]:
    """Yield each thumbnail with its change from the previous one, in units of the least change that is a cut.

    The changes are medians over a grid, so an object or a lamp that appears in part of the frame is not a cut.
    """
    previous_grid = None
    for thumbnail in thumbnails:
        grid = (F.adaptive_avg_pool2d(rgb_to_grayscale(thumbnail), CUT_GRID_SIZE) + BLACK_OFFSET).log()
        differences = grid - (grid if previous_grid is None else previous_grid)
        brightness_change = differences.median()
        layout_change = (differences - brightness_change).abs().median()
        yield (
            max(abs(brightness_change.item()) / CUT_BRIGHTNESS_CHANGE, layout_change.item() / CUT_LAYOUT_CHANGE),
            thumbnail,
        )
        previous_grid = grid


def _generate_windows[T](items: Iterable[T], radius: int) -> Iterator[tuple[list[T], int]]:
    """For each of `items`, yield those within `radius` of it, and its index among them."""
    iterator = iter(items)
    past: deque[T] = deque(maxlen=radius)
    future = deque(islice(iterator, radius + 1))
    while future:
        yield [*past, *future], len(past)
        past.append(future.popleft())
        future.extend(islice(iterator, 1))
