"""Decoding a picture as a viewer shows it, no larger than the job needs."""

import io
import math
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

from PIL import ExifTags, Image, UnidentifiedImageError

from lookalike.errors import PictureError, UsageError, cause
from lookalike.images import colours
from lookalike.images.boxes import Box
from lookalike.images.facts import read_facts
from lookalike.images.formats import RAW_EXTENSIONS, extension
from lookalike.images.raw import open_preview

PictureLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image
Region: TypeAlias = tuple[float, float, float, float]

MAX_PIXELS = 300_000_000
MAX_FILE_BYTES = 2 * 1024**3
THUMBNAIL_SIDE = 256

# Pillow's own limit, which is process-wide, would refuse a phone's 200 megapixels.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF"]  # no other decoder sees users' files
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
_HUGE_PIXELS = 30_000_000
_one_huge_picture = threading.Lock()  # so that peak memory is one huge picture's, however many cores

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Decoded:
    image: Image.Image  # upright 8-bit sRGB
    region: Region  # where the picture is in `image`: shrinking leaves part-filled pixels at the edges
    facts: dict[str, Any]  # the full upright size, and what EXIF says

    def with_image(self, image: Image.Image) -> "Decoded":
        """Return the picture with an edited sRGB image in the place of its own."""
        return Decoded(image, (0, 0, *image.size), self.facts)

    def thumbnail(self, side: int = THUMBNAIL_SIDE) -> bytes:
        """Return a small JPEG with no EXIF."""
        return thumbnail(self.image, side)


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PictureError(f"over the limit of {MAX_FILE_BYTES // 1024**3} GB a file")


def open_file(path: str | os.PathLike[str]) -> IO[bytes]:
    """Open a regular file. A pipe or a device with a picture's name would hang the run."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise PictureError("not a regular file")
        check_file_size(status.st_size)
        return open(path, "rb")
    except FileNotFoundError:
        raise PictureError("not found") from None
    except (OSError, ValueError) as error:
        raise PictureError(cause(error)) from None


def read_picture(picture: PictureLike, side: int | None = None, box: Box | None = None) -> Decoded:
    """A path, a file's bytes or a PIL image, as `decode` gives it. Errors name the file."""
    if isinstance(picture, Image.Image):
        with _picture_errors():
            return _render(picture, None, side, box, may_draft=False)
    if isinstance(picture, bytes):
        return decode(io.BytesIO(picture), "", side, box)
    if not isinstance(picture, str | os.PathLike):
        raise UsageError(f"a picture is a path, bytes or a PIL image, not {type(picture).__name__}")
    try:
        with open_file(picture) as file:
            return decode(file, os.fspath(picture), side, box)
    except PictureError as error:
        raise PictureError(f"{os.fspath(picture)}: {error}") from None


def decode(file: IO[bytes], name: str, side: int | None = None, box: Box | None = None) -> Decoded:
    """Decode the picture or a box in it, shrinking it only while its shorter side stays at least `side`."""
    with _picture_errors():
        file.seek(0)
        if extension(name) in RAW_EXTENSIONS:
            return _render(*open_preview(file), side, box, may_draft=True)
        return _render(_open(file), None, side, box, may_draft=True)


def pixel_count(content: bytes) -> int:
    """From the file's header alone."""
    with _picture_errors():
        return math.prod(_open(io.BytesIO(content)).size)


def thumbnail(image: Image.Image, side: int = THUMBNAIL_SIDE) -> bytes:
    """A small JPEG with no EXIF."""
    scale = min(1, side / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    small = image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.5)
    small.info.clear()
    out = io.BytesIO()
    small.save(out, "JPEG", quality=80)
    return out.getvalue()


@contextmanager
def _picture_errors() -> Iterator[None]:
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError:
        raise PictureError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise PictureError("not a picture, or a damaged or unsupported one") from None
    except MemoryError:
        raise PictureError("not enough memory to decode it") from None
    except Exception as error:  # on damaged data, decoders raise almost anything
        raise PictureError(f"cannot be decoded: {cause(error)}") from None


def _open(file: IO[bytes]) -> Image.Image:
    head = file.read(64)
    file.seek(0)
    if not head:
        raise PictureError("the file is empty")
    if head[4:8] == b"ftyp" and (b"avif" in head or b"avis" in head):
        file = _mended_avif(file.read())
    elif head[4:8] == b"ftyp":
        from pi_heif import HeifImageFile

        try:
            heif: Image.Image = HeifImageFile(file)
        except SyntaxError:
            raise UnidentifiedImageError from None
        return heif
    return Image.open(file, formats=_FORMATS)


def _mended_avif(data: bytes) -> IO[bytes]:
    """Some encoders write two `ipma` boxes with equal flags, which browsers accept and libavif refuses.

    Setting a flag that has no meaning tells the second from the first.
    """
    start = data.find(b"ipma", 0, 65536)
    second = start + int.from_bytes(data[start - 4 : start])
    if start > 0 and second > start and data[second : second + 8] == data[start : start + 8]:
        data = data[: second + 7] + bytes([data[second + 7] | 2]) + data[second + 8 :]
    return io.BytesIO(data)


def _render(image: Image.Image, exif: Image.Exif | None, side: int | None, box: Box | None, may_draft: bool) -> Decoded:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise PictureError(f"{width}x{height} is {_TOO_LARGE}")
    if not width * height:
        raise PictureError("the picture has no pixels")
    shorter = min(width, height, *((box.x_2 - box.x_1, box.y_2 - box.y_1) if box else ()))
    spare = shorter / side if side else 1  # how many times larger than needed
    scale = 1.0
    if may_draft and spare >= 2 and image.format in ("JPEG", "MPO"):
        drafted = image.draft(None, (math.ceil(width / spare), math.ceil(height / spare)))
        scale = drafted[1][2] / width if drafted else 1

    with _one_huge_picture if image.width * image.height > _HUGE_PIXELS else nullcontext():
        image.load()
        if scale == 1:
            width, height = image.size  # loading a TIFF turns it upright
        exif = _exif(image) if exif is None else exif
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        profile = image.info.get("icc_profile")
        image = colours.flatten(image)
        if (factor := int(spare * scale)) >= 2:
            image, scale = image.reduce(factor), scale / factor

    left = top = 0.0
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        width, height = (height, width) if orientation >= 5 else (width, height)
        left = max(0, image.width - width * scale) if orientation in (2, 3, 6, 7) else 0
        top = max(0, image.height - height * scale) if orientation in (3, 4, 7, 8) else 0
    corners = box.within(width, height) if box else (0, 0, width, height)
    x_1, y_1, x_2, y_2 = (start + edge * scale for start, edge in zip((left, top) * 2, corners, strict=True))
    if box:
        image = image.crop((int(x_1), int(y_1), math.ceil(x_2), math.ceil(y_2)))
    region = (x_1 % 1, y_1 % 1, min(x_2 - int(x_1), image.width), min(y_2 - int(y_1), image.height))
    facts = {"width": width, "height": height, **read_facts(exif)}
    return Decoded(colours.to_srgb(image, profile), region, facts)


def _exif(image: Image.Image) -> Image.Exif:
    try:
        exif = image.getexif()
        exif.get(ExifTags.Base.Orientation)
    except Exception:  # a viewer shows a picture whose EXIF is damaged
        return Image.Exif()
    return exif
