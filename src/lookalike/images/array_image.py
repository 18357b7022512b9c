"""A Pillow image for the formats that Pillow does not decode, whose samples come as an array."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from lookalike.errors import PictureError
from lookalike.images.colours import to_eight_bits


class ArrayImage(Image.Image):
    """The first frame of a file, at 8 bits. It is decoded when its pixels are first needed.

    `read_planes` gives an array for each band of the mode, in which `white` is the highest level, if that is known.
    """

    def __init__(
        self,
        format_name: str,
        mode: str,
        size: tuple[int, int],
        read_planes: Callable[[], Sequence[NDArray[Any]]],
        *,
        white: float | None,
        exif: Image.Exif,
        has_more_frames: bool,
    ) -> None:
        super().__init__()
        self.format = format_name
        self._mode = mode
        self._size = size
        self._read_planes: Callable[[], Sequence[NDArray[Any]]] | None = read_planes
        self._white = white
        self._tags = exif
        self.n_frames = 2 if has_more_frames else 1  # at least

    def getexif(self) -> Image.Exif:
        return self._tags

    def seek(self, frame: int) -> None:
        if 0 < frame < self.n_frames:
            raise PictureError(f"only the first frame of a {self.format} like this one is read")
        super().seek(frame)

    def load(self) -> Any:
        if self._read_planes:
            planes = self._read_planes()
            colour_count = len(planes) - (self.mode in ("LA", "La", "RGBA", "RGBa"))
            levels = to_eight_bits(planes[:colour_count], self._white)
            levels += to_eight_bits(planes[colour_count:], self._white or 1.0)
            decoded = Image.merge(self.mode, [Image.fromarray(plane) for plane in levels])
            if decoded.size != self.size:
                raise PictureError("its size is not the one in its header")
            self.im = decoded.im
            self._read_planes = None
        return super().load()
