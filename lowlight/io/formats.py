"""The supported file formats: suffixes, size limit and optional libraries."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from lowlight.errors import InputError

MAX_PIXELS = 250_000_000
# The first suffix of each format is the one that a converted file gets.
FORMAT_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
    "BMP": (".bmp",),
}
SUFFIX_FORMATS = {suffix: name for name, suffixes in FORMAT_SUFFIXES.items() for suffix in suffixes}
RAW_SUFFIXES = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".iiq", ".kdc", ".mef", ".mos"}
RAW_SUFFIXES |= {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}
PHOTO_SUFFIXES = set(SUFFIX_FORMATS) | RAW_SUFFIXES
UNSUPPORTED_IMAGE_SUFFIXES = {".exr", ".gif", ".gpr", ".hdr", ".j2k", ".jp2", ".jxl", ".jxr", ".pam", ".pbm", ".pgm"}
UNSUPPORTED_IMAGE_SUFFIXES |= {".pnm", ".ppm", ".psb", ".psd", ".qoi", ".raw", ".tga", ".x3f", ".xcf"}
# FFmpeg's muxer for each suffix.
VIDEO_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
UNSUPPORTED_VIDEO_SUFFIXES = {".3gp", ".avi", ".flv", ".m2ts", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".wmv"}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_video_path(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_MUXERS


def import_optional_module(module: str, name: str) -> ModuleType:
    """Import `module`, which the package extra `name` installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'this format needs the "{name}" extra: pip install ".[{name}]"') from error


def validate_image_size(size: tuple[int, int], frame_count: int = 1) -> None:
    width, height = size
    if width * height * frame_count > MAX_PIXELS:
        frames = f" in {frame_count} frames" if frame_count > 1 else ""
        raise InputError(f"{width}×{height}{frames} is above the limit of {MAX_PIXELS // 10**6} megapixels")
