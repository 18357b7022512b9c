"""Decode a picture as a viewer shows it, no larger than the job needs."""

import io
import math
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, TypeAlias

from PIL import ExifTags, Image, UnidentifiedImageError

from lookalike.errors import PictureError, UsageError, cause
from lookalike.images import colours, jpeg_xl
from lookalike.images.boxes import Box
from lookalike.images.facts import read_facts
from lookalike.images.formats import RAW_EXTENSIONS, extension
from lookalike.images.limits import MAX_FILE_BYTES, TOO_LARGE, check_size
from lookalike.images.opening import open_by_signature
from lookalike.images.raw import open_preview

PictureLike: TypeAlias = str | os.PathLike[str] | bytes | Image.Image
Region: TypeAlias = tuple[float, float, float, float]

THUMBNAIL_SIDE = 256

_HUGE_PIXELS = 30_000_000
_one_huge_picture = threading.Lock()  # so that peak memory is one huge picture's, however many cores


class _Orientation(NamedTuple):
    """How to turn a picture upright, and where its far edges, with their part-filled pixels, then lie."""

    transpose: Image.Transpose
    swaps_sides: bool = False
    pads_left: bool = False
    pads_top: bool = False


_ORIENTATIONS = {  # by EXIF's code
    2: _Orientation(Image.Transpose.FLIP_LEFT_RIGHT, pads_left=True),
    3: _Orientation(Image.Transpose.ROTATE_180, pads_left=True, pads_top=True),
    4: _Orientation(Image.Transpose.FLIP_TOP_BOTTOM, pads_top=True),
    5: _Orientation(Image.Transpose.TRANSPOSE, swaps_sides=True),
    6: _Orientation(Image.Transpose.ROTATE_270, swaps_sides=True, pads_left=True),
    7: _Orientation(Image.Transpose.TRANSVERSE, swaps_sides=True, pads_left=True, pads_top=True),
    8: _Orientation(Image.Transpose.ROTATE_90, swaps_sides=True, pads_top=True),
}


@dataclass
class Decoded:
    """An upright picture. Its colours are converted to sRGB as late as can be, when there are fewest pixels."""

    unconverted: Image.Image  # 8-bit RGB, in the colours of its file's profile
    profile: bytes | None
    region: Region  # where the picture is in the image: shrinking leaves part-filled pixels at the edges
    facts: dict[str, Any]  # the full upright size, and what EXIF and XMP say
    _image: Image.Image | None = field(default=None, init=False, repr=False)

    @property
    def image(self) -> Image.Image:
        """The picture in 8-bit sRGB."""
        if self._image is None:
            self._image = colours.to_srgb(self.unconverted, self.profile)
        return self._image

    def with_image(self, image: Image.Image) -> "Decoded":
        """Return the picture with an edited sRGB image in the place of its own."""
        return Decoded(image, None, (0, 0, *image.size), self.facts)

    def resize(self, size: tuple[int, int], resample: int, region: Region) -> Image.Image:
        """Return a region of the picture at another size, in sRGB."""
        return colours.to_srgb(self.unconverted.resize(size, resample, region), self.profile)

    def thumbnail(self, side: int = THUMBNAIL_SIDE) -> bytes:
        """Return a small JPEG with no EXIF."""
        return thumbnail(colours.to_srgb(_shrink_to_fit(self.unconverted, side), self.profile), side)


def check_file_size(size: int) -> None:
    """Raise PictureError for a file of more bytes than is allowed."""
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
    """Decode a path, a file's bytes or a PIL image, as `decode` does. Errors name the file."""
    if isinstance(picture, Image.Image):
        with picture_errors():
            return _render(picture, side, box, may_draft=False)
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
    with picture_errors():
        file.seek(0)
        if extension(name) in RAW_EXTENSIONS:
            preview, exif = open_preview(file)
            return _render(preview, side, box, exif=exif)
        return _render(open_by_signature(file), side, box)


def read_header(file: IO[bytes], name: str) -> tuple[Image.Image, dict[str, Any]]:
    """Return the opened picture and what its EXIF and XMP say, with as little decoding as its format allows."""
    with picture_errors():
        file.seek(0)
        if extension(name) in RAW_EXTENSIONS:
            image, exif = open_preview(file)
        else:
            image = open_by_signature(file)
            check_size(*image.size)
            exif = _read_exif(image)
        return image, read_facts(exif, image.info.get("xmp"))


def open_image(file: IO[bytes]) -> Image.Image:
    """Open a picture in any format but RAW, and read only its header."""
    with picture_errors():
        file.seek(0)
        return open_by_signature(file)


def pixel_count(content: bytes) -> int:
    """Return how many pixels a picture has, from its header alone."""
    with picture_errors():
        if content.startswith(jpeg_xl.SIGNATURES):
            return math.prod(jpeg_xl.stored_size(content))
        return math.prod(open_by_signature(io.BytesIO(content)).size)


def thumbnail(image: Image.Image, side: int = THUMBNAIL_SIDE) -> bytes:
    """Return an sRGB image as a small JPEG with no EXIF."""
    small = _shrink_to_fit(image, side)
    small.info.clear()
    out = io.BytesIO()
    small.save(out, "JPEG", quality=80)
    return out.getvalue()


def _shrink_to_fit(image: Image.Image, side: int) -> Image.Image:
    """A copy whose longer side is at most `side`."""
    scale = min(1, side / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.HAMMING, reducing_gap=1.5)


@contextmanager
def picture_errors() -> Iterator[None]:
    """Turn whatever a decoder raises into a PictureError."""
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError:
        raise PictureError(TOO_LARGE) from None
    except UnidentifiedImageError:
        raise PictureError("not a picture, or a damaged or unsupported one") from None
    except MemoryError:
        raise PictureError("not enough memory to decode it") from None
    except Exception as error:  # on damaged data, decoders raise almost anything
        raise PictureError(f"cannot be decoded: {cause(error)}") from None


@dataclass(frozen=True)
class _Shrunk:
    """A decoded image, and how it relates to the picture at full size."""

    image: Image.Image
    width: int  # of the full picture
    height: int
    scale: float  # from the full picture's pixels to the image's
    left: float = 0.0  # where the picture starts in the image
    top: float = 0.0


def _render(
    image: Image.Image, side: int | None, box: Box | None, *, exif: Image.Exif | None = None, may_draft: bool = True
) -> Decoded:
    """Load an opened image, shrink it, turn it upright and cut out the box. `exif` stands in for the image's own."""
    width, height = image.size
    check_size(width, height)
    shorter_side = min(width, height, box.width, box.height) if box else min(width, height)
    excess = shorter_side / side if side else 1  # how many times larger than needed
    scale = _draft_jpeg(image, excess) if may_draft else 1.0

    is_huge = image.width * image.height > _HUGE_PIXELS
    with _one_huge_picture if is_huge else nullcontext():
        image.load()
        if scale == 1:
            width, height = image.size  # loading a TIFF turns it upright
        if exif is None:
            exif = _read_exif(image)
        embedded = read_facts(exif, image.info.get("xmp"))
        profile = image.info.get("icc_profile")
        image = colours.flatten(image)
        factor = int(excess * scale)
        if factor >= 2:
            image = image.reduce(factor)
            scale /= factor

    upright = _turn_upright(_Shrunk(image, width, height, scale), exif)
    image, region = _crop(upright, box)
    if image.mode != "RGB":  # a profile for grey or CMYK fits only that mode
        image = colours.to_srgb(image, profile)
        profile = None
    facts = {"width": upright.width, "height": upright.height, **embedded}
    return Decoded(image, profile, region, facts)


def _draft_jpeg(image: Image.Image, excess: float) -> float:
    """Have a JPEG decoded up to `excess` times smaller, and return the scale that it will have."""
    if excess < 2 or image.format not in ("JPEG", "MPO"):
        return 1.0
    width, height = image.size
    drafted = image.draft(None, (math.ceil(width / excess), math.ceil(height / excess)))
    if not drafted:
        return 1.0
    _, (_, _, drafted_width, _) = drafted
    return drafted_width / width


def _turn_upright(stored: _Shrunk, exif: Image.Exif) -> _Shrunk:
    orientation = _ORIENTATIONS.get(exif.get(ExifTags.Base.Orientation, 1))
    if orientation is None:
        return stored
    image = stored.image.transpose(orientation.transpose)
    width, height = (stored.height, stored.width) if orientation.swaps_sides else (stored.width, stored.height)
    left = max(0, image.width - width * stored.scale) if orientation.pads_left else 0
    top = max(0, image.height - height * stored.scale) if orientation.pads_top else 0
    return _Shrunk(image, width, height, stored.scale, left, top)


def _crop(upright: _Shrunk, box: Box | None) -> tuple[Image.Image, Region]:
    """The whole pixels that cover the box, and the box's exact place among them."""
    part = box.within(upright.width, upright.height) if box else Box(0, 0, upright.width, upright.height)
    left = upright.left + part.x_1 * upright.scale
    top = upright.top + part.y_1 * upright.scale
    right = upright.left + part.x_2 * upright.scale
    bottom = upright.top + part.y_2 * upright.scale
    image = upright.image
    if box:
        image = image.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))
    region = (left % 1, top % 1, min(right - int(left), image.width), min(bottom - int(top), image.height))
    return image, region


def _read_exif(image: Image.Image) -> Image.Exif:
    try:
        exif = image.getexif()
        exif.get(ExifTags.Base.Orientation)
    except Exception:  # a viewer shows a picture whose EXIF is damaged
        return Image.Exif()
    return exif
