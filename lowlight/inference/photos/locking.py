"""The sample of the input files from which their common tone is estimated."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from tqdm import tqdm

from lowlight.errors import InputError, format_item_list
from lowlight.inference.photos.enhancement import create_photo_thumbnails
from lowlight.inference.photos.inputs import validate_input_file
from lowlight.inference.photos.summary import format_failure
from lowlight.inference.tone import MAX_THUMBNAIL_COUNT, limit_samples, sample_evenly
from lowlight.io.formats import is_video_path
from lowlight.io.readers import read_photo


def sample_thumbnails(sources: Sequence[Path]) -> list[Tensor]:
    """Return thumbnails of evenly spaced `sources`, for `estimate_tone`. Each sampled file has the same weight.

    The result does not depend on the order of `sources`. Files that cannot be read are left out.
    """
    groups = []
    errors = []
    for source in tqdm(limit_samples(sorted(sources)), "Measuring exposure", unit="file", leave=False, disable=None):
        try:
            groups.append(_read_thumbnails(source))
        except (InputError, OSError) as error:
            errors.append(format_failure(source, error))
    if not groups:
        raise InputError(f"--lock-exposure cannot read any of the inputs that it sampled:{format_item_list(errors)}")
    count = min(max(map(len, groups)), MAX_THUMBNAIL_COUNT // len(groups))
    return [thumbnail for group in groups for thumbnail in sample_evenly(group, count)]


def _read_thumbnails(source: Path) -> list[Tensor]:
    validate_input_file(source)
    if not is_video_path(source):
        return create_photo_thumbnails(read_photo(source))
    from lowlight.inference.video.enhancement import create_video_thumbnails

    return create_video_thumbnails(source)
