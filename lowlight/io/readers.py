"""The one image reader. A file's content decides its format, and its pixels are returned upright."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from lowlight.errors import InputError
from lowlight.io.decoders.generic import decode_generic
from lowlight.io.decoders.heif import decode_avif, decode_heic
from lowlight.io.decoders.jpeg import decode_jpeg
from lowlight.io.decoders.png import PNG_SIGNATURE, decode_png
from lowlight.io.decoders.raw import decode_raw, is_raw_file
from lowlight.io.decoders.tiff import decode_tiff
from lowlight.io.formats import PHOTO_SUFFIXES, TIFF_SIGNATURES
from lowlight.io.icc import to_srgb
from lowlight.io.photo import Photo


def list_image_files(directory: Path, suffixes: set[str] = PHOTO_SUFFIXES) -> list[Path]:
    """List the images in and below `directory`, without hidden files such as macOS's `._*`."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def read_photo(path: Path, first_frame_only: bool = False) -> Photo:
    """Decode `path` with its metadata. Raise InputError with the path and the cause on failure."""
    try:
        data = path.read_bytes()
        format_name, decode = ("RAW", decode_raw) if is_raw_file(path) else _select_decoder(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    try:
        return decode(data, first_frame_only)
    except Exception as error:  # each library has its own exception types
        if isinstance(error, InputError):
            cause = str(error)
        elif not data:
            cause = "the file is empty"
        elif isinstance(error, Image.UnidentifiedImageError):
            cause = f"the {format_name} header is damaged" if format_name else "it is not in a supported image format"
        else:
            cause = f"the {format_name or 'image'} data is damaged or uses an unsupported feature: {error}"
        raise InputError(f"{path}: cannot be read ({cause})") from error


def read_rgb(path: Path) -> np.ndarray:
    """Return the first frame of `path` as (H, W, 3) sRGB, uint8 or uint16. Training and scoring use this."""
    if path.suffix.lower() == ".npy":
        return _read_npy(path)
    frame = read_photo(path, first_frame_only=True).frames[0]
    return to_srgb(frame.pixels, frame.icc_profile)


def _select_decoder(data: bytes) -> tuple[str, Callable[[bytes, bool], Photo]]:
    if data.startswith(b"\xff\xd8\xff"):
        return "JPEG", decode_jpeg
    if data.startswith(PNG_SIGNATURE):
        return "PNG", decode_png
    if data.startswith(TIFF_SIGNATURES):
        return "TIFF", decode_tiff
    if data[4:8] == b"ftyp":
        brands = data[8 : int.from_bytes(data[:4])]
        return ("AVIF", decode_avif) if b"avif" in brands or b"avis" in brands else ("HEIC", decode_heic)
    return "", decode_generic


def _read_npy(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path}: cannot be read (it is not a valid NumPy array file: {error})") from error
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,)) or not array.size:
        raise InputError(f"{path}: expected shape (H, W, 3), (H, W, 1) or (H, W), got {array.shape}")
    if array.dtype.kind == "f":
        if not 0 <= array.min() <= array.max() <= 1:
            raise InputError(f"{path}: expected floats from 0 to 1, got {array.min():g} to {array.max():g}")
        array = np.rint(array.astype(np.float64) * 65535).astype(np.uint16)
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"{path}: expected dtype uint8, uint16 or float, got {array.dtype}")
    return to_srgb(np.ascontiguousarray(np.atleast_3d(array), array.dtype.newbyteorder("=")), None)
