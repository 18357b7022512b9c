"""Read two files that look like copies again, large and with all their frames, for the final verdict."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np
from PIL import Image

from lookalike.duplicates.files import CHANGED_SINCE_INDEXING, Picture
from lookalike.duplicates.traits import Traits, frames_of, read_traits
from lookalike.errors import PictureError
from lookalike.images.boxes import Box
from lookalike.images.decoding import decode, open_image, picture_errors, read_picture
from lookalike.matching.confirmation import MAX_PIXELS, are_same_frame, confirm
from lookalike.matching.copies import Match
from lookalike.matching.derivation import Encoded
from lookalike.matching.features import Array
from lookalike.matching.verdicts import Evidence, Kind, Verdict
from lookalike.sources.contents import read_content

_few_at_once = threading.Semaphore(4)  # a pair takes some hundred megabytes, however many cores there are


def confirm_files(first: Picture, second: Picture, match: Match, small: tuple[Array, Array]) -> Verdict:
    """Return the verdict on two files on a disk that match at a small size. Raises PictureError."""
    first_traits, second_traits = read_traits(first.path), read_traits(second.path)
    if first_traits.frames != second_traits.frames:
        return Verdict()
    side = 2 * min(*first_traits.size, *second_traits.size)  # what the larger has besides must show
    with _few_at_once, open_unchanged(first) as first_file, open_unchanged(second) as second_file:
        large = (
            _read_large(first, first_file, first_traits, side),
            _read_large(second, second_file, second_traits, side),
        )
        verdict = confirm(match, small, *large)
        if verdict.kind != Kind.COPY or first_traits.frames == 1:
            return verdict
        if verdict.is_edit or not _have_same_frames(first_file, second_file):
            return Verdict()
        return verdict._replace(evidence=min(verdict.evidence, Evidence.TRACED))


@contextmanager
def open_unchanged(picture: Picture) -> Iterator[IO[bytes]]:
    """Open a picture's file, if it still has the bytes that were indexed."""
    content = read_content(picture.path)
    with content.file:
        if content.digest != picture.digest:
            raise PictureError(CHANGED_SINCE_INDEXING)
        yield content.file


def _read_large(picture: Picture, file: IO[bytes], traits: Traits, side: int) -> Encoded:
    side = min(side, math.ceil(math.sqrt(MAX_PIXELS * min(traits.size) / max(traits.size))))
    decoded = decode(file, picture.path, side, Box.of(picture.box) if picture.box else None)
    image = decoded.image
    width, height = image.size if picture.box else (decoded.facts["width"], decoded.facts["height"])
    if decoded.region != (0, 0, *image.size):
        image = image.resize(image.size, Image.Resampling.BICUBIC, decoded.region)
    encoded = Encoded(np.asarray(image), width * height, traits.is_lossy, traits.has_palette)
    if picture.box or image.size != (width, height) or len(traits.steps) != 64:
        return encoded
    steps = np.array(traits.steps).reshape(8, 8)
    top = height % 8 if traits.orientation in (3, 4, 7, 8) else 0
    left = width % 8 if traits.orientation in (2, 3, 6, 7) else 0
    return encoded._replace(steps=steps.T if traits.orientation in (5, 6, 7, 8) else steps, grid=(top, left))


def _have_same_frames(first: IO[bytes], second: IO[bytes]) -> bool:
    def frames(file: IO[bytes]) -> Iterator[Array]:
        file.seek(0)
        for frame in frames_of(open_image(file)):
            yield np.asarray(read_picture(frame).image)

    with suppress(PictureError), picture_errors():  # some formats are read only as far as their first frame
        return all(map(are_same_frame, frames(first), frames(second)))
    return False
