"""EXIF, XMP, IPTC, text and resolution from a source to its result."""

import struct
import zlib
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile
from photo_helpers import (
    BRIGHT,
    DARK,
    EXIF_IFD,
    GPS_IFD,
    MAKER_NOTE,
    METADATA_SUFFIXES,
    add_png_chunks,
    compute_error,
    create_exif,
    open_image,
    pack_long,
    pack_short,
    parse_tags,
    read_metadata,
    run_enhance,
    write_image,
)
from PIL import ImageOps, IptcImagePlugin

from lowlight.inference.photos.batch import parse_format
from lowlight.io.readers import read_rgb

LENS_NAME = b"Test lens 50mm\0\0"
LATITUDE = struct.pack("<6I", 48, 1, 51, 1, 2917, 100)
TEXT_TAGS = {270: (2, "夜景 café\0".encode()), 315: (129, "Zoë Ü\0".encode()), 33432: (2, "© CC0\0".encode())}
TYPED_TAGS = {0x9101: (7, b"\1\2\3\0"), 0x9204: (10, struct.pack("<2i", 0, 3)), 0xA300: (7, b"\3")}
GPS_TAGS = {1: (2, b"N\0"), 2: (5, LATITUDE)}
IPTC = b"\x1c\x02\x78\x00\x07Caption"
XMP_TEMPLATE = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    ' xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:e="http://ns.adobe.com/exif/1.0/"'
    ' xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'
    " xmp:Label='Nuit ©' {}>{}</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end='w'?>"
)
# Every format to itself, and every format as the source and as the target of a conversion.
FORMAT_PAIRS = [(suffix, suffix) for suffix in METADATA_SUFFIXES]
FORMAT_PAIRS += zip(METADATA_SUFFIXES, METADATA_SUFFIXES[1:] + METADATA_SUFFIXES[:1], strict=True)


def create_xmp(attributes="", elements=""):
    return XMP_TEMPLATE.format(attributes, elements).encode()


def read_xmp_properties(path):
    description = ElementTree.fromstring(read_metadata(path, "xmp"))[0][0]
    properties = description.attrib | {element.tag: element.text for element in description}
    return {name.rpartition("}")[2]: value for name, value in properties.items()}


def create_maker_note(offset):
    """Canon's layout: a directory whose value offset counts from the TIFF header."""
    return struct.pack("<HHHIII", 1, 0x95, 2, len(LENS_NAME), offset + 18, 0) + LENS_NAME


def write_jpeg_with_segment(path, marker, payload):
    return write_image(path, extra=struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload)


def create_photoshop_segment(resources):
    blocks = [struct.pack(">4sHHI", b"8BIM", code, 0, len(value)) + value for code, value in resources.items()]
    return b"Photoshop 3.0\0" + b"".join(blocks)


@pytest.mark.parametrize(("suffix", "target"), FORMAT_PAIRS)
def test_exif_values_types_maker_note_and_xmp_are_unchanged(tmp_path, suffix, target):
    tags = TEXT_TAGS | {GPS_IFD: GPS_TAGS, EXIF_IFD: TYPED_TAGS | {MAKER_NOTE: (7, create_maker_note)}}
    source = write_image(tmp_path / f"a.{suffix}", tags=tags, xmp=create_xmp())
    result, warnings = run_enhance(source, format=parse_format(target), quality=90)
    block = read_metadata(result, "exif")
    actual = parse_tags(block)
    assert {code: actual[code] for code in TEXT_TAGS} == TEXT_TAGS
    assert {code: actual[EXIF_IFD][code] for code in TYPED_TAGS} == TYPED_TAGS
    assert actual[GPS_IFD] == GPS_TAGS
    assert block[struct.unpack_from("<I", actual[EXIF_IFD][MAKER_NOTE][1], 10)[0] :].startswith(LENS_NAME)
    assert read_metadata(result, "xmp") == create_xmp()
    assert warnings == ""


def test_exif_block_is_copied_byte_for_byte(tmp_path):
    block = create_exif(TEXT_TAGS | {274: pack_short(1)}, payload=b"data that no tag refers to")
    assert read_metadata(run_enhance(write_image(tmp_path / "a.jpg", exif=block))[0], "exif") == block


@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [*((suffix, code) for suffix in ("png", "tif") for code in range(1, 9)), ("jpg", 6), ("webp", 5), ("avif", 8)],
)
def test_result_is_rotated_once(tmp_path, suffix, orientation):
    source = write_image(tmp_path / f"a.{suffix}", tags=TEXT_TAGS | {274: pack_short(orientation)})
    result = open_image(run_enhance(source)[0])
    assert result.getexif().get(274, 1) == 1
    assert compute_error(np.asarray(result), np.asarray(ImageOps.exif_transpose(open_image(source)))) < 2


def test_16bit_big_endian_tiff_is_rotated_once(tmp_path):
    pixels = BRIGHT * np.uint16(200)
    tifffile.imwrite(tmp_path / "a.tif", pixels, byteorder=">", extratags=[(274, "H", 1, 6)], metadata=None)
    result, _ = run_enhance(tmp_path / "a.tif")
    np.testing.assert_array_equal(tifffile.imread(result), np.rot90(pixels, -1))
    assert open_image(result).tag_v2[274] == 1


def test_tiff_page_has_its_own_orientation(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(DARK, extratags=[(274, "H", 1, 3)], metadata=None)
        file.write(DARK, metadata=None)
    np.testing.assert_array_equal(tifffile.imread(run_enhance(tmp_path / "a.tif")[0]), [DARK[::-1, ::-1], DARK])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "heic"])
def test_size_is_updated_and_thumbnail_is_removed(tmp_path, suffix):
    tags = TEXT_TAGS | {274: pack_short(6), EXIF_IFD: {40962: pack_short(64), 40963: pack_long(48)}}
    result, _ = run_enhance(write_image(tmp_path / f"a.{suffix}", tags=tags, thumbnail=b"dark thumbnail"))
    block = read_metadata(result, "exif")
    assert read_rgb(result).shape == (64, 48, 3)
    assert parse_tags(block)[EXIF_IFD] == {40962: pack_short(48), 40963: pack_long(64)}
    assert parse_tags(block)[33432] == TEXT_TAGS[33432]
    assert b"dark thumbnail" not in block
    assert block.endswith(bytes(4))  # the offset of the next directory


def test_wrong_thumbnail_size_does_not_erase_tags(tmp_path):
    block = create_exif(TEXT_TAGS, thumbnail=b"dark thumbnail")
    block = block.replace(struct.pack("<HHII", 514, 4, 1, 14), struct.pack("<HHII", 514, 4, 1, 9000))
    result, _ = run_enhance(write_image(tmp_path / "a.jpg", exif=block))
    assert parse_tags(read_metadata(result, "exif")) == TEXT_TAGS


def test_xmp_orientation_size_and_gain_map_are_updated(tmp_path):
    xmp = create_xmp('tiff:Orientation="6" hdrgm:Version="1.0"', "<e:PixelXDimension>64</e:PixelXDimension>")
    result, _ = run_enhance(write_image(tmp_path / "a.jpg", xmp=xmp))
    assert read_xmp_properties(result) == {"Label": "Nuit ©", "Orientation": "1", "PixelXDimension": "48"}


@pytest.mark.parametrize("suffix", METADATA_SUFFIXES)
def test_strip_gps_removes_position_from_exif_and_xmp(tmp_path, suffix):
    xmp = create_xmp('e:GPSLatitude="48,51.486N"', "<e:GPSLongitude>2,17.669E</e:GPSLongitude>")
    source = write_image(tmp_path / f"a.{suffix}", tags=TEXT_TAGS | {GPS_IFD: GPS_TAGS, 50341: (7, b"x")}, xmp=xmp)
    result, _ = run_enhance(source, strip_gps=True)
    tags = parse_tags(read_metadata(result, "exif"))
    assert GPS_IFD not in tags
    assert tags[50341] == (7, b"x")
    assert LATITUDE not in result.read_bytes()
    assert read_xmp_properties(result) == {"Label": "Nuit ©"}


def test_strip_gps_removes_position_from_imagemagick_text_chunks(tmp_path):
    block = b"Exif\0\0" + create_exif(TEXT_TAGS | {GPS_IFD: GPS_TAGS})
    profile = b"Raw profile type exif\0\0" + zlib.compress(f"\nexif\n{len(block)}\n{block.hex()}\n".encode())
    source = add_png_chunks(write_image(tmp_path / "a.png"), zTXt=profile, tEXt=b"exif:GPSLatitude\x0048/1")
    result, _ = run_enhance(source, strip_gps=True)
    assert open_image(result).text == {}
    assert parse_tags(read_metadata(result, "exif")) == TEXT_TAGS


def test_strip_gps_removes_position_from_damaged_metadata(tmp_path):
    block = create_exif(TEXT_TAGS | {GPS_IFD: GPS_TAGS}).replace(struct.pack("<HH", GPS_IFD, 4), b"\x25\x88\x63\0")
    source = write_image(tmp_path / "a.jpg", exif=block, xmp=create_xmp('e:GPSLatitude="48,51.486N"')[:-40])
    result, _ = run_enhance(source, strip_gps=True)
    assert LATITUDE not in result.read_bytes()
    assert b"48,51" not in result.read_bytes()
    assert parse_tags(read_metadata(result, "exif")) == TEXT_TAGS


@pytest.mark.parametrize("suffix", METADATA_SUFFIXES)
@pytest.mark.parametrize("resolution", [(2, b"72\0"), (5, b"")], ids=["ASCII", "no value"])
def test_tag_of_wrong_type_or_count_is_copied(tmp_path, suffix, resolution):
    result, _ = run_enhance(write_image(tmp_path / f"a.{suffix}", tags={282: resolution, 296: pack_short(2)}))
    assert parse_tags(read_metadata(result, "exif"))[282] == resolution


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "heic"])
@pytest.mark.parametrize("header", [bytes(8), b"II*\0\xff\xff\0\0"])
def test_damaged_exif_gives_warning_and_result(tmp_path, suffix, header):
    block = create_exif(TEXT_TAGS)
    source = write_image(tmp_path / f"a.{suffix}", exif=block if suffix in ("avif", "heic") else header + block[8:])
    source.write_bytes(source.read_bytes().replace(block[:8], header))
    result, warnings = run_enhance(source)
    assert warnings == "not carried over: damaged EXIF"
    assert compute_error(read_rgb(result), DARK) < 5  # the source is lossy


def test_damaged_xmp_gives_warning_and_is_copied(tmp_path):
    result, warnings = run_enhance(write_image(tmp_path / "a.jpg", xmp=b"<x:xmpmeta"))
    assert "XMP packet is damaged" in warnings
    assert read_metadata(result, "xmp") == b"<x:xmpmeta"


def test_png_chunk_with_wrong_checksum_gives_warning(tmp_path):
    source = add_png_chunks(write_image(tmp_path / "a.png"), tEXt=b"Title\0Night")
    source.write_bytes(source.read_bytes().replace(b"Night", b"Light"))
    assert run_enhance(source)[1] == "not carried over: damaged PNG chunk tEXt"


def test_metadata_above_jpeg_segment_limit_is_reported(tmp_path):
    tags = TEXT_TAGS | {EXIF_IFD: {MAKER_NOTE: (7, bytes(70_000))}}
    source = write_image(tmp_path / "a.png", tags=tags, xmp=create_xmp() + b" " * 70_000)
    result, warnings = run_enhance(source, format="JPEG")
    assert "not carried over: maker note" in warnings
    assert "not carried over: XMP" in warnings
    assert parse_tags(read_metadata(result, "exif"))[33432] == TEXT_TAGS[33432]


@pytest.mark.parametrize("format_name", ["JPEG", "TIFF"])
@pytest.mark.parametrize("source_kind", ["jpg", "jpg with thumbnail", "tif"])
def test_iptc_is_kept(tmp_path, source_kind, format_name):
    resources = {0x0404: IPTC} | ({0x040C: b"dark thumbnail"} if "thumbnail" in source_kind else {})
    if source_kind == "tif":
        source = write_image(tmp_path / "a.tif", tags={33723: (7, IPTC)})
    else:
        source = write_jpeg_with_segment(tmp_path / "a.jpg", 0xED, create_photoshop_segment(resources))
    result, _ = run_enhance(source, format=format_name)
    assert IptcImagePlugin.getiptcinfo(open_image(result)) == {(2, 120): b"Caption"}
    assert b"dark thumbnail" not in result.read_bytes()


def test_iptc_loss_is_reported(tmp_path):
    source = write_jpeg_with_segment(tmp_path / "a.jpg", 0xED, create_photoshop_segment({0x0404: IPTC}))
    assert run_enhance(source, format="WEBP")[1] == "not carried over: IPTC"


@pytest.mark.parametrize(("name", "marker"), [("COM", 0xFE), ("APP6", 0xE6)])
def test_jpeg_comment_and_vendor_segment_are_kept(tmp_path, name, marker):
    result, _ = run_enhance(write_jpeg_with_segment(tmp_path / "a.jpg", marker, b"payload"))
    assert open_image(result).applist[1:] == [(name, b"payload")]


@pytest.mark.parametrize("pixels", [DARK, DARK * np.uint16(257)], ids=["8-bit", "16-bit"])
def test_png_text_and_resolution_are_kept(tmp_path, pixels):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    chunks = {"tEXt": b"Copyright\0\xa9 CC0", "iTXt": "Title\0\0\0\0\0夜景".encode()}
    add_png_chunks(tmp_path / "a.png", pHYs=struct.pack(">IIB", 11811, 11811, 1), **chunks)
    result, _ = run_enhance(tmp_path / "a.png")
    assert open_image(result).text == {"Copyright": "© CC0", "Title": "夜景"}
    assert imagecodecs.png_info(result.read_bytes())["resolution"] == (11811, 11811)


@pytest.mark.parametrize(
    ("suffix", "target"), [("jpg", "jpg"), ("jpg", "tif"), ("tif", "png"), ("png", "bmp"), ("bmp", "jpg")]
)
def test_resolution_is_kept(tmp_path, suffix, target):
    open_image(write_image(tmp_path / "plain.png")).save(tmp_path / f"a.{suffix}", dpi=(300, 300))
    result, _ = run_enhance(tmp_path / f"a.{suffix}", format=parse_format(target))
    assert open_image(result).info["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize("strip_gps", [False, True])
def test_geotiff_tags_are_kept_unless_gps_is_stripped(tmp_path, strip_gps):
    tags = [(269, "s", 0, "Survey"), (33550, "d", 3, (0.5, 0.5, 0))]
    tifffile.imwrite(tmp_path / "a.tif", DARK, extratags=tags, bigtiff=True)
    actual = open_image(run_enhance(tmp_path / "a.tif", strip_gps=strip_gps)[0]).tag_v2
    assert actual[269] == "Survey"
    assert actual.get(33550) == (None if strip_gps else (0.5, 0.5, 0))
