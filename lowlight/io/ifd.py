"""Image file directories (IFDs), the tag tables of TIFF and EXIF, with each value's type and bytes unchanged.

tifffile parses the entries. They are serialized here, because Pillow changes types and encodings, and tifffile
cannot write the EXIF and GPS directories.
"""

import io
import struct
from dataclasses import dataclass, field

import numpy as np
import tifffile
from numpy.typing import ArrayLike
from PIL.ExifTags import IFD
from tifffile import DATATYPE, TiffTag

from lowlight.io.decoders.tiff import capture_tifffile_log

CHILD_TAGS = {0: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}
UTF8_TYPE = 129  # added by EXIF 3.0


@dataclass
class Field:
    type: int
    values: np.ndarray  # a rational is two integers. After `read_directory`, a view of the buffer that was read
    offset: int = 0  # of the values in that buffer


@dataclass
class Directory:
    fields: dict[int, Field] = field(default_factory=dict)
    children: dict[int, "Directory"] = field(default_factory=dict)
    # The rest is set by `read_directory`.
    entries: np.ndarray = field(default_factory=lambda: np.empty((0, 12), np.uint8))  # a view, one row per entry
    offset: int = 0
    next_offset: int = 0
    is_damaged: bool = False

    def list_directories(self) -> list["Directory"]:
        """Return this directory and all below it."""
        return [self, *(directory for child in self.children.values() for directory in child.list_directories())]


def create_field(field_type: DATATYPE, values: ArrayLike | bytes) -> Field:
    if isinstance(values, bytes):
        return Field(field_type, np.frombuffer(values, np.uint8))
    return Field(field_type, np.array(values, _get_dtype(field_type, "=")).ravel())


def get_byte_order(data: bytes | bytearray) -> str:
    return ">" if data.startswith(b"MM") else "<"


def read_directory(buffer: bytes | bytearray, offset: int | None = None) -> Directory:
    """Read the directory at `offset` of a TIFF file, or the first of an EXIF block. Raise ValueError on failure."""
    try:
        stream = io.BytesIO(buffer)
        if offset is None:
            (offset,) = struct.unpack_from(f"{get_byte_order(buffer)}I", buffer, 4)
            stream = io.BytesIO(buffer[:4] + bytes(4) + buffer[8:])  # with no first page, tifffile expects no image
        with capture_tifffile_log(), tifffile.TiffFile(stream) as file:
            return _read_directory(file, buffer, offset, 0)
    except (struct.error, IndexError) as error:
        raise ValueError("the directory is outside the data") from error


def _read_directory(file: tifffile.TiffFile, buffer: bytes | bytearray, offset: int, code: int) -> Directory:
    layout = file.tiff
    (entry_count,) = struct.unpack_from(layout.tagnoformat, buffer, offset)
    start = offset + layout.tagnosize
    entries = np.frombuffer(buffer, np.uint8, entry_count * layout.tagsize, start).reshape(-1, layout.tagsize)
    end = start + entries.size
    next_pointer = bytes(buffer[end : end + layout.offsetsize]).ljust(layout.offsetsize, b"\0")
    directory = Directory(
        entries=entries, offset=offset, next_offset=struct.unpack(layout.offsetformat, next_pointer)[0]
    )
    for index, entry in enumerate(entries):
        tag_code, field_type, count, value = struct.unpack(layout.tagheaderformat, entry)
        # As tag 0, the entry gets none of tifffile's conversions for particular tags.
        parsed_type = DATATYPE.BYTE if field_type == UTF8_TYPE else field_type
        header = struct.pack(layout.tagheaderformat, 0, parsed_type, count, value)
        try:
            tag = TiffTag.fromfile(file, offset=start + index * layout.tagsize, header=header)
            dtype = _get_dtype(parsed_type, file.byteorder)
            values = np.frombuffer(buffer, dtype, tag.valuebytecount // dtype.itemsize, tag.valueoffset)
            if tag_code in CHILD_TAGS.get(code, ()):
                if values[0]:
                    directory.children[tag_code] = _read_directory(file, buffer, int(values[0]), tag_code)
            else:
                directory.fields[tag_code] = Field(field_type, values, tag.valueoffset)
        except (ValueError, struct.error, IndexError, tifffile.TiffFileError):
            directory.is_damaged = True
    return directory


class TiffBuilder:
    """Builds a classic TIFF structure in `buffer` by appending data and directories."""

    def __init__(self, byte_order: str) -> None:
        self.byte_order = byte_order
        self.buffer = bytearray((b"MM\0*" if byte_order == ">" else b"II*\0") + bytes(4))
        self._link_offset = 4  # where the offset of the next page is stored
        self._pinned_field: Field | None = None

    def pin_field(self, pinned_field: Field) -> None:
        """Store a value at its original offset, so that offsets inside it stay valid. Call this first."""
        self.buffer += bytes(pinned_field.offset - len(self.buffer)) + pinned_field.values.tobytes()
        self._pinned_field = pinned_field

    def append_data(self, data: bytes) -> int:
        self.buffer += bytes(len(self.buffer) % 2)
        offset = len(self.buffer)
        self.buffer += data
        return offset

    def append_page(self, directory: Directory) -> None:
        struct.pack_into(f"{self.byte_order}I", self.buffer, self._link_offset, self._append_directory(directory))
        self._link_offset = len(self.buffer) - 4

    def _append_directory(self, directory: Directory) -> int:
        pointers = {
            code: create_field(DATATYPE.LONG, self._append_directory(child))
            for code, child in directory.children.items()
        }
        fields = directory.fields | pointers
        table = struct.pack(f"{self.byte_order}H", len(fields))
        for code, tag_field in sorted(fields.items()):
            value = tag_field.values.astype(tag_field.values.dtype.newbyteorder(self.byte_order)).tobytes()  # type: ignore[arg-type]
            if len(value) > 4:
                offset = tag_field.offset if tag_field is self._pinned_field else self.append_data(value)
                value = struct.pack(f"{self.byte_order}I", offset)
            count = tag_field.values.size // (2 if tag_field.type in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL) else 1)
            table += struct.pack(f"{self.byte_order}HHI4s", code, tag_field.type, count, value)
        return self.append_data(table + bytes(4))


def _get_dtype(field_type: int, byte_order: str) -> np.dtype:
    return np.dtype(byte_order + tifffile.TIFF.DATA_FORMATS[field_type][1].replace("s", "B"))
