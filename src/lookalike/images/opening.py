"""Choose the decoder for a file by its first bytes, and have it read the header."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from PIL import Image, UnidentifiedImageError

from lookalike.errors import PictureError
from lookalike.images import colour_tags, deep_tiff, jpeg_xl, psd

_HEAD = 64  # bytes that tell a format
_FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF"]  # none of Pillow's other decoders sees users' files
_OWN_READERS: list[tuple[tuple[bytes, ...], Callable[[IO[bytes]], Image.Image | None]]] = [
    (jpeg_xl.SIGNATURES, jpeg_xl.open_jpeg_xl),
    (psd.SIGNATURES, psd.open_psd),
    (deep_tiff.SIGNATURES, deep_tiff.open_deep_tiff),
]
_HEADER_ERRORS = (struct.error, SyntaxError, LookupError, TypeError, ValueError, ArithmeticError)


def open_by_signature(file: IO[bytes]) -> Image.Image:
    """Open a picture that is not RAW. A colour tag is in its `info` as `colour_tag`, and as a profile."""
    head = file.read(_HEAD)
    file.seek(0)
    if not head:
        raise PictureError("the file is empty")
    if is_heic(head):
        return _open_heic(file)
    if head[4:8] == b"ftyp":
        return _open_avif(file)
    for signatures, open_format in _OWN_READERS:
        with suppress(*_HEADER_ERRORS):  # Pillow then reads the file, or says that it is damaged
            if head.startswith(signatures) and (image := open_format(file)):
                return image
    tag = colour_tags.png_tag(file) if head.startswith(b"\x89PNG") else None  # it outranks the file's profile
    file.seek(0)
    return _with_tag(Image.open(file, formats=_FORMATS), tag)


def is_heic(content: bytes) -> bool:
    """Return whether a file that starts with these bytes goes to libheif. It parses nothing."""
    head = content[:_HEAD]
    return head[4:8] == b"ftyp" and b"avif" not in head and b"avis" not in head


def _open_avif(file: IO[bytes]) -> Image.Image:
    data = file.read()
    image = Image.open(_mend_avif(data), formats=_FORMATS)
    return image if image.info.get("icc_profile") else _with_tag(image, colour_tags.avif_tag(data))


def _open_heic(file: IO[bytes]) -> Image.Image:
    from pi_heif import HeifImageFile

    try:
        image: Image.Image = HeifImageFile(file)
    except SyntaxError:
        raise UnidentifiedImageError from None
    nclx = image.info.get("nclx_profile")
    if not nclx or image.info.get("icc_profile"):
        return image
    return _with_tag(image, (nclx["color_primaries"], nclx["transfer_characteristics"]))


def _with_tag(image: Image.Image, tag: tuple[int, int] | None) -> Image.Image:
    if tag and (profile := colour_tags.tag_profile(*tag)):
        image.info.update(colour_tag=tag, icc_profile=profile)
    return image


def _mend_avif(data: bytes) -> IO[bytes]:
    """Some encoders write two `ipma` boxes with equal flags, which browsers accept and libavif refuses.

    Setting a flag that has no meaning tells the second from the first.
    """
    first = data.find(b"ipma", 0, 65536)
    second = first + int.from_bytes(data[first - 4 : first])  # a box's size comes before its type
    if 0 < first < second and data[second : second + 8] == data[first : first + 8]:
        flags = second + 7
        data = data[:flags] + bytes([data[flags] | 2]) + data[flags + 1 :]
    return io.BytesIO(data)
