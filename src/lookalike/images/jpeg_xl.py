"""JPEG XL files. libjxl decodes their pixels, and their size, colours, EXIF and XMP are read here."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base

from lookalike.images.array_image import ArrayImage
from lookalike.images.jpeg_xl_header import MAX_HEADER_BYTES, Header, read_header
from lookalike.images.limits import check_size
from lookalike.images.xmp import MAX_XMP_BYTES

_BARE = b"\xff\x0a"
SIGNATURES = (_BARE, b"\0\0\0\x0cJXL \r\n\x87\n")
_MAX_BOXES = 1000


def open_jpeg_xl(file: IO[bytes]) -> Image.Image:
    """Open a JPEG XL file. One that was made of a JPEG without loss opens as that JPEG."""
    import imagecodecs

    data = file.read()
    header, boxes = _read_container(data)
    width, height = header.size
    check_size(width, height, header.channels, header.bits)
    if b"jbrd" in boxes:
        with suppress(imagecodecs.JpegxlError):  # an edit of its metadata leaves only the pixels to be had
            return Image.open(io.BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)), formats=["JPEG"])

    colour_count = 1 if header.is_grey else 3
    mode = "RGBA" if header.has_alpha else "RGB"

    def read_planes() -> list[NDArray[Any]]:
        array = np.atleast_3d(imagecodecs.jpegxl_decode(data, 0, keeporientation=True, numthreads=1))
        planes = list(np.moveaxis(array, 2, 0) if array.shape[:2] == (height, width) else array)
        colours = planes[:1] * 3 if header.is_grey else planes[:3]
        return colours + planes[colour_count : colour_count + header.has_alpha]

    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):
        stored = _metadata(boxes, b"Exif")
        exif.load(stored[4 + int.from_bytes(stored[:4]) :])
    exif[Base.Orientation] = header.orientation  # which alone counts
    white = None if header.is_float else 2**header.bits - 1
    image = ArrayImage(
        "JXL", mode, header.size, read_planes, white=white, exif=exif, has_more_frames=header.is_animated
    )
    image.info.update(icc_profile=header.profile, xmp=_metadata(boxes, b"xml "), bit_depth=header.bits)
    return image


def stored_size(data: bytes) -> tuple[int, int]:
    """Return a file's width and height, without the work that opening it may be."""
    header, _ = _read_container(data)
    return header.size


def _read_container(data: bytes) -> tuple[Header, dict[bytes, memoryview]]:
    """Return the codestream's header, and the first box of each type."""
    boxes: dict[bytes, memoryview] = {}
    for kind, content in [(b"jxlc", memoryview(data))] if data.startswith(_BARE) else _boxes(memoryview(data)):
        boxes.setdefault(kind, content)
    codestream = boxes.get(b"jxlc") or boxes[b"jxlp"][4:]  # a part starts with its number
    return read_header(bytes(codestream[len(_BARE) : MAX_HEADER_BYTES])), boxes


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each box's type and content. A compressed one's type is `brob` followed by its own."""
    position = 0
    for _ in range(_MAX_BOXES):
        if position + 8 > len(data):
            return
        length, kind = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if length == 1:
            length = int.from_bytes(data[start : start + 8])
            start += 8
        position = max(start, position + length) if length else len(data)
        if kind == b"brob":
            kind += bytes(data[start : start + 4])
            start += 4
        yield kind, data[start:position]


def _metadata(boxes: dict[bytes, memoryview], kind: bytes) -> bytes:
    """Return a box's content, or nothing if it is absent, damaged or too large."""
    import imagecodecs

    if packed := boxes.get(b"brob" + kind):
        with suppress(imagecodecs.BrotliError):
            return bytes(imagecodecs.brotli_decode(packed, out=MAX_XMP_BYTES))
    return bytes(boxes.get(kind, b""))
