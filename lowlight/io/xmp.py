"""Copying an XMP packet to a result, without the properties that no longer hold."""

import re
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from lowlight.io.photo import format_loss

# Matched against a property's namespace followed by its name. These describe content that a result does not have.
STALE_PROPERTY = re.compile(
    r"^http://ns\.adobe\.com/(xap/1\.0/Thumbnails|hdr-gain-map/)"
    r"|^http://ns\.google\.com/photos/1\.0/(container/Directory|camera/(MotionPhoto|MicroVideo))"
)
# An editor would apply these settings to the developed pixels a second time.
RAW_SETTINGS_NAMESPACE = "http://ns.adobe.com/camera-raw-settings/1.0/"
GPS_NAME = re.compile("gps|latitude|longitude|longtitude|altitude|^Rtk", re.IGNORECASE)  # DJI writes "Longtitude"


def update_xmp(packet: bytes, size: tuple[int, int], is_raw: bool, strip_gps: bool, warnings: list[str]) -> bytes:
    """Return `packet` for an upright image of `size` (width, height). It is unchanged if no property is affected."""
    if not packet:
        return packet
    try:
        document = minidom.parseString(packet.strip(b"\0 \r\n\t") if packet[1:2] != b"\0" else packet)
    except (ExpatError, ValueError, LookupError):
        warnings.append(format_loss("damaged XMP") if strip_gps else "the XMP packet is damaged, and is copied as is")
        return b"" if strip_gps else re.sub(rb'(tiff:Orientation(?:="|>))[2-8]', rb"\g<1>1", packet)
    original = document.toxml()
    values = {"tiff/1.0/Orientation": 1, "tiff/1.0/ImageWidth": size[0], "tiff/1.0/ImageLength": size[1]}
    values |= {"exif/1.0/PixelXDimension": size[0], "exif/1.0/PixelYDimension": size[1]}

    def should_remove(node: minidom.Element | minidom.Attr) -> bool:
        if node.namespaceURI == minidom.XMLNS_NAMESPACE:  # type: ignore[attr-defined]
            return False
        is_raw_setting = is_raw and node.namespaceURI == RAW_SETTINGS_NAMESPACE
        is_position = strip_gps and bool(GPS_NAME.search(node.localName or ""))
        return is_raw_setting or is_position or bool(STALE_PROPERTY.search(_get_uri(node)))

    def get_new_value(node: minidom.Element | minidom.Attr) -> int | None:
        return values.get(_get_uri(node).removeprefix("http://ns.adobe.com/"))

    for element in document.getElementsByTagName("*"):
        if should_remove(element) and element.parentNode:
            element.parentNode.removeChild(element)  # type: ignore[arg-type]
        elif (value := get_new_value(element)) and isinstance(element.firstChild, minidom.Text):
            element.firstChild.data = str(value)
        for attribute in list(element.attributes.values()):
            if should_remove(attribute):
                element.removeAttributeNode(attribute)
            elif value := get_new_value(attribute):
                attribute.value = str(value)
    if document.toxml() == original:
        return packet
    return "".join(node.toxml() for node in document.childNodes).encode()  # XMP has no XML declaration


def _get_uri(node: minidom.Element | minidom.Attr) -> str:
    return f"{node.namespaceURI}{node.localName}"
