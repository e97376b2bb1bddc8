"""Copying EXIF and TIFF tags to a result. Only orientation, size, the thumbnail and, on request, GPS change."""

import struct
from collections.abc import Collection
from contextlib import suppress

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from tifffile import DATATYPE

from lowlight.io.ifd import Directory, TiffBuilder, create_field, get_byte_order, read_directory
from lowlight.io.photo import Frame, format_loss

GEOTIFF_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 50844}
# Tags that describe the stored samples, point to other data, or have their own field in `Frame`.
LAYOUT_TAGS = {*range(254, 260), *range(262, 267), 273, *range(277, 282), 284, *range(288, 294), 301, 317, 320}
LAYOUT_TAGS |= {*range(321, 329), 330, *range(332, 337), *range(338, 343), 347, 400, *range(512, 533), 32997, 32998}
LAYOUT_TAGS |= {Tag.XMLPacket, Tag.IPTCNAA, Tag.ImageResources, Tag.InterColorProfile, 37724, 50674}
# The first directory of a RAW file describes the sensor data, except for these.
RAW_DESCRIPTIVE_TAGS = {Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Software, Tag.DateTime, Tag.DateTimeOriginal}
RAW_DESCRIPTIVE_TAGS |= {Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit, Tag.Artist, Tag.Copyright, Tag.Rating}
THUMBNAIL_RANGE_TAGS = (Tag.JpegIFOffset, Tag.JpegIFByteCount), (Tag.StripOffsets, Tag.StripByteCounts)
MAX_MAKER_NOTE_OFFSET = 2**20  # keeping a larger offset would need that much padding
TIFF_HEADER_BYTES = 8
MAX_SMALL_FIELD_BYTES = 2048


class ExifEditor:
    """The tags of `frame`, updated for its upright pixels. Problems are appended to `warnings`."""

    def __init__(self, frame: Frame, is_raw: bool, strip_gps: bool, warnings: list[str]) -> None:
        self.warnings = warnings
        self.byte_order = get_byte_order(frame.exif)
        self._root = Directory()
        # An EXIF block is edited in place, which keeps unknown data and every offset in a maker note valid.
        self._is_edited_in_place = frame.ifd_offset is None
        self._buffer = bytearray(frame.exif if self._is_edited_in_place else b"")
        try:
            if frame.exif:
                self._root = read_directory(self._buffer or frame.exif, frame.ifd_offset)
        except ValueError:
            warnings.append(format_loss("damaged EXIF"))
            self._is_edited_in_place = False
        if any(directory.is_damaged for directory in self._root.list_directories()):
            warnings.append("some EXIF tags are damaged")
            self._is_edited_in_place &= not strip_gps  # unreadable data could hold the position
        if is_raw:
            self._remove_sensor_tags()
        self._update_geometry(*frame.pixels.shape[:2])
        if self._is_edited_in_place:
            self._remove_thumbnail()
        if strip_gps:
            self.remove_tags({IFD.GPSInfo, Tag.XMLPacket, *GEOTIFF_TAGS})

    def remove_tags(self, codes: Collection[int]) -> None:
        """Remove tags from the first directory, and overwrite their data with zeros."""
        root = self._root
        removed = Directory(
            {code: root.fields.pop(code) for code in codes if code in root.fields},
            {code: root.children.pop(code) for code in codes if code in root.children},
        )
        if self._is_edited_in_place and root.entries.size:
            self._erase_unused(_list_spans(removed))
            entry_codes = root.entries[:, :2].copy().view(f"{self.byte_order}u2").ravel()
            kept = root.entries[~np.isin(entry_codes, list(codes))]
            root.entries.fill(0)  # the zeros after the kept entries are the null offset of the next directory
            root.entries[: len(kept)] = kept
            struct.pack_into(f"{self.byte_order}H", self._buffer, root.offset, len(kept))
            self._root = read_directory(self._buffer)

    def get_directory(self) -> Directory:
        """Return the tags that do not depend on how the pixels are stored."""
        fields = {code: field for code, field in self._root.fields.items() if code not in LAYOUT_TAGS}
        return Directory(fields, dict(self._root.children))

    def create_builder(self) -> TiffBuilder:
        """Return a builder in which the maker note has its original offset, if that is possible."""
        builder = TiffBuilder(self.byte_order)
        maker_note = self._root.children.get(IFD.Exif, Directory()).fields.get(Tag.MakerNote)
        if maker_note and maker_note.offset <= MAX_MAKER_NOTE_OFFSET:
            builder.pin_field(maker_note)
        else:
            self.report_moved_maker_note()
        return builder

    def report_moved_maker_note(self) -> None:
        if Tag.MakerNote in self._root.children.get(IFD.Exif, Directory()).fields:
            self.warnings.append("the maker note has moved, so offsets inside it may be invalid")

    def to_bytes(self, max_size: int | None = None) -> bytes:
        """Return an EXIF block. If it would exceed `max_size`, the maker note and other large values are omitted."""
        directory = self.get_directory()
        block = bytes(self._buffer) if self._is_edited_in_place else _serialize(directory, self.create_builder())
        if max_size is None or len(block) <= max_size:
            return block
        self.warnings.append(format_loss(f"maker note and large EXIF values (the limit is {max_size} bytes)"))
        for table in directory.list_directories():
            table.fields = {
                code: field
                for code, field in table.fields.items()
                if code != Tag.MakerNote and field.values.nbytes <= MAX_SMALL_FIELD_BYTES
            }
        return _serialize(directory, TiffBuilder(self.byte_order))

    def _remove_sensor_tags(self) -> None:
        self._root.fields = {code: field for code, field in self._root.fields.items() if code in RAW_DESCRIPTIVE_TAGS}
        if details := self._root.children.get(IFD.Exif):  # developed pixels are sRGB, whatever the camera's setting
            details.fields[Tag.ColorSpace] = create_field(DATATYPE.SHORT, 1)
            details.children.clear()

    def _update_geometry(self, height: int, width: int) -> None:
        values = {Tag.Orientation: 1, Tag.ImageWidth: width, Tag.ImageLength: height}
        values |= {Tag.ExifImageWidth: width, Tag.ExifImageHeight: height}
        for directory in self._root.list_directories():
            for code in values.keys() & directory.fields.keys():
                field = directory.fields[code]
                if field.type in (DATATYPE.SHORT, DATATYPE.LONG, DATATYPE.SSHORT, DATATYPE.SLONG):
                    if not self._is_edited_in_place:
                        field.values = field.values.copy()
                    field.values.fill(min(values[Tag(code)], np.iinfo(field.values.dtype).max))

    def _remove_thumbnail(self) -> None:
        root = self._root
        if not root.next_offset:
            return
        with suppress(ValueError):  # a dangling offset only needs unlinking
            # As the first directory of a copy, it is read like that of any EXIF block.
            pointer = struct.pack(f"{self.byte_order}I", root.next_offset)
            thumbnail = read_directory(self._buffer[:4] + pointer + self._buffer[8:])
            for start_tag, size_tag in THUMBNAIL_RANGE_TAGS:
                if {start_tag, size_tag} <= thumbnail.fields.keys():
                    starts, sizes = (thumbnail.fields[code].values.tolist() for code in (start_tag, size_tag))
                    self._erase_unused([(int(start), int(size)) for start, size in zip(starts, sizes, strict=True)])
        link_offset = root.offset + 2 + root.entries.size
        np.frombuffer(self._buffer, np.uint8)[link_offset : link_offset + 4] = 0

    def _erase_unused(self, spans: list[tuple[int, int]]) -> None:
        """Zero these (offset, size) spans, except for bytes in use, which a wrong offset may cover."""
        should_erase = np.zeros(len(self._buffer), bool)
        for offset, size in spans:
            should_erase[offset : offset + size] = True
        for offset, size in [(0, TIFF_HEADER_BYTES), *_list_spans(self._root)]:
            should_erase[offset : offset + size] = False
        np.frombuffer(self._buffer, np.uint8)[should_erase] = 0


def _list_spans(root: Directory) -> list[tuple[int, int]]:
    """Return (offset, size) of each directory and value in and below `root`."""
    directories = root.list_directories()
    tables = [(directory.offset, 2 + directory.entries.size) for directory in directories]
    return tables + [(field.offset, field.values.nbytes) for table in directories for field in table.fields.values()]


def _serialize(directory: Directory, builder: TiffBuilder) -> bytes:
    if not (directory.fields or directory.children):
        return b""
    builder.append_page(directory)
    return bytes(builder.buffer)
