"""TIFF, with all its pages and channels."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from lowlight.errors import InputError
from lowlight.io.decoders.frames import create_frame, image_to_samples, read_orientation
from lowlight.io.formats import validate_image_size
from lowlight.io.photo import Frame, Photo, convert_bit_depth, format_loss

COLOR_CHANNEL_COUNTS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
PHOTOSHOP_LAYERS_TAG = 37724


@contextmanager
def capture_tifffile_log() -> Iterator[list[logging.LogRecord]]:
    """Yield a list that receives tifffile's log records, which would otherwise be printed without a file name."""
    records: list[logging.LogRecord] = []

    def capture_record(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(capture_record)
    try:
        yield records
    finally:
        logger.removeFilter(capture_record)


def decode_tiff(data: bytes, first_frame_only: bool) -> Photo:
    warnings: list[str] = []
    with capture_tifffile_log() as log_records, tifffile.TiffFile(io.BytesIO(data)) as file:
        all_pages: list[Any] = [page.aspage() for page in file.pages]
        pages = [page for page in all_pages if not (page.is_reduced or page.is_mask)] or all_pages[:1]
        if len(pages) < len(all_pages) or any(page.subifds for page in pages):
            warnings.append(format_loss("TIFF previews, masks or sub-images"))
        if any(PHOTOSHOP_LAYERS_TAG in page.tags for page in pages):
            warnings.append(format_loss("Photoshop layers"))
        pages = pages[: 1 if first_frame_only else None]
        largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        validate_image_size((largest.imagewidth, largest.imagelength), len(pages))
        frames = [_decode_page(page, data, warnings) for page in pages]
    if any(record.levelno >= logging.ERROR for record in log_records):
        warnings.append("the TIFF structure is damaged, so pages or tags may be missing")
    return Photo(frames, "TIFF", warnings=warnings)


def read_tag_bytes(page: Any, code: int, data: bytes) -> bytes:
    """Return the undecoded value of tag `code` in `data`, the file of `page`."""
    tag = page.tags.get(code)
    return data[tag.valueoffset : tag.valueoffset + tag.valuebytecount] if tag else b""


def _decode_page(page: Any, data: bytes, warnings: list[str]) -> Frame:
    if page.sampleformat != tifffile.SAMPLEFORMAT.UINT or np.max(page.bitspersample) > 16 or page.imagedepth > 1:
        raise InputError(f"TIFF samples must be unsigned integers of up to 16 bits, got {page.dtype} {page.shape}")
    metadata: dict[str, Any] = {
        "exif": data,
        "ifd_offset": page.offset,
        "xmp": read_tag_bytes(page, Tag.XMLPacket, data),
        "iptc": read_tag_bytes(page, Tag.IPTCNAA, data),
        "photoshop_resources": read_tag_bytes(page, Tag.ImageResources, data),
    }
    resolution = [page.tags.get(code) for code in (Tag.XResolution, Tag.YResolution)]
    if page.resolutionunit in (2, 3) and all(tag and tag.dtype == 5 and all(tag.value) for tag in resolution):
        metadata["dpi"] = page.get_resolution(tifffile.RESUNIT.INCH)
    bit_depth = np.max(page.bitspersample)
    is_plain = bit_depth == 8 and page.photometric in COLOR_CHANNEL_COUNTS
    fits_pillow = bit_depth <= 8 and page.extrasamples in ((), (EXTRASAMPLE.UNASSALPHA,))
    if fits_pillow and not (is_plain and page.compression in tifffile.TIFF.DECOMPRESSORS):
        # Pillow converts palette, CMYK and YCbCr, decodes LZW without imagecodecs, and applies the orientation.
        image = Image.open(io.BytesIO(data))
        image.seek(page.index)
        samples, profile = image_to_samples(image, warnings)
        return create_frame(samples, warnings, profile, orientation=1, **metadata)
    if page.photometric not in COLOR_CHANNEL_COUNTS:
        raise InputError("a TIFF with more than 8 bits or with extra channels must be RGB or grayscale")
    samples = np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray())
    samples = convert_bit_depth(samples, page.bitspersample, 8 * samples.itemsize)
    color, others = np.dsplit(samples, [COLOR_CHANNEL_COUNTS[page.photometric]])
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        color = ~color
    kinds = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (others.shape[2] == 1)
    alpha_indices = [index for index, kind in enumerate(kinds) if kind != EXTRASAMPLE.UNSPECIFIED][:1]
    extra_channels = np.delete(others, alpha_indices, 2)
    return create_frame(
        np.dstack([color, others[..., alpha_indices]]) if alpha_indices else color,
        warnings,
        read_tag_bytes(page, Tag.InterColorProfile, data),
        orientation=page.tags.valueof(Tag.Orientation) or read_orientation(b"", metadata["xmp"]),
        is_premultiplied=EXTRASAMPLE.ASSOCALPHA in kinds,
        extra_channels=extra_channels if extra_channels.size else None,
        **metadata,
    )
