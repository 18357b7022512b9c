"""Read two files that look like copies again, large and with all their frames, for the final verdict."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from PIL import Image

from lookalike.duplicates.files import CHANGED_SINCE_INDEXING, Picture
from lookalike.duplicates.traits import TRANSPARENCY, Traits, frames_of, read_traits
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import decode, open_image, picture_errors, read_picture
from lookalike.matching.confirmation import MAX_PIXELS, are_same_frame, confirm
from lookalike.matching.copies import Match
from lookalike.matching.derivation import Encoded
from lookalike.matching.features import Array
from lookalike.matching.verdicts import Kind, Verdict
from lookalike.sources.contents import read_content

_PATCH_SIDE = 2048
_few_at_once = threading.Semaphore(4)  # a pair takes some hundred megabytes, however many cores there are


def confirm_files(first: Picture, second: Picture, match: Match, small: tuple[Array, Array]) -> Verdict:
    """Return the verdict on two files on a disk that match at a small size. Raises PictureError."""
    first_traits, second_traits = read_traits(first.path), read_traits(second.path)
    if first_traits.frames != second_traits.frames:
        return Verdict()
    with _few_at_once, open_unchanged(first) as first_file, open_unchanged(second) as second_file:
        first_large = _read_large(first, first_file, first_traits, second_traits)
        second_large = _read_large(second, second_file, second_traits, first_traits)
        verdict = confirm(match, small, first_large, second_large)
        if verdict.kind != Kind.COPY or (verdict.is_edit and first_traits.frames == 1):
            return verdict
        are_transparent = TRANSPARENCY in first_traits.holds & second_traits.holds
        if are_transparent and not are_same_frame(_alpha(first_file), _alpha(second_file)):
            return Verdict()  # white letters on nothing do not show over white
        if first_traits.frames > 1 and (verdict.is_edit or not _have_same_frames(first_file, second_file)):
            return Verdict()
        return verdict


@contextmanager
def open_unchanged(picture: Picture) -> Iterator[IO[bytes]]:
    """Open a picture's file, if it still has the bytes that were indexed."""
    content = read_content(picture.path)
    with content.file:
        if content.digest != picture.digest:
            raise PictureError(CHANGED_SINCE_INDEXING)
        yield content.file


def _read_large(picture: Picture, file: IO[bytes], traits: Traits, other: Traits) -> Encoded:
    """Decode a picture as large as is compared. The larger of two is read larger, to show what it has besides."""
    is_larger = math.prod(traits.size) > math.prod(other.size)
    side = math.ceil(math.sqrt(MAX_PIXELS * min(traits.size) / max(traits.size)))
    if is_larger:
        side = 2 * min(side, *other.size)
    decoded = decode(file, picture.path, side, Box.of(picture.box) if picture.box else None)
    image = decoded.image
    if decoded.region != (0, 0, *image.size):
        image = image.resize(image.size, Image.Resampling.BICUBIC, decoded.region)
    width, height = image.size if picture.box else (decoded.facts["width"], decoded.facts["height"])
    encoded = Encoded(np.asarray(image), width * height, traits.is_lossy, traits.has_palette)
    if picture.box:
        return encoded
    if image.size == (width, height):
        return _with_jpeg_grid(encoded, traits, width, height)
    if sorted(traits.size) != sorted(other.size):
        return encoded

    left, top = (max(0, length - _PATCH_SIDE) // 16 * 8 for length in (width, height))
    box = Box(left, top, min(width, left + _PATCH_SIDE), min(height, top + _PATCH_SIDE))
    patch = encoded._replace(pixels=np.asarray(decode(file, picture.path, None, box).image))
    return encoded._replace(patch=_with_jpeg_grid(patch, traits, width, height))


def _with_jpeg_grid(encoded: Encoded, traits: Traits, width: int, height: int) -> Encoded:
    """Add a JPEG's table and the place of its blocks, as they are once the picture is upright."""
    if len(traits.steps) != 64:
        return encoded
    steps = np.array(traits.steps).reshape(8, 8)
    top = height % 8 if traits.orientation in (3, 4, 7, 8) else 0
    left = width % 8 if traits.orientation in (2, 3, 6, 7) else 0
    return encoded._replace(steps=steps.T if traits.orientation in (5, 6, 7, 8) else steps, grid=(top, left))


def _alpha(file: IO[bytes]) -> Array:
    with picture_errors():
        return np.asarray(open_image(file).convert("RGBA").getchannel("A").convert("RGB"))


def _have_same_frames(first: IO[bytes], second: IO[bytes]) -> bool:
    with suppress(PictureError), picture_errors():  # some formats are read only as far as their first frame
        return all(map(_is_same_frame, frames_of(open_image(first)), frames_of(open_image(second))))
    return False


def _is_same_frame(first: Image.Image, second: Image.Image) -> bool:
    pixels = [np.asarray(read_picture(frame).image) for frame in (first, second)]
    durations = [frame.info.get("duration", 0) for frame in (first, second)]  # GIF rounds them to 10 ms
    return abs(durations[0] - durations[1]) <= 10 and are_same_frame(*pixels)
