"""WebP, BMP, and the formats that Pillow reads and this package does not write."""

import io
from typing import Any

from PIL import Image

from lowlight.io.decoders.frames import create_frame, image_to_samples
from lowlight.io.formats import validate_image_size
from lowlight.io.photo import Photo


def decode_generic(data: bytes, first_frame_only: bool) -> Photo:
    image = Image.open(io.BytesIO(data))
    frame_count = 1 if first_frame_only else getattr(image, "n_frames", 1)
    validate_image_size(image.size, frame_count)
    frames = []
    warnings: list[str] = []
    for index in range(frame_count):
        image.seek(index)
        samples, profile = image_to_samples(image, warnings)
        metadata: dict[str, Any] = {key: image.info.get(key) for key in ("exif", "xmp", "dpi")}
        frames.append(create_frame(samples, warnings, profile, duration_ms=image.info.get("duration", 0), **metadata))
    # In a WebP file, the first image chunk is "VP8 " if it is lossy and "VP8L" if not.
    is_lossless = image.format != "WEBP" or b"VP8L" in data.partition(b"VP8 ")[0]
    return Photo(frames, str(image.format), is_lossless, loop_count=image.info.get("loop", 0), warnings=warnings)
