"""Fit a picture to a model's input, in the publisher's way unless the user chose another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lookalike.images.boxes import Box
from lookalike.images.decoding import THUMBNAIL_SIDE, Decoded, Region
from lookalike.models.architectures import Architecture, read_settings
from lookalike.models.arrays import Pixels
from lookalike.models.choices import ModelChoice

FAST_SCALE = 0.77  # of each side: 224 pixels become 176 with patches of 16, and 168 with patches of 14


@dataclass(frozen=True)
class Preprocessing:
    """Resizes a decoded picture to the model's input.

    It holds no weights and pickles, so it can run in another process. Its fields, by name, are part of a fingerprint.
    """

    height: int
    width: int
    resize: str  # crop, pad or squash
    zoom: float  # how much larger than the input the picture is made before its centre is cut out
    resample: int
    mean: tuple[float, ...]  # the graph applies these two
    std: tuple[float, ...]

    @classmethod
    def read(cls, folder: Path, architecture: Architecture, choice: ModelChoice) -> "Preprocessing":
        """Read it from a checkpoint's folder."""
        native = architecture.vision.get("image_size")
        settings: dict[str, Any] = {"size": native, "crop_size": native, "do_center_crop": True, "resample": 3}
        settings |= architecture.family.processor
        settings |= read_settings(folder / "processor_config.json").get("image_processor", {})
        settings |= read_settings(folder / "preprocessor_config.json")
        return cls.of(settings, choice, architecture.vision["patch_size"])

    @classmethod
    def of(cls, settings: dict[str, Any], choice: ModelChoice | None = None, patch: int = 1) -> "Preprocessing":
        """Make it from settings as transformers names them."""
        choice = choice or ModelChoice()
        crops = settings["do_center_crop"]
        native_size = _height_and_width(settings["crop_size" if crops else "size"])
        height, width = _chosen_size(native_size, choice, patch)
        resize = choice.resize or ("crop" if crops else "squash")
        zoom = max(1.0, min(_height_and_width(settings["size"])) / min(native_size))
        normalises = settings.get("do_normalize", True)
        return cls(
            height=height,
            width=width,
            resize=resize,
            zoom=zoom if resize == "crop" else 1.0,
            resample=int(settings["resample"]),
            mean=_per_channel(settings["image_mean"] if normalises else 0.0),
            std=_per_channel(settings["image_std"] if normalises else 1.0),
        )

    @property
    def decode_side(self) -> int:
        """The shorter side to decode at. Twice what the filter needs leaves vectors as they are from a full decode."""
        return max(THUMBNAIL_SIDE, round(2 * self.zoom * max(self.height, self.width)))

    def patch_grid(self, patch: int) -> tuple[int, int]:
        """Return the rows and columns of whole patches in the input."""
        return self.height // patch, self.width // patch

    def __call__(self, picture: Decoded) -> Pixels:
        """Return the picture as the model's input: (height, width, 3)."""
        if self.resize == "pad":
            return np.asarray(self._pad(picture))
        # Resampling only the part that stays keeps a 1000x1 strip from growing to gigabytes.
        region = self._centre_crop(picture.region) if self.resize == "crop" else picture.region
        return np.asarray(picture.resize((self.width, self.height), self.resample, region))

    def locate(self, part: Box, width: int, height: int) -> Box:
        """Return where a part of the model's input lies in a picture of this size. It has at least one pixel."""
        shown: Region = (0, 0, width, height)
        if self.resize == "crop":
            shown = self._centre_crop(shown)
        place = self._padded_place(width, height) if self.resize == "pad" else Box(0, 0, self.width, self.height)
        left, right = np.interp((part.x_1, part.x_2), (place.x_1, place.x_2), (shown[0], shown[2]))
        top, bottom = np.interp((part.y_1, part.y_2), (place.y_1, place.y_2), (shown[1], shown[3]))
        x_1 = min(round(left), width - 1)
        y_1 = min(round(top), height - 1)
        return Box(x_1, y_1, max(round(right), x_1 + 1), max(round(bottom), y_1 + 1))

    def _pad(self, picture: Decoded) -> Image.Image:
        place = self._padded_place(*picture.unconverted.size)
        padded = Image.new("RGB", (self.width, self.height), "white")
        padded.paste(picture.resize((place.width, place.height), self.resample, picture.region), place)
        return padded

    def _padded_place(self, width: int, height: int) -> Box:
        """Where in the input a picture of this size lies, between its margins."""
        scale = min(self.width / width, self.height / height)
        width, height = (max(1, round(side * scale)) for side in (width, height))
        left = (self.width - width) // 2
        top = (self.height - height) // 2
        return Box(left, top, left + width, top + height)

    def _centre_crop(self, region: Region) -> Region:
        """The part that resizing to whole pixels and then cutting out the centre would keep."""
        left, top, right, bottom = region
        scale = self.zoom * max(self.width / (right - left), self.height / (bottom - top))

        def middle(start: float, end: float, kept: int) -> tuple[float, float]:
            resized = int((end - start) * scale + 1e-6)
            offset = self._crop_offset(resized - kept)
            pixel = (end - start) / resized
            return start + offset * pixel, min(end, start + (offset + kept) * pixel)

        left, right = middle(left, right, self.width)
        top, bottom = middle(top, bottom, self.height)
        return left, top, right, bottom

    @staticmethod
    def _crop_offset(margin: int) -> int:
        return margin // 2


class TorchvisionPreprocessing(Preprocessing):
    """Crops as torchvision does, which may be one pixel further on. That changes a ResNet's vector by a hundredth."""

    @staticmethod
    def _crop_offset(margin: int) -> int:
        return round(margin / 2)


def _chosen_size(native: tuple[int, int], choice: ModelChoice, patch: int) -> tuple[int, int]:
    """Any size but the model's own is rounded to whole patches."""
    if not choice.input_size and choice.speed != "fast":
        return native
    scale = FAST_SCALE if choice.speed == "fast" else 1
    height, width = (max(1, round(side * scale / patch)) * patch for side in choice.input_size or native)
    return height, width


def _per_channel(value: Any) -> tuple[float, ...]:
    return tuple(np.broadcast_to(value, 3).tolist())


def _height_and_width(size: Any) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    return size.get("height") or size["shortest_edge"], size.get("width") or size["shortest_edge"]
