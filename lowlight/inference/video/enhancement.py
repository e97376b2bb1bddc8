"""Enhancing a video file, one frame at a time."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np
from torch import Tensor
from tqdm import tqdm

from lowlight.inference.enhancement import create_image_thumbnails, enhance_image
from lowlight.inference.options import EnhanceOptions
from lowlight.inference.tone import Tone, limit_samples
from lowlight.inference.video.smoothing import generate_smooth_tones
from lowlight.io.video.reader import read_rgb_frames, scan_video
from lowlight.io.video.writer import transcode_video
from lowlight.models.base import EnhancementModel
from lowlight.ops.batch import THUMBNAIL_SIZE

DECODED_THUMBNAIL_SIZE = 2 * THUMBNAIL_SIZE, 2 * THUMBNAIL_SIZE  # FFmpeg reduces a frame faster than PyTorch does


def enhance_video(
    source: Path,
    destination: Path,
    muxer: str,
    model: EnhancementModel,
    options: EnhanceOptions,
    tone: Tone | None = None,
) -> list[str]:
    """Enhance `source` into `destination`, and return the warnings. `muxer` is a value of VIDEO_MUXERS.

    `tone` applies to all frames. Without it, a second decoder reads ahead to smooth the model's tone over time.
    """
    info = scan_video(source)
    tones: Iterator[Tone] = (
        repeat(tone) if tone else generate_smooth_tones(model, _read_thumbnails(source), info.frame_rate)
    )
    with tqdm(desc=source.name, total=info.frame_count, unit="frame", leave=False, disable=None) as progress:

        def enhance_frame(pixels: np.ndarray) -> np.ndarray:
            result = enhance_image(pixels, model, options.controls, next(tones))
            progress.update()
            return result

        return transcode_video(source, info, destination, muxer, enhance_frame, options.quality, options.strip_gps)


def create_video_thumbnails(source: Path) -> list[Tensor]:
    """Return the thumbnails of evenly spaced frames of `source`, for `estimate_tone`."""
    info = scan_video(source)
    return list(_read_thumbnails(source, set(limit_samples(range(info.frame_count)))))


def _read_thumbnails(source: Path, indices: set[int] | None = None) -> Iterator[Tensor]:
    for pixels in read_rgb_frames(source, DECODED_THUMBNAIL_SIZE, indices):
        yield from create_image_thumbnails(pixels)
