"""Color spaces, bit depths, channels and frames from a source to its result."""

import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from photo_helpers import (
    BRIGHT,
    DARK,
    EXIF_IFD,
    INTEROP_IFD,
    AutoExposure,
    add_png_chunks,
    compute_error,
    get_failure,
    open_image,
    pack_short,
    read_metadata,
    run_enhance,
    write_image,
)
from PIL import Image, ImageSequence

from lowlight.inference.photos.batch import parse_format
from lowlight.inference.photos.enhancement import enhance_photo
from lowlight.io.photo import Frame, Photo
from lowlight.io.readers import read_photo, read_rgb

# From linear sRGB, as published in CSS Color 4.
TO_DISPLAY_P3 = np.array([[0.822462, 0.177538, 0], [0.033194, 0.966806, 0], [0.017083, 0.072397, 0.910520]])
TO_ADOBE_RGB = np.array([[0.715166, 0.284834, 0], [0, 1, 0], [0, 0.041171, 0.958829]])
LINEAR = np.where(BRIGHT <= 10, BRIGHT / 255 / 12.92, ((BRIGHT / 255 + 0.055) / 1.055) ** 2.4)
DISPLAY_P3 = np.rint(255 * (1.055 * (LINEAR @ TO_DISPLAY_P3.T) ** (1 / 2.4) - 0.055).clip(0)).astype(np.uint8)
ADOBE_RGB = np.rint(255 * (LINEAR @ TO_ADOBE_RGB.T) ** (256 / 563)).astype(np.uint8)
ADOBE_RGB_MARK = {EXIF_IFD: {40961: pack_short(65535), INTEROP_IFD: {1: (2, b"R03\0")}}}
LOSSLESS_HEIC = {"quality": -1, "chroma": 444, "matrix_coefficients": 0, "full_range_flag": 1}


def create_noise(channel_count, dtype=np.uint16):
    return np.random.default_rng(0).integers(1, np.iinfo(dtype).max, (20, 30, channel_count), dtype)


def write_png(path, pixels, **chunks):
    path.write_bytes(imagecodecs.png_encode(pixels))
    return add_png_chunks(path, **chunks)


def write_with_cicp(path, pixels, primaries, transfer):
    if path.suffix == ".png":
        return write_png(path, pixels, cICP=bytes([primaries, transfer, 0, 1]))
    if path.suffix == ".heic":
        return write_image(path, pixels, color_primaries=primaries, transfer_characteristics=transfer, **LOSSLESS_HEIC)
    path.write_bytes(imagecodecs.avif_encode(pixels, 100, speed=10, primaries=primaries, transfer=transfer))
    return path


def write_tagged_scene(directory, tag):
    """Write BRIGHT in another color space, which only `tag` identifies."""
    if tag == "gAMA":
        return write_png(directory / "a.png", np.rint(LINEAR * 65535).astype(np.uint16), gAMA=struct.pack(">I", 100000))
    if tag == "cHRM":
        chromaticities = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
        return write_png(directory / "a.png", ADOBE_RGB, cHRM=chromaticities, gAMA=struct.pack(">I", 45471))
    kind, suffix = tag.split()
    if kind == "R03":
        return write_image(directory / f"a.{suffix}", ADOBE_RGB, ADOBE_RGB_MARK, quality=100, subsampling=0)
    return write_with_cicp(directory / f"a.{suffix}", DISPLAY_P3, 12, 13)


def write_frames(path, frames, **options):
    images = [Image.fromarray(frame) for frame in frames]
    if path.suffix == ".heic":
        file = pillow_heif.from_pillow(images[0])
        file.add_from_pillow(images[1])
        file.save(path, quality=95, enc_params={"preset": "ultrafast"})
    else:
        images[0].save(path, save_all=True, append_images=images[1:], **options)
    return path


def read_frames(path):
    if path.suffix == ".heic":
        return [np.asarray(image) for image in pillow_heif.open_heif(path)]
    return [np.asarray(image.convert("RGB")) for image in ImageSequence.Iterator(open_image(path))]


COLOR_TAGS = ["gAMA", "cHRM", "R03 jpg", "R03 png", "R03 tif", "CICP png", "CICP avif", "CICP heic"]


@pytest.mark.parametrize("tag", COLOR_TAGS)
def test_color_tag_is_applied_by_reader(tmp_path, tag):
    # Without the tag, the smallest error of these files is above 5.
    assert compute_error(read_rgb(write_tagged_scene(tmp_path, tag)), BRIGHT) < 1.2


@pytest.mark.parametrize("tag", COLOR_TAGS)
@pytest.mark.parametrize("format_name", [None, "TIFF", "BMP"])
def test_result_displays_like_color_tagged_source(tmp_path, tag, format_name):
    source = write_tagged_scene(tmp_path, tag)
    result, _ = run_enhance(source, format=format_name, quality=100 if source.suffix == ".jpg" else None)
    assert compute_error(read_rgb(result), read_rgb(source)) < 1


@pytest.mark.parametrize("suffix", ["png", "avif"])
def test_cicp_codes_are_kept(tmp_path, suffix):
    result, _ = run_enhance(write_with_cicp(tmp_path / f"a.{suffix}", DISPLAY_P3, 12, 1))
    info = getattr(imagecodecs, f"{suffix}_info")(result.read_bytes())
    assert info["primaries"] == 12
    assert info["transfer"] == 1


@pytest.mark.parametrize("suffix", ["png", "avif", "heic"])
@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_refused_by_name(tmp_path, suffix, transfer, name):
    assert f"HDR with the {name} transfer" in get_failure(write_with_cicp(tmp_path / f"a.{suffix}", DARK, 9, transfer))


def test_hdr_icc_profile_is_refused_by_name(tmp_path):
    profile = imagecodecs.cms_profile("rec2020") + b"cicp\0\0\0\0\x09\x10\0\1"
    assert "HDR with the PQ transfer" in get_failure(write_image(tmp_path / "a.jpg", icc_profile=profile))


@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_icc_profile_is_kept(tmp_path, target):
    profile = imagecodecs.cms_profile("adobergb")
    result, _ = run_enhance(write_image(tmp_path / "a.png", icc_profile=profile), format=parse_format(target))
    assert read_metadata(result, "icc_profile") == profile


@pytest.mark.parametrize(("mode", "length"), [("RGB", 200), ("CMYK", None), ("L", None)])
def test_truncated_or_mismatched_icc_profile_is_ignored_with_warning(tmp_path, mode, length):
    image = Image.fromarray(DARK).convert(mode)
    image.save(tmp_path / "a.jpg", icc_profile=imagecodecs.cms_profile("adobergb")[:length], quality=95)
    result, warnings = run_enhance(tmp_path / "a.jpg")
    assert "ICC profile is damaged or is for another color mode" in warnings
    assert compute_error(read_rgb(result), np.asarray(image.convert("RGB"))) < 3


def test_wide_gamut_photo_gets_tone_of_srgb_equivalent(tmp_path):
    profile = imagecodecs.cms_profile("linearrgb")
    tifffile.imwrite(tmp_path / "a.tif", np.rint(LINEAR * 65535).astype(np.uint16), iccprofile=profile)
    expected = np.rint((BRIGHT * 0.4 * 255 / BRIGHT.mean()).clip(0, 255)).astype(np.uint8)
    assert compute_error(read_rgb(run_enhance(tmp_path / "a.tif", AutoExposure())[0]), expected) < 0.5


def test_color_outside_srgb_is_kept(tmp_path):
    green = np.full((8, 8, 3), (0, 200, 0), np.uint8)
    source = write_image(tmp_path / "a.png", green, icc_profile=imagecodecs.cms_profile("adobergb"))
    np.testing.assert_allclose(open_image(run_enhance(source)[0]), green, atol=1)


@pytest.mark.parametrize(("bit_depth", "channel_count"), [(8, 3), (10, 3), (10, 4), (12, 3)])
def test_lossless_avif_keeps_every_code_value(tmp_path, bit_depth, channel_count):
    codes = (create_noise(channel_count) >> (16 - bit_depth)).astype(np.uint8 if bit_depth == 8 else np.uint16)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(codes, 100, speed=10, bitspersample=bit_depth))
    pixels = read_rgb(tmp_path / "a.avif")
    np.testing.assert_allclose(pixels / np.iinfo(pixels.dtype).max, codes[..., :3] / (2**bit_depth - 1), atol=1e-5)
    np.testing.assert_array_equal(imagecodecs.avif_decode(run_enhance(tmp_path / "a.avif")[0].read_bytes()), codes)


@pytest.mark.parametrize("suffix", ["webp", "heic", "bmp", "tif"])
def test_lossless_source_gives_lossless_result(tmp_path, suffix):
    source = write_image(tmp_path / f"a.{suffix}", BRIGHT, **(LOSSLESS_HEIC if suffix == "heic" else {"lossless": 1}))
    np.testing.assert_array_equal(read_frames(run_enhance(source)[0])[0], BRIGHT)


@pytest.mark.parametrize(("is_lossless", "quality"), [(False, None), (True, 80)])
def test_lossy_source_or_quality_gives_lossy_webp(tmp_path, is_lossless, quality):
    result, _ = run_enhance(write_image(tmp_path / "a.webp", lossless=is_lossless), quality=quality)
    assert not imagecodecs.webp_info(result.read_bytes())["lossless"]


def test_tiff_result_is_compressed(tmp_path):
    assert run_enhance(write_image(tmp_path / "a.tif"))[0].stat().st_size < 0.7 * DARK.nbytes


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_16bit_channels_and_profile_are_kept(tmp_path, suffix, channel_count):
    samples = create_noise(channel_count).squeeze()
    source = tmp_path / f"a.{suffix}"
    profile = imagecodecs.cms_profile("displayp3" if channel_count > 2 else "sgray")
    if suffix == "png":
        source.write_bytes(imagecodecs.png_encode(samples, iccprofile=profile))
    else:
        photometric = "rgb" if channel_count > 2 else "minisblack"
        alpha = [2] if channel_count % 2 == 0 else None
        tifffile.imwrite(source, samples, photometric=photometric, extrasamples=alpha, iccprofile=profile)
    result, _ = run_enhance(source)
    decode = imagecodecs.png_decode if suffix == "png" else imagecodecs.tiff_decode
    np.testing.assert_array_equal(decode(result.read_bytes()), samples)
    assert read_photo(result).frames[0].icc_profile == profile


@pytest.mark.parametrize("format_name", ["WEBP", "AVIF", "HEIF", "BMP"])
def test_gray_with_alpha_keeps_its_tone_in_format_without_that_mode(tmp_path, format_name):
    profile = imagecodecs.cms_profile("gray", gamma=1.8)
    source = write_image(tmp_path / "a.png", BRIGHT[..., :2], icc_profile=profile)
    np.testing.assert_array_equal(read_rgb(run_enhance(source, format=format_name)[0]), read_rgb(source))


def test_linear_16bit_source_keeps_shadows_in_8bit_format(tmp_path):
    shadows = np.arange(20, dtype=np.uint8)[None, :, None].repeat(3, 2)
    light = np.where(shadows <= 10, shadows / 255 / 12.92, ((shadows / 255 + 0.055) / 1.055) ** 2.4)
    source = write_png(tmp_path / "a.png", np.rint(light * 65535).astype(np.uint16), gAMA=struct.pack(">I", 100000))
    np.testing.assert_array_equal(read_rgb(run_enhance(source, format="WEBP")[0]), shadows)


def test_bit_depth_loss_is_reported(tmp_path):
    result, warnings = run_enhance(write_png(tmp_path / "a.png", BRIGHT * np.uint16(257)), format="WEBP")
    assert warnings == "not carried over: bit depth above 8"
    np.testing.assert_array_equal(open_image(result), BRIGHT)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("kinds", [(0,), (2, 0), (0, 0)])
def test_extra_tiff_channels_are_kept_and_do_not_become_alpha(tmp_path, dtype, kinds):
    samples = create_noise(3 + len(kinds), dtype)
    planes = np.moveaxis(samples, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", extrasamples=kinds)
    with tifffile.TiffFile(run_enhance(tmp_path / "a.tif")[0]) as file:
        assert file.pages.first.extrasamples == kinds
        np.testing.assert_array_equal(file.pages.first.asarray(), samples)
    assert run_enhance(tmp_path / "a.tif", format="PNG")[1] == "not carried over: extra channels"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_premultiplied_tiff_has_one_straight_color(tmp_path, dtype):
    samples = np.full((8, 8, 4), np.array([120, 60, 30, 255]) * (np.iinfo(dtype).max // 255), dtype)
    samples[:, 4:] //= 3
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", extrasamples=[1])
    with tifffile.TiffFile(run_enhance(tmp_path / "a.tif")[0]) as file:
        assert file.pages.first.extrasamples == (2,)
        np.testing.assert_array_equal(file.pages.first.asarray(), np.dstack([samples[:, [0] * 8, :3], samples[..., 3]]))


def test_premultiplied_heic_has_straight_color(tmp_path):
    samples = np.full((64, 64, 4), (40, 20, 10, 85), np.uint8)
    pillow_heif.encode("RGBa", (64, 64), samples.tobytes(), tmp_path / "a.heic", **LOSSLESS_HEIC)
    assert open_image(run_enhance(tmp_path / "a.heic", format="PNG")[0]).getpixel((0, 0)) == (120, 60, 30, 85)


@pytest.mark.parametrize("hidden_level", [0, 255])
def test_transparent_pixels_do_not_affect_exposure(hidden_level):
    is_visible = np.tri(48, 64, dtype=bool)[..., None]
    frame = Frame(np.where(is_visible, DARK, np.uint8(hidden_level)), is_visible * np.uint8(255))
    pixels = enhance_photo(Photo([frame], "PNG"), AutoExposure()).frames[0].pixels
    assert pixels.mean(where=is_visible) == pytest.approx(0.4 * 255, abs=1)
    assert pixels.mean(where=~is_visible) == hidden_level


def test_float_tiff_is_refused_with_supported_depths(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", LINEAR.astype(np.float32), photometric="rgb")
    assert "must be unsigned integers of up to 16 bits, got float32" in get_failure(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["png", "webp", "avif", "tif", "heic", "mpo"])
def test_all_frames_are_enhanced_at_one_exposure(tmp_path, suffix):
    source = write_frames(tmp_path / f"a.{suffix}", [BRIGHT // 3, BRIGHT // 6], quality=95)
    first, second = read_frames(run_enhance(source, AutoExposure())[0])
    # The common gain brings the mean of both frames to 0.4.
    assert first.mean() == pytest.approx(0.4 * 255 * 4 / 3, rel=0.03)
    assert second.mean() == pytest.approx(0.4 * 255 * 2 / 3, rel=0.03)


def test_default_model_gives_static_background_one_tone():
    with_lamp = DARK.copy()
    with_lamp[:, :16] = 250
    photo = enhance_photo(Photo([Frame(DARK), Frame(with_lamp)], "PNG"))
    first, second = (frame.pixels[:, 24:].mean() for frame in photo.frames)
    assert second == pytest.approx(first, rel=0.1)


@pytest.mark.parametrize(("suffix", "loop_count"), [("png", 3), ("webp", 3), ("avif", None)])
def test_frame_durations_and_loop_count_are_kept(tmp_path, suffix, loop_count):
    source = write_frames(tmp_path / f"a.{suffix}", [DARK, BRIGHT], duration=[40, 250], loop=3)
    result = open_image(run_enhance(source)[0])
    assert [frame.convert("RGB").info["duration"] for frame in ImageSequence.Iterator(result)] == [40, 250]
    assert result.info.get("loop") == loop_count


def test_apng_poster_frame_is_kept(tmp_path):
    frames = [DARK, BRIGHT, DARK[::-1]]
    result, _ = run_enhance(write_frames(tmp_path / "a.png", frames, default_image=True, duration=[40, 250]))
    assert open_image(result).default_image
    np.testing.assert_array_equal(read_frames(result), frames)


def test_16bit_apng_keeps_all_frames(tmp_path):
    frames = np.stack([create_noise(3), create_noise(3) // 2])
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(frames))
    np.testing.assert_array_equal(imagecodecs.apng_decode(run_enhance(tmp_path / "a.png")[0].read_bytes()), frames)


def test_tiff_pages_keep_their_own_size_mode_and_tags(tmp_path):
    pages = {"first": DARK, "second": create_noise(1)[..., 0]}
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for description, pixels in pages.items():
            file.write(pixels, description=description, metadata=None)
    with tifffile.TiffFile(run_enhance(tmp_path / "a.tif")[0]) as file:
        np.testing.assert_equal({page.description: page.asarray() for page in file.pages}, pages)


def test_conversion_that_would_drop_frames_is_refused(tmp_path):
    assert "JPEG cannot hold its 2 frames" in get_failure(
        write_frames(tmp_path / "a.png", [DARK, BRIGHT]), format="JPEG"
    )


@pytest.mark.parametrize(
    ("xmp", "expected"), [(b'<a xmlns:hdrgm="x" hdrgm:Version="1.0"/>', "HDR gain map"), (b"", "embedded preview")]
)
def test_secondary_jpeg_image_is_reported(tmp_path, xmp, expected):
    source = write_frames(tmp_path / "a.mpo", [DARK, DARK[::4, ::4, 0]], xmp=xmp)
    assert run_enhance(source)[1].startswith(f"not carried over: {expected}")
