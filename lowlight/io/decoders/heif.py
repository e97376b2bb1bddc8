"""HEIC and AVIF, which share the HEIF container. Its rotation applies, and the EXIF orientation does not."""

import io
import re
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from lowlight.io.decoders.frames import create_frame, image_to_samples
from lowlight.io.formats import import_optional_module, validate_image_size
from lowlight.io.photo import Photo, convert_bit_depth, format_loss

IDENTITY_MATRIX = 0  # RGB stored without conversion to YCbCr, which is how lossless files are encoded


def decode_heic(data: bytes, first_frame_only: bool) -> Photo:
    file = import_optional_module("pillow_heif", "heic").open_heif(data, convert_hdr_to_8bit=False)
    images = sorted(file, key=lambda image: not image.info["primary"])[: 1 if first_frame_only else None]
    frames = []
    warnings = _report_gain_map(data)
    for image in images:
        validate_image_size(image.size, len(images))
        info = image.info
        for auxiliary_type in info.get("aux", ()):
            name = auxiliary_type.rpartition(":")[2]
            warnings.append(format_loss("HDR gain map" if "gainmap" in name else f"auxiliary image {name}"))
        if info.get("depth_images"):
            warnings.append(format_loss("depth map"))
        if info.get("metadata"):
            warnings.append(format_loss("vendor metadata items"))
        nclx = info.get("nclx_profile")
        frame = create_frame(
            np.array(image),
            warnings,
            info.get("icc_profile"),
            cicp=(nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None,
            exif=info.get("exif"),
            xmp=info.get("xmp"),
            orientation=1,
            is_premultiplied=image.premultiplied_alpha,
        )
        frames.append(frame)
    is_lossless = file.info.get("nclx_profile", {}).get("matrix_coefficients") == IDENTITY_MATRIX
    return Photo(frames, "HEIF", is_lossless, file.info["bit_depth"], warnings=warnings)


def decode_avif(data: bytes, first_frame_only: bool) -> Photo:
    import imagecodecs

    # Pillow rewrites EXIF, and libavif refuses a file in which it is damaged, so the item is hidden from both.
    data_without_exif = re.sub(rb"(infe.{8})Exif", rb"\1skip", data, flags=re.DOTALL)
    image: Any = Image.open(io.BytesIO(data_without_exif))
    frame_count = 1 if first_frame_only else image.n_frames
    validate_image_size(image.size, frame_count)
    info = imagecodecs.avif_info(data_without_exif)
    bit_depth = info["bitspersample"]
    warnings = _report_gain_map(data)
    exif = _read_avif_exif(data, warnings) if data != data_without_exif else b""
    rotation = Image.Exif()
    rotation.load(image.info.get("exif", b""))  # Pillow presents the container's rotation as EXIF
    frames = []
    for index in range(frame_count):
        image.seek(index)
        samples, profile = image_to_samples(image, warnings)
        if bit_depth > 8:  # Pillow decodes only to 8 bits
            samples = convert_bit_depth(imagecodecs.avif_decode(data_without_exif, index), bit_depth, 16)
        frame = create_frame(
            samples,
            warnings,
            profile,
            cicp=None if profile else (int(info["primaries"]), int(info["transfer"])),
            exif=exif,
            xmp=image.info.get("xmp"),
            orientation=rotation.get(Tag.Orientation, 1),
            duration_ms=image.info["duration"],
        )
        frames.append(frame)
    return Photo(frames, "AVIF", info["matrix"] == IDENTITY_MATRIX, bit_depth, warnings=warnings)


def _read_avif_exif(data: bytes, warnings: list[str]) -> bytes:
    import cv2

    _, kinds, blocks = cv2.imdecodeWithMetadata(np.frombuffer(data, np.uint8), flags=cv2.IMREAD_UNCHANGED)
    if cv2.IMAGE_METADATA_EXIF not in kinds:
        warnings.append(format_loss("damaged EXIF"))
        return b""
    return blocks[list(kinds).index(cv2.IMAGE_METADATA_EXIF)].tobytes()


def _report_gain_map(data: bytes) -> list[str]:
    """Return a warning if the `ftyp` box lists the brand of ISO 21496-1 gain maps."""
    return [format_loss("HDR gain map")] if b"tmap" in data[: int.from_bytes(data[:4])] else []
