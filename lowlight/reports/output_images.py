"""Lossy compression of the images in a notebook's outputs."""

import base64
import copy
import io

import nbformat
from PIL import Image, ImageChops, ImageStat

IMAGE_MIME_TYPES = ("image/png", "image/jpeg")
JPEG_QUALITIES = (90, 80, 70, 55, 40, 30)


def compress_output_images(notebook: nbformat.NotebookNode, max_bytes: int) -> nbformat.NotebookNode:
    """Return a copy of `notebook` at the highest quality that fits in `max_bytes`, or else at the lowest quality."""
    for jpeg_quality in JPEG_QUALITIES:
        compressed_notebook = copy.deepcopy(notebook)
        for cell in compressed_notebook.cells:
            for output in cell.get("outputs", ()):
                _compress_output(output, jpeg_quality)
        if len(nbformat.writes(compressed_notebook).encode()) < max_bytes:
            break
    return compressed_notebook


def _compress_output(output: nbformat.NotebookNode, jpeg_quality: int) -> None:
    mime_type = next((name for name in IMAGE_MIME_TYPES if name in output.get("data", ())), None)
    if mime_type is None:
        return
    image = Image.open(io.BytesIO(base64.b64decode(output.data.pop(mime_type)))).convert("RGBA")
    opaque_image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    new_mime_type, content = _encode_image(opaque_image, jpeg_quality)
    output.data[new_mime_type] = base64.b64encode(content).decode()
    if mime_type in output.metadata:  # the display size
        output.metadata[new_mime_type] = output.metadata.pop(mime_type)


def _encode_image(image: Image.Image, jpeg_quality: int) -> tuple[str, bytes]:
    """Return a MIME type and content: a palette PNG if it is smaller and as accurate, as for a chart, else a JPEG."""
    png_buffer, jpeg_buffer = io.BytesIO(), io.BytesIO()
    # An octree palette has too few grays, so it would posterize a grayscale map.
    image.quantize(method=Image.Quantize.MEDIANCUT).save(png_buffer, "png", optimize=True)
    image.save(jpeg_buffer, "jpeg", quality=jpeg_quality, subsampling=0, optimize=True)
    png_error, jpeg_error = (
        sum(ImageStat.Stat(ImageChops.difference(image, Image.open(buffer).convert("RGB"))).sum2)
        for buffer in (png_buffer, jpeg_buffer)
    )
    if len(png_buffer.getvalue()) < len(jpeg_buffer.getvalue()) and png_error <= jpeg_error:
        return "image/png", png_buffer.getvalue()
    return "image/jpeg", jpeg_buffer.getvalue()
