"""Camera RAW files, developed by LibRaw."""

import io
from contextlib import suppress
from pathlib import Path

import tifffile
from PIL.ExifTags import Base as Tag

from lowlight.io.decoders.tiff import capture_tifffile_log, read_tag_bytes
from lowlight.io.formats import RAW_SUFFIXES, TIFF_SIGNATURES, import_optional_module, validate_image_size
from lowlight.io.photo import Frame, Photo, format_loss


def is_raw_file(path: Path) -> bool:
    """Return whether `path` has a RAW suffix, or is a TIFF container whose first page is the preview of sensor data."""
    if path.suffix.lower() in RAW_SUFFIXES:
        return True
    with path.open("rb") as file:
        header = file.read(10)
    if header.startswith(TIFF_SIGNATURES):
        # A damaged file is reported by the TIFF decoder.
        with suppress(Exception), capture_tifffile_log(), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            is_mosaic = page.photometric == tifffile.PHOTOMETRIC.CFA
            return is_mosaic or page.is_dng or header[8:] == b"CR" or (page.is_reduced and bool(page.subifds))
    return False


def decode_raw(data: bytes, first_frame_only: bool) -> Photo:
    with import_optional_module("rawpy", "raw").imread(io.BytesIO(data)) as raw:
        validate_image_size((raw.sizes.width, raw.sizes.height))
        pixels = raw.postprocess(use_camera_wb=True, no_auto_bright=True, output_bps=16, gamma=(2.4, 12.92))
    try:
        with capture_tifffile_log(), tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            xmp, iptc = (read_tag_bytes(page, code, data) for code in (Tag.XMLPacket, Tag.IPTCNAA))
    except Exception:  # CR3, RAF and other formats are not TIFF containers
        return Photo([Frame(pixels)], "RAW", warnings=[format_loss("EXIF and XMP of this RAW format")])
    return Photo([Frame(pixels, exif=data, ifd_offset=page.offset, xmp=xmp, iptc=iptc)], "RAW")
