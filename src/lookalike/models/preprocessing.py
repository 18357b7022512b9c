"""Fitting a picture to a model's input, in the publisher's way unless the user chose another."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lookalike.images.decoding import THUMBNAIL_SIDE, Decoded, Region
from lookalike.models.architectures import Architecture, read_settings
from lookalike.models.choices import ModelChoice
from lookalike.models.encoder import Pixels

FAST_SCALE = 0.77  # of each side: 224 pixels become 176 with patches of 16, and 168 with patches of 14


@dataclass(frozen=True)
class Preprocessing:
    height: int
    width: int
    resize: str
    zoom: float  # how much larger than the input the picture is made before its centre is cut out
    resample: int
    mean: tuple[float, ...]  # the graph applies these two
    std: tuple[float, ...]

    @classmethod
    def read(cls, folder: Path, architecture: Architecture, choice: ModelChoice) -> "Preprocessing":
        native = architecture.vision.get("image_size")
        settings: dict[str, Any] = {"size": native, "crop_size": native, "do_center_crop": True, "resample": 3}
        settings |= architecture.family.processor
        settings |= read_settings(folder / "processor_config.json").get("image_processor", {})
        settings |= read_settings(folder / "preprocessor_config.json")

        return cls.of(settings, choice, architecture.vision["patch_size"])

    @classmethod
    def of(cls, settings: dict[str, Any], choice: ModelChoice | None = None, patch: int = 1) -> "Preprocessing":
        """From settings as transformers names them."""
        choice, crops = choice or ModelChoice(), settings["do_center_crop"]
        size = _sides(settings["crop_size" if crops else "size"])
        zoom = max(1.0, min(_sides(settings["size"])) / min(size))
        resize = choice.resize or ("crop" if crops else "squash")
        if choice.input_size or choice.speed == "fast":
            scale = FAST_SCALE if choice.speed == "fast" else 1
            height, width = (max(1, round(side * scale / patch)) * patch for side in choice.input_size or size)
            size = height, width
        normalises = settings.get("do_normalize", True)
        return cls(
            *size,
            resize,
            zoom if resize == "crop" else 1.0,
            int(settings["resample"]),
            tuple(np.broadcast_to(settings["image_mean"] if normalises else 0.0, 3).tolist()),
            tuple(np.broadcast_to(settings["image_std"] if normalises else 1.0, 3).tolist()),
        )

    @property
    def decode_side(self) -> int:
        """Twice what the resampling filter needs, which leaves vectors as they are from a full decode."""
        return max(THUMBNAIL_SIDE, round(2 * self.zoom * max(self.height, self.width)))

    def __call__(self, picture: Decoded) -> Pixels:
        image, region, size = picture.image, picture.region, (self.width, self.height)
        if self.resize != "pad":
            # Resampling only the part that stays keeps a 1000x1 strip from growing to gigabytes.
            kept = self._centre(region) if self.resize == "crop" else region
            return np.asarray(image.resize(size, self.resample, kept))
        scale = min(self.width / image.width, self.height / image.height)
        width, height = (max(1, round(side * scale)) for side in image.size)
        page = Image.new("RGB", size, "white")
        corner = ((self.width - width) // 2, (self.height - height) // 2)
        page.paste(image.resize((width, height), self.resample, region), corner)
        return np.asarray(page)

    def _centre(self, region: Region) -> Region:
        """The part that resizing to whole pixels and then cutting out the centre would keep."""
        left, top, right, bottom = region
        scale = self.zoom * max(self.width / (right - left), self.height / (bottom - top))

        def middle(start: float, end: float, kept: int) -> tuple[float, float]:
            resized = int((end - start) * scale + 1e-6)
            cut, pixel = self._half(resized - kept), (end - start) / resized
            return start + cut * pixel, min(end, start + (cut + kept) * pixel)

        (left, right), (top, bottom) = middle(left, right, self.width), middle(top, bottom, self.height)
        return left, top, right, bottom

    @staticmethod
    def _half(margin: int) -> int:
        return margin // 2


class TorchvisionPreprocessing(Preprocessing):
    """Its crop may lie one pixel further on, which changes a ResNet's vector by a hundredth."""

    @staticmethod
    def _half(margin: int) -> int:
        return round(margin / 2)


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    return size.get("height") or size["shortest_edge"], size.get("width") or size["shortest_edge"]
