"""PNG and APNG."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from lowlight.errors import InputError
from lowlight.io.decoders.frames import create_frame, image_to_samples
from lowlight.io.formats import validate_image_size
from lowlight.io.icc import SRGB_CHROMATICITIES, create_profile
from lowlight.io.photo import Photo, format_loss

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
XMP_KEYWORD = "XML:com.adobe.xmp"
COLOR_CHUNKS = {"cICP", "iCCP", "sRGB", "gAMA", "cHRM"}
PIXEL_CHUNKS = {"IHDR", "PLTE", "IDAT", "IEND", "tRNS", "acTL", "fcTL", "fdAT"}
ENCODING_HINT_CHUNKS = {"sBIT", "bKGD", "hIST", "sPLT", "iDOT"}
# Text chunks in which ImageMagick stores a metadata block in hexadecimal, with the block's key in Pillow's `info`.
RAW_PROFILES = {"Raw profile type exif": "exif", "Raw profile type APP1": "exif", "Raw profile type xmp": "xmp"}

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # XMP and ICC data can exceed the default 1 MiB


def decode_png(data: bytes, first_frame_only: bool) -> Photo:
    warnings: list[str] = []
    pixel_data, chunks, info = _split_chunks(data, warnings)
    image: Any = Image.open(io.BytesIO(pixel_data))
    frame_count = 1 if first_frame_only else image.n_frames
    validate_image_size(image.size, frame_count)
    cicp = dict(chunks).get("cICP")
    if cicp and cicp[2:] != b"\0\1" and cicp[1] not in (16, 18):  # PQ and HLG have their own message
        raise InputError("a PNG with narrow-range cICP samples is not supported")
    has_poster_frame = bool(image.info.get("default_image"))
    frames = []
    for samples, duration_ms in _decode_samples(image, pixel_data, frame_count, warnings):
        frame = create_frame(
            samples,
            warnings,
            info.get("icc_profile"),
            cicp=(cicp[0], cicp[1]) if cicp else None,
            duration_ms=duration_ms,
            exif=info.get("exif"),
            xmp=info.get("xmp"),
            dpi=info.get("dpi"),
        )
        if not (frame.cicp or frame.icc_profile or "srgb" in info):
            gamma = 1 / info["gamma"] if info.get("gamma") else None
            chromaticities = info.get("chromaticity", ())
            if not chromaticities or not all(chromaticities[1::2]):
                chromaticities = SRGB_CHROMATICITIES
            frame = replace(frame, icc_profile=create_profile(chromaticities, gamma, frame.pixels.shape[2]))
        frames.append(frame)
    if not frames[0].icc_profile or frames[0].icc_profile != info.get("icc_profile"):
        chunks = [chunk for chunk in chunks if chunk[0] != "iCCP"]
    return Photo(
        frames,
        "PNG",
        loop_count=image.info.get("loop", 0),
        has_poster_frame=has_poster_frame,
        native_blocks=chunks,
        warnings=warnings,
    )


def _split_chunks(data: bytes, warnings: list[str]) -> tuple[bytes, list[tuple[str, bytes]], dict[Any, Any]]:
    """Return a PNG without metadata, the chunks to copy, and Pillow's `info` for all undamaged metadata chunks."""
    file = io.BytesIO(data)
    stream = PngImagePlugin.PngStream(file)
    pixel_parts = [file.read(len(PNG_SIGNATURE))]
    chunks = []
    name = ""
    while name != "IEND" and file.tell() + 8 <= len(data):
        chunk_type, start, length = stream.read()
        name = chunk_type.decode()
        end = start + length + 4  # after the CRC
        if name in PIXEL_CHUNKS or name[0].isupper():
            pixel_parts.append(data[start - 8 : end])
        elif name not in ENCODING_HINT_CHUNKS:
            payload = file.read(length)
            try:
                stream.crc(chunk_type, payload)
                file.seek(start)
                if _load_metadata_chunk(stream, name, payload, warnings):
                    chunks.append((name, payload))
            except (SyntaxError, ValueError, OSError, struct.error, zlib.error):
                warnings.append(format_loss(f"damaged PNG chunk {name}"))
        file.seek(end)
    return b"".join(pixel_parts), chunks, stream.im_info


def _load_metadata_chunk(stream: PngImagePlugin.PngStream, name: str, payload: bytes, warnings: list[str]) -> bool:
    """Add a chunk to `stream.im_info`, and return whether it is to be copied verbatim."""
    if hasattr(stream, f"chunk_{name}"):
        stream.call(name.encode(), 0, len(payload))
    keyword = payload.partition(b"\0")[0].decode("latin-1") if name in ("tEXt", "zTXt", "iTXt") else ""
    if keyword in RAW_PROFILES:
        block = bytes.fromhex("".join(stream.im_text.get(keyword, "").split("\n")[3:]))
        stream.im_info.setdefault(RAW_PROFILES[keyword], block)
    elif keyword == XMP_KEYWORD:
        stream.im_info.setdefault("xmp", stream.im_text.get(keyword, "").encode("latin-1", "replace"))
    elif name[3].isupper() and name not in COLOR_CHUNKS | {"tIME", "sCAL"}:  # upper case means unsafe to copy
        warnings.append(format_loss(f"PNG chunk {name}"))
    else:
        return name != "eXIf" and keyword != "exif"
    return False


def _decode_samples(
    image: Any, data: bytes, frame_count: int, warnings: list[str]
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the samples and the duration of each frame. Pillow would keep only the high byte of 16-bit color."""
    is_16bit = ";16" in str(image.tile[0].args)
    animation = None
    if is_16bit and frame_count > 1:
        import imagecodecs

        animation = imagecodecs.apng_decode(data)
        if len(animation) != frame_count:
            raise InputError("a 16-bit APNG with a poster frame is not supported")
    for index in range(frame_count):
        image.seek(index)
        if animation is not None:
            samples = animation[index]
        else:
            samples = _decode_16bit(image, data) if is_16bit else image_to_samples(image, warnings)[0]
        yield samples, image.info.get("duration", 0)


def _decode_16bit(image: Any, data: bytes) -> np.ndarray:
    import cv2

    is_gray_with_alpha = "LA;16" in str(image.tile[0].args)
    bgra = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if bgra is None:
        raise InputError("the PNG data is damaged or truncated")
    if bgra.ndim == 3:
        return bgra[..., [0, 3] if is_gray_with_alpha else [2, 1, 0, 3][: bgra.shape[2]]]
    if "transparency" in image.info:
        return np.dstack([bgra, (bgra != image.info["transparency"]) * np.uint16(65535)])
    return bgra
