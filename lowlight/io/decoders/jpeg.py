"""JPEG, and MPO: several JPEG images in one file."""

import io
import re
from typing import Any

import numpy as np
from PIL import Image

from lowlight.errors import InputError
from lowlight.io.decoders.frames import create_frame, image_to_samples
from lowlight.io.formats import validate_image_size
from lowlight.io.photo import Frame, Photo, format_loss

PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
IPTC_RESOURCE_ID = 0x0404
HIDDEN_EXIF_HEADER = b"Exif-_"
END_OF_IMAGE = b"\xff\xd9"
GAIN_MAP_MARKS = (b"urn:iso:std:iso:ts:21496", b"hdrgm:", b"HDRGainMap")
# Segments that the encoder writes anew, or that describe the old encoding.
REGENERATED_SEGMENTS = (
    PHOTOSHOP_HEADER,
    GAIN_MAP_MARKS[0],
    b"Adobe",
    b"AMPF",
    b"JFIF",
    b"JFXX",
    HIDDEN_EXIF_HEADER,
    b"http://ns.adobe.com/xap/1.0/\0",
    b"ICC_PROFILE\0",
    b"MPF\0",
)
STALE_SEGMENTS = {"APP2": "FlashPix preview", "APP11": "C2PA or JPEG XT data"}


def decode_jpeg(data: bytes, first_frame_only: bool) -> Photo:
    # Pillow refuses a file with certain damaged EXIF values, so the segment gets a header that it does not know.
    data = re.sub(rb"(\xff\xe1..)Exif\0\0", rb"\1" + HIDDEN_EXIF_HEADER, data, flags=re.DOTALL)
    image: Any = Image.open(io.BytesIO(data))
    validate_image_size(image.size)
    warnings: list[str] = []
    native_blocks = []
    for name, payload in image.applist:
        if name == "COM" or not payload.startswith(REGENERATED_SEGMENTS):
            if name in STALE_SEGMENTS:
                warnings.append(format_loss(STALE_SEGMENTS[name]))
            else:
                native_blocks.append((name, payload))
    if b"MotionPhoto_Data" in data or any(mark in image.info.get("xmp", b"") for mark in (b"MotionPhoto", b"MicroVid")):
        warnings.append(format_loss("motion photo video"))
    has_gain_map = "mp" in image.info and any(mark in data for mark in GAIN_MAP_MARKS)
    if has_gain_map:
        warnings.append(format_loss("HDR gain map"))
    layout = image.size, image.mode
    frames = [_decode_frame(image, data, warnings)]
    for index in range(1, 1 if first_frame_only else getattr(image, "n_frames", 1)):
        try:
            image.seek(index)
            is_preview = "Thumbnail" in image.mpinfo[0xB002][index]["Attribute"]["MPType"]
            if (image.size, image.mode) == layout and not (is_preview or has_gain_map):
                validate_image_size(image.size, len(frames) + 1)
                frames.append(_decode_frame(image, data, warnings))
            elif not has_gain_map:
                warnings.append(format_loss("embedded preview or depth map"))
        except (OSError, SyntaxError, EOFError, ValueError):  # editors keep the MPF index and remove the images
            warnings.append(format_loss("unreadable MPO image"))
    return Photo(frames, "JPEG", is_lossless=False, native_blocks=native_blocks, warnings=warnings)


def _decode_frame(image: Any, data: bytes, warnings: list[str]) -> Frame:
    try:
        image.load()
    except OSError:
        if image.tell():
            raise
        image = _load_without_end_marker(data)
    samples, profile = image_to_samples(image, warnings)
    return create_frame(
        samples,
        warnings,
        profile,
        exif=_join_segments(image, HIDDEN_EXIF_HEADER).replace(HIDDEN_EXIF_HEADER, b"Exif\0\0"),
        xmp=image.info.get("xmp"),
        iptc=image.info.get("photoshop", {}).get(IPTC_RESOURCE_ID, b""),
        photoshop_resources=_join_segments(image, PHOTOSHOP_HEADER),
        dpi=image.info["dpi"] if image.info.get("jfif_unit") in (1, 2) else None,
    )


def _join_segments(image: Any, header: bytes) -> bytes:
    return b"".join(payload.removeprefix(header) for _, payload in image.applist if payload.startswith(header))


def _load_without_end_marker(data: bytes) -> Image.Image:
    """Decode a file that lacks only its end marker. The scan is complete if appended bytes change no pixel."""
    first, second = (Image.open(io.BytesIO(data + padding + END_OF_IMAGE)) for padding in (b"", b"\x5a" * 1024))
    if not np.array_equal(np.asarray(first), np.asarray(second)):
        raise InputError("the JPEG data is truncated")
    return first
