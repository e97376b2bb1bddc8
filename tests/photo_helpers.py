"""Generators of image files for the tests of `lowlight enhance`. They use no encoder of the package."""

import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import tifffile
from helpers import create_test_image
from PIL import Image
from torch import nn

from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos.batch import enhance_files

IDENTITY_MODEL = nn.Identity()
METADATA_SUFFIXES = ["jpg", "png", "tif", "webp", "avif", "heic"]
TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 7: 1, 10: 8, 129: 1}
EXIF_IFD, GPS_IFD, INTEROP_IFD, MAKER_NOTE = 34665, 34853, 40965, 37500
BRIGHT = create_test_image(0, (64, 48))
DARK = BRIGHT // 6


class AutoExposure(nn.Module):
    """Scales each image to a mean of 0.4, as a model that chooses its own exposure does."""

    def forward(self, images):
        return (images * 0.4 / images.mean()).clamp(0, 1)


def run_enhance(source, model=IDENTITY_MODEL, **options):
    """Enhance `source` into the directory `out` beside it. Return the result's path and the warnings as one text."""
    summary = enhance_files([source], source.parent / "out", model, EnhanceOptions(**options))
    assert summary.failures == []
    return summary.enhanced[0], "\n".join(summary.sources_by_warning)


def get_failure(source, **options):
    (failure,) = enhance_files([source], source.parent / "out", IDENTITY_MODEL, EnhanceOptions(**options)).failures
    return failure


def compute_error(actual, expected):
    """Return the mean absolute difference of two integer images, in 8-bit levels."""
    actual, expected = (np.atleast_3d(image) / np.iinfo(image.dtype).max * 255 for image in (actual, expected))
    return np.abs(actual - expected).mean()


def append_ifd(block, tags, next_offset=0):
    """Append a little-endian IFD of `tags`, {code: (type, bytes) or a child's tags}, and return its offset."""
    table = struct.pack("<H", len(tags))
    for code, tag in sorted(tags.items()):
        field_type, value = (4, struct.pack("<I", append_ifd(block, tag))) if isinstance(tag, dict) else tag
        if callable(value):  # a value that depends on its own offset
            value = value(len(block))
        count = len(value) // TYPE_SIZES[field_type]
        if len(value) > 4:
            block += value + bytes(len(value) % 2)
            value = struct.pack("<I", len(block) - len(value) - len(value) % 2)
        table += struct.pack("<HHI4s", code, field_type, count, value)
    block += table + struct.pack("<I", next_offset)
    return len(block) - len(table) - 4


def create_exif(tags, thumbnail=b"", payload=b""):
    """Return a TIFF structure with `tags`, in which `payload` starts at offset 8."""
    block = bytearray(b"II*\0" + bytes(4) + payload + bytes(100))
    next_offset = 0
    if thumbnail:
        block += thumbnail
        next_offset = append_ifd(block, {513: pack_long(len(block) - len(thumbnail)), 514: pack_long(len(thumbnail))})
    struct.pack_into("<I", block, 4, append_ifd(block, tags, next_offset))
    return bytes(block)


def pack_short(*values):
    return 3, struct.pack(f"<{len(values)}H", *values)


def pack_long(value):
    return 4, struct.pack("<I", value)


def parse_tags(block, offset=None):
    """Return the tags of a little-endian TIFF structure in the form that `append_ifd` takes."""
    offset = offset or struct.unpack_from("<I", block, 4)[0]
    tags = {}
    for index in range(struct.unpack_from("<H", block, offset)[0]):
        start = offset + 2 + 12 * index
        code, field_type, count, pointer = struct.unpack_from("<HHII", block, start)
        size = count * TYPE_SIZES[field_type]
        start = pointer if size > 4 else start + 8
        is_child = code in (EXIF_IFD, GPS_IFD, INTEROP_IFD)
        tags[code] = parse_tags(block, pointer) if is_child else (field_type, block[start : start + size])
    return tags


def create_tiff(pixels, tags):
    height, width = pixels.shape[:2]
    layout = {256: pack_long(width), 257: pack_long(height), 258: pack_short(8, 8, 8), 259: pack_short(1)}
    layout |= {262: pack_short(2), 273: pack_long(8), 277: pack_short(3), 278: pack_long(height)}
    return create_exif(layout | {279: pack_long(pixels.nbytes)} | tags, payload=pixels.tobytes())


def write_image(path, pixels=DARK, tags=None, xmp=b"", thumbnail=b"", **options):
    """Write `pixels` with exactly these EXIF `tags`, in the format of the suffix of `path`."""
    exif = create_exif(tags, thumbnail) if tags else options.pop("exif", b"")
    if path.suffix == ".tif":
        path.write_bytes(create_tiff(pixels, (tags or {}) | ({700: (1, xmp)} if xmp else {})))
    elif path.suffix == ".heic":
        metadata = {key: value for key, value in {"exif": exif and b"Exif\0\0" + exif, "xmp": xmp}.items() if value}
        options = {"enc_params": {"preset": "ultrafast"}, "quality": 95} | options
        pillow_heif.encode("RGB", pixels.shape[1::-1], pixels.tobytes(), path, **metadata, **options)
    elif path.suffix == ".avif" and exif:  # Pillow would rewrite the block
        blocks = {kind: np.frombuffer(block, np.uint8) for kind, block in enumerate([exif, xmp]) if block}
        encoded = cv2.imencodeWithMetadata(".avif", pixels[..., ::-1], list(blocks), list(blocks.values()))[1]
        path.write_bytes(encoded.tobytes())
    else:
        Image.fromarray(pixels).save(path, exif=exif and b"Exif\0\0" + exif, xmp=xmp, **options)
        if path.suffix == ".png" and xmp:
            add_png_chunks(path, iTXt=b"XML:com.adobe.xmp" + bytes(5) + xmp)
    return path


def add_png_chunks(path, **payloads):
    data = path.read_bytes()
    bodies = [name.encode() + payload for name, payload in payloads.items()]
    chunks = [struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies]
    path.write_bytes(data[:33] + b"".join(chunks) + data[33:])
    return path


def read_metadata(path, key):
    """Return the "exif", "xmp" or "icc_profile" block of `path`. The EXIF block of a TIFF is the file."""
    if path.suffix == ".tif" and key == "exif":
        return path.read_bytes()
    info = pillow_heif.open_heif(path).info if path.suffix == ".heic" else open_image(path).info
    return bytes(info.get(key) or b"").removeprefix(b"Exif\0\0")


def open_image(path):
    return Image.open(io.BytesIO(path.read_bytes()))


def write_dng(path, magic=b"*\0"):
    """Write a 72×48 RGGB mosaic behind an 18×12 preview."""
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (50708, "s", 0, "Test"), (271, "s", 0, "Maker"), (272, "s", 0, "Model")]
    output = io.BytesIO()
    with tifffile.TiffWriter(output) as file:
        file.write(create_test_image(0, (18, 12)), subfiletype=1, subifds=1, extratags=tags, metadata=None)
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
        file.write(
            create_test_image(0, (72, 48))[..., 1].astype(np.uint16),
            photometric="cfa",
            extratags=pattern,
            metadata=None,
        )
    path.write_bytes(b"II" + magic + output.getvalue()[4:])
    return path
