"""TIFFs with more than 8 bits that Pillow refuses or gets wrong, such as colour in floating point."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base

from lookalike.errors import PictureError
from lookalike.images.array_image import ArrayImage
from lookalike.images.limits import check_size

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's

_WHITE_IS_ZERO = 0
_MODES = {_WHITE_IS_ZERO: "L", 1: "L", 2: "RGB", 5: "CMYK"}  # by photometric interpretation
_ALPHA_BANDS = {1: "a", 2: "A"}  # by kind of extra sample: multiplied into the colours, or not
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_SEPARATE_PLANES = 2
_IMAGE_DEPTH, _TILE_DEPTH = 32997, 32998
_LARGEST_USUAL_TILE = 2048**2


def open_deep_tiff(file: IO[bytes]) -> Image.Image | None:
    """Open a TIFF if it is of this kind, and return None if Pillow is the one to read it."""
    tags, has_more_pages = _first_directory(file)
    bits = _first(tags, Base.BitsPerSample, 1)
    samples = tags.get(Base.SamplesPerPixel, 1)
    number_type = _first(tags, Base.SampleFormat, _UNSIGNED)
    photometric = tags.get(Base.PhotometricInterpretation, 1)
    is_planar = samples > 1 and tags.get(Base.PlanarConfiguration) == _SEPARATE_PLANES
    if samples == 1:
        suits_pillow = bits == 32 or (bits <= 16 and number_type != _FLOAT and photometric != _WHITE_IS_ZERO)
    else:
        suits_pillow = bits == 16 and number_type == _UNSIGNED and samples in (3, 4) and not is_planar
    if bits <= 8 or suits_pillow or photometric not in _MODES:
        return None

    size = (tags[Base.ImageWidth], tags[Base.ImageLength])
    check_size(*size, samples * tags.get(_IMAGE_DEPTH, 1), bits)
    tile_pixels = tags.get(Base.TileWidth, 1) * tags.get(Base.TileLength, 1) * tags.get(_TILE_DEPTH, 1)
    if tile_pixels > max(2 * size[0] * size[1], _LARGEST_USUAL_TILE):
        raise PictureError("its tiles are far larger than the picture")
    mode = _MODES[photometric]
    if samples < len(mode):
        raise PictureError("it has too few samples for its colours")
    if mode != "CMYK" and samples > len(mode):
        mode += _ALPHA_BANDS.get(_first(tags, Base.ExtraSamples, 0), "")
    white = {_UNSIGNED: 2**bits - 1, _SIGNED: 2 ** (bits - 1) - 1}.get(number_type)

    def read_planes() -> list[NDArray[Any]]:
        from imagecodecs import tiff_decode

        file.seek(0)
        array = tiff_decode(file.read())
        planes = list(array if is_planar else np.moveaxis(np.atleast_3d(array), 2, 0))[: len(mode)]
        if photometric == _WHITE_IS_ZERO:
            planes[0] = (white or 1) - planes[0]
        return planes

    image = ArrayImage("TIFF", mode, size, read_planes, white=white, exif=tags, has_more_frames=has_more_pages)
    image.info.update(icc_profile=tags.get(Base.InterColorProfile), bit_depth=bits)
    return image


def _first_directory(file: IO[bytes]) -> tuple[Image.Exif, bool]:
    """Return the first page's tags, and whether another page follows."""
    file.seek(0)
    head = file.read(16)
    is_little_endian = head.startswith(b"II")
    tags = Image.Exif()
    tags.endian = "<" if is_little_endian else ">"
    tags.bigtiff = b"+" in head[:4]
    offset_bytes, count_bytes, entry_bytes = (8, 8, 20) if tags.bigtiff else (4, 2, 12)

    def number_at(position: int, length: int) -> int:
        file.seek(position)
        return int.from_bytes(file.read(length), "little" if is_little_endian else "big")

    start = number_at(offset_bytes, offset_bytes)
    tags.load_from_fp(file, start)
    end = start + count_bytes + entry_bytes * number_at(start, count_bytes)
    return tags, bool(number_at(end, offset_bytes))


def _first(tags: Image.Exif, tag: int, default: int) -> int:
    """Return a tag's value for the first sample."""
    value = tags.get(tag, default)
    return int(value[0] if isinstance(value, tuple) else value)
