"""One encoder for each format. `writers` has already adapted the frames to what the format can hold."""

import io
import re
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, RESUNIT

from lowlight.errors import InputError
from lowlight.io.decoders.jpeg import IPTC_RESOURCE_ID, PHOTOSHOP_HEADER
from lowlight.io.decoders.png import COLOR_CHUNKS, XMP_KEYWORD
from lowlight.io.exif import ExifEditor
from lowlight.io.formats import import_optional_module
from lowlight.io.ifd import create_field
from lowlight.io.photo import Frame, Photo, convert_bit_depth, format_loss

MAX_JPEG_SEGMENT_BYTES = 65533
MAX_JPEG_XMP_BYTES = MAX_JPEG_SEGMENT_BYTES - len(b"http://ns.adobe.com/xap/1.0/\0")
EXIF_HEADER = b"Exif\0\0"
PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
TIFF_STRIP_BYTES = 2**18


@dataclass(frozen=True)
class EncoderInput:
    photo: Photo  # encoders append to its `warnings`
    exif_editors: list[ExifEditor]  # one for each frame
    quality: int | None  # None means lossless


def encode_jpeg(request: EncoderInput) -> bytes:
    photo = request.photo
    images = [_frame_to_image(frame) for frame in photo.frames]
    for image, frame, editor in zip(images, photo.frames, request.exif_editors, strict=True):
        options = _get_metadata_options(frame, editor.to_bytes(MAX_JPEG_SEGMENT_BYTES - len(EXIF_HEADER)))
        if len(frame.xmp) > MAX_JPEG_XMP_BYTES:
            photo.warnings.append(format_loss(f"XMP (the limit is {MAX_JPEG_XMP_BYTES} bytes)"))
            options["xmp"] = b""
        image.encoderinfo = options | {"quality": request.quality, "subsampling": 0}
    segments = _serialize_jpeg_segments(photo)
    if len(images) == 1:
        return _save_images(images, "JPEG", **images[0].encoderinfo, extra=segments)
    photo.warnings.append(format_loss("MPO view attributes" + ", IPTC and vendor segments" * bool(segments)))
    return _save_images(images, "MPO", **images[0].encoderinfo)


def encode_png(request: EncoderInput) -> bytes:
    photo = request.photo
    frame = photo.frames[0]
    if frame.pixels.dtype == np.uint8:
        options = _get_animation_options(photo)
        options["default_image"] = photo.has_poster_frame
        options["duration"] = options["duration"][photo.has_poster_frame :]
        data = _save_images([_frame_to_image(frame) for frame in photo.frames], "PNG", compress_level=2, **options)
    elif len(photo.frames) == 1:
        data = bytes(imagecodecs.png_encode(_stack_channels(frame), 2))
    else:
        if photo.loop_count or len({frame.duration_ms for frame in photo.frames}) > 1:
            photo.warnings.append(format_loss("loop count and per-frame durations"))
        samples = np.stack([np.atleast_3d(_stack_channels(frame)) for frame in photo.frames])
        data = bytes(imagecodecs.apng_encode(samples, 2, delay=round(frame.duration_ms)))
    chunks = list(photo.native_blocks)
    names = {name for name, _ in chunks}
    if frame.icc_profile and not names & COLOR_CHUNKS:
        chunks.append(("iCCP", b"ICC profile\0\0" + zlib.compress(frame.icc_profile)))
    if frame.dpi and "pHYs" not in names:
        chunks.append(("pHYs", struct.pack(">IIB", *(round(dpi / 0.0254) for dpi in frame.dpi), 1)))
    if exif := request.exif_editors[0].to_bytes():
        chunks.append(("eXIf", exif))
    if frame.xmp:
        chunks.append(("iTXt", XMP_KEYWORD.encode() + bytes(5) + frame.xmp))
    metadata = io.BytesIO()
    for name, payload in chunks:
        PngImagePlugin.putchunk(metadata, name.encode(), payload)
    return data[:PNG_HEADER_BYTES] + metadata.getvalue() + data[PNG_HEADER_BYTES:]


def encode_tiff(request: EncoderInput) -> bytes:
    builder = request.exif_editors[0].create_builder()
    for editor in request.exif_editors[1:]:
        editor.report_moved_maker_note()
    for frame, editor in zip(request.photo.frames, request.exif_editors, strict=True):
        samples = np.atleast_3d(_stack_channels(frame))
        height, width, channel_count = samples.shape
        row_count = max(1, TIFF_STRIP_BYTES // samples[0].nbytes)
        offsets, byte_counts = [], []
        for top in range(0, height, row_count):
            differences = imagecodecs.delta_encode(samples[top : top + row_count], axis=1)
            strip = imagecodecs.deflate_encode(differences.astype(builder.byte_order + samples.dtype.char).tobytes(), 1)
            offsets.append(builder.append_data(bytes(strip)))
            byte_counts.append(len(strip))
        extra_samples = [EXTRASAMPLE.UNASSALPHA] * (frame.alpha is not None)
        extra_samples += [EXTRASAMPLE.UNSPECIFIED] * (channel_count - frame.pixels.shape[2] - len(extra_samples))
        photometric = PHOTOMETRIC.RGB if frame.pixels.shape[2] == 3 else PHOTOMETRIC.MINISBLACK
        tags: dict[int, tuple[DATATYPE, Any]] = {
            Tag.ImageWidth: (DATATYPE.LONG, width),
            Tag.ImageLength: (DATATYPE.LONG, height),
            Tag.BitsPerSample: (DATATYPE.SHORT, [8 * samples.itemsize] * channel_count),
            Tag.Compression: (DATATYPE.SHORT, COMPRESSION.ADOBE_DEFLATE),
            Tag.Predictor: (DATATYPE.SHORT, PREDICTOR.HORIZONTAL),
            Tag.PhotometricInterpretation: (DATATYPE.SHORT, photometric),
            Tag.PlanarConfiguration: (DATATYPE.SHORT, PLANARCONFIG.CONTIG),
            Tag.SamplesPerPixel: (DATATYPE.SHORT, channel_count),
            Tag.RowsPerStrip: (DATATYPE.LONG, row_count),
            Tag.StripOffsets: (DATATYPE.LONG, offsets),
            Tag.StripByteCounts: (DATATYPE.LONG, byte_counts),
            Tag.ExtraSamples: (DATATYPE.SHORT, extra_samples),
            Tag.InterColorProfile: (DATATYPE.UNDEFINED, frame.icc_profile),
            Tag.XMLPacket: (DATATYPE.BYTE, frame.xmp),
            Tag.IPTCNAA: (DATATYPE.UNDEFINED, frame.iptc),
            Tag.ImageResources: (DATATYPE.BYTE, frame.photoshop_resources),
        }
        directory = editor.get_directory()
        if frame.dpi and Tag.XResolution not in directory.fields:
            tags[Tag.XResolution] = DATATYPE.RATIONAL, [round(frame.dpi[0] * 100), 100]
            tags[Tag.YResolution] = DATATYPE.RATIONAL, [round(frame.dpi[1] * 100), 100]
            tags[Tag.ResolutionUnit] = DATATYPE.SHORT, RESUNIT.INCH
        directory.fields |= {code: create_field(*tag) for code, tag in tags.items() if tag[1]}
        builder.append_page(directory)
    return bytes(builder.buffer)


def encode_webp(request: EncoderInput) -> bytes:
    photo = request.photo
    options = _get_metadata_options(photo.frames[0], request.exif_editors[0].to_bytes()) | _get_animation_options(photo)
    # For lossless data, `quality` is the compression effort.
    options |= {"lossless": request.quality is None, "quality": request.quality or 25, "method": 2, "exact": True}
    return _save_images([_frame_to_image(frame) for frame in photo.frames], "WEBP", **options)


def encode_avif(request: EncoderInput) -> bytes:
    photo = request.photo
    frame = photo.frames[0]
    editor = request.exif_editors[0]
    editor.remove_tags({Tag.Orientation})  # Pillow rewrites EXIF that has this tag
    options = _get_metadata_options(frame, editor.to_bytes())
    if frame.cicp:
        options["icc_profile"] = b""
    if len(photo.frames) == 1 and (frame.pixels.dtype == np.uint16 or request.quality is None):
        data = _encode_avif_with_opencv(frame, _get_heif_bit_depth(photo), request.quality or 100, options)
    else:
        if frame.pixels.dtype == np.uint16 or request.quality is None:
            photo.warnings.append(format_loss("lossless coding and bit depth above 8 of an AVIF animation"))
        if photo.loop_count and len(photo.frames) > 1:
            photo.warnings.append(format_loss("loop count"))
        options |= _get_animation_options(photo) | {"quality": request.quality or 100, "subsampling": "4:4:4"}
        data = _save_images([_frame_to_image(frame) for frame in photo.frames], "AVIF", speed=8, **options)
    if not frame.cicp:
        return data
    # Neither library takes color codes. The nclx box overrides those in the AV1 bitstream.
    nclx = b"colrnclx" + struct.pack(">HH", *frame.cicp)
    return re.sub(rb"colrnclx.{4}", lambda _: nclx, data, flags=re.DOTALL)


def encode_heic(request: EncoderInput) -> bytes:
    file = import_optional_module("pillow_heif", "heic").HeifFile()
    for frame, editor in zip(request.photo.frames, request.exif_editors, strict=True):
        samples = np.atleast_3d(_stack_channels(frame))
        mode = ("L", "LA", "RGB", "RGBA")[samples.shape[2] - 1] + ";16" * (samples.dtype == np.uint16)
        options = _get_metadata_options(frame, editor.to_bytes())
        if frame.cicp:
            options["icc_profile"] = b""
        primaries, transfer = frame.cicp or ((2, 2) if frame.icc_profile else (1, 13))  # 2: unspecified; 1, 13: sRGB
        is_rgb_coded = request.quality is None and frame.pixels.shape[2] == 3
        image = file.add_frombytes(mode, samples.shape[1::-1], samples.tobytes())
        image.info |= {key: value for key, value in options.items() if value}
        image.info |= {"color_primaries": primaries, "transfer_characteristics": transfer, "full_range_flag": 1}
        image.info |= {"matrix_coefficients": 0 if is_rgb_coded else 6, "bit_depth": _get_heif_bit_depth(request.photo)}
    output = io.BytesIO()
    parameters = {"preset": "veryfast", "chroma": "420" if request.quality else "444"}
    file.save(output, quality=request.quality or -1, enc_params=parameters)
    return output.getvalue()


def encode_bmp(request: EncoderInput) -> bytes:
    frame = request.photo.frames[0]
    return _save_images([_frame_to_image(frame)], "BMP", **({"dpi": frame.dpi} if frame.dpi else {}))


def _stack_channels(frame: Frame) -> np.ndarray:
    """Return contiguous (H, W, C) samples of color, alpha and extra channels, or (H, W) for a single channel."""
    others = [array for array in (frame.alpha, frame.extra_channels) if array is not None]
    samples = np.dstack([frame.pixels, *others]) if others else frame.pixels
    return np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def _frame_to_image(frame: Frame) -> Image.Image:
    return Image.fromarray(convert_bit_depth(_stack_channels(frame), 8 * frame.pixels.itemsize, 8))


def _save_images(images: list[Image.Image], format_name: str, **options: Any) -> bytes:
    output = io.BytesIO()
    images[0].save(output, format_name, save_all=len(images) > 1, append_images=images[1:], **options)
    return output.getvalue()


def _get_metadata_options(frame: Frame, exif: bytes) -> dict[str, Any]:
    options = {"icc_profile": frame.icc_profile or b"", "exif": exif and EXIF_HEADER + exif, "xmp": frame.xmp}
    return options | ({"dpi": frame.dpi} if frame.dpi else {})


def _get_animation_options(photo: Photo) -> dict[str, Any]:
    return {"duration": [round(frame.duration_ms) for frame in photo.frames], "loop": photo.loop_count}


def _get_heif_bit_depth(photo: Photo) -> int:
    return 8 if photo.frames[0].pixels.dtype == np.uint8 else min(photo.bit_depth or 16, 12)


def _serialize_jpeg_segments(photo: Photo) -> bytes:
    """Return the segments that Pillow has no option for: Photoshop resources with IPTC, comments and vendor data."""
    frame = photo.frames[0]
    resources = frame.photoshop_resources
    if frame.iptc and frame.iptc.rstrip(b"\0") not in resources:
        header = struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE_ID, 0, len(frame.iptc))
        resources = header + frame.iptc + bytes(len(frame.iptc) % 2) + resources
    step = MAX_JPEG_SEGMENT_BYTES - len(PHOTOSHOP_HEADER)
    blocks = [("APP13", PHOTOSHOP_HEADER + resources[start : start + step]) for start in range(0, len(resources), step)]
    return b"".join(
        struct.pack(">HH", 0xFFFE if name == "COM" else 0xFFE0 + int(name[3:]), len(payload) + 2) + payload
        for name, payload in blocks + photo.native_blocks
    )


def _encode_avif_with_opencv(frame: Frame, bit_depth: int, quality: int, options: dict[str, Any]) -> bytes:
    """Encode above 8 bits, or losslessly at `quality` 100. Pillow does neither, and imagecodecs writes no EXIF."""
    import cv2

    samples = convert_bit_depth(_stack_channels(frame), 8 * frame.pixels.itemsize, bit_depth)
    blocks = {
        cv2.IMAGE_METADATA_EXIF: options["exif"].removeprefix(EXIF_HEADER),
        cv2.IMAGE_METADATA_XMP: options["xmp"],
        cv2.IMAGE_METADATA_ICCP: options["icc_profile"],
    }
    is_encoded, data = cv2.imencodeWithMetadata(
        ".avif",
        samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]],
        [kind for kind, block in blocks.items() if block],
        [np.frombuffer(block, np.uint8) for block in blocks.values() if block],
        [cv2.IMWRITE_AVIF_DEPTH, bit_depth, cv2.IMWRITE_AVIF_QUALITY, quality, cv2.IMWRITE_AVIF_SPEED, 8],
    )
    if not is_encoded:
        raise InputError("OpenCV's AVIF encoder failed")
    return data.tobytes()
