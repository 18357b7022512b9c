"""A part of a picture, in the pixels of the upright picture."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from lookalike.errors import PictureError, UsageError


class Box(NamedTuple):
    """A rectangle, by its top left and bottom right corners."""

    x_1: int
    y_1: int
    x_2: int
    y_2: int

    @classmethod
    def of(cls, corners: str | Iterable[Any]) -> "Box":
        """Read four numbers, or their text with commas between. Fractions grow to whole pixels."""
        try:
            parts = corners.split(",") if isinstance(corners, str) else corners
            left, top, right, bottom = map(float, parts)
            box = cls(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
        except (TypeError, ValueError, OverflowError):
            raise UsageError(f"the box {corners!r} is not four numbers: x_1,y_1,x_2,y_2") from None
        if right <= left or bottom <= top:
            raise UsageError(f"the box {box} is empty: x_2 and y_2 are the far corner, not a size")
        has_fractions = (left, top, right, bottom) != box
        if has_fractions and max(right, bottom) <= 1:
            raise UsageError(f"the box {corners!r} is in shares of the picture: give it in pixels")
        return box

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def width(self) -> int:
        return self.x_2 - self.x_1

    @property
    def height(self) -> int:
        return self.y_2 - self.y_1

    def within(self, width: int, height: int) -> "Box":
        """Return the part of this box that lies on the picture."""
        box = Box(max(self.x_1, 0), max(self.y_1, 0), min(self.x_2, width), min(self.y_2, height))
        if box.width <= 0 or box.height <= 0:
            raise PictureError(f"the box {self} lies outside the picture ({width}x{height})")
        return box
