"""How a user names a model. Light to import, since `--help` needs it."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from lookalike.errors import UsageError

HUB_NAMES = {
    "siglip2": "google/siglip2-base-patch16-224",
    "siglip": "google/siglip-base-patch16-224",
    "dinov2": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "clip": "laion/CLIP-ViT-B-32-laion2B-s34B-b79K",
    "resnet50": "timm/resnet50.a1_in1k",
}
TEXT_MODELS = ("siglip2", "siglip", "clip")
SPEEDS = ("exact", "balanced", "fast")
RESIZES = ("crop", "pad", "squash")
INPUT_SIDES = range(32, 1025)

ModelName = str | os.PathLike[str]
InputSize = str | int | tuple[int, int]


@dataclass(frozen=True)
class ModelChoice:
    """All that it takes to load the same model again. A collection stores one for each space."""

    name: str = "siglip2"  # a short name, a hub name, an absolute folder, or empty for none
    speed: str = "balanced"
    input_size: tuple[int, int] | None = None  # height, width
    resize: str | None = None
    revision: str | None = None  # the hub's commit or a tuned model's digest, so that an update changes nothing

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ModelChoice":
        """Read a choice that was stored under the names of its fields."""
        size = stored["input_size"]
        return replace(cls(**stored), input_size=tuple(size) if size else None)

    def changed(
        self,
        model: ModelName | None = None,
        speed: str | None = None,
        input_size: InputSize | None = None,
        resize: str | None = None,
    ) -> "ModelChoice":
        """Return this choice with what the user gave. Another model starts from its own defaults."""
        name = self.name if model is None else _canonical(model)
        choice = self if name == self.name else ModelChoice(name)
        if model is not None and os.path.isabs(name):
            choice = replace(choice, revision=None)  # a folder that is named is meant as it is now
        _check_option("speed", speed, SPEEDS)
        _check_option("resize", resize, RESIZES)
        return replace(
            choice,
            speed=speed or choice.speed,
            input_size=choice.input_size if input_size is None else _height_and_width(input_size),
            resize=resize or choice.resize,
        )

    def __str__(self) -> str:
        """Return the model as the command line spells it."""
        words = [self.name or "no known model"]
        if self.speed != "balanced":
            words += ["--speed", self.speed]
        if self.input_size:
            words += ["--input-size", "{}x{}".format(*self.input_size)]
        if self.resize:
            words += ["--resize", self.resize]
        return " ".join(words)


def _check_option(option: str, value: str | None, allowed: tuple[str, ...]) -> None:
    if value is not None and value not in allowed:
        raise UsageError(f"{option} is one of {', '.join(allowed)}, not {value!r}")


def _canonical(model: ModelName) -> str:
    """A short name if the model has one, else an absolute folder, else the hub name as it is given."""
    folder = os.path.expanduser(model)
    if not isinstance(model, str):
        return os.path.realpath(folder)
    for short, hub_name in HUB_NAMES.items():
        if model.lower() in (short, hub_name.lower()):
            return short
    return os.path.realpath(folder) if os.path.exists(folder) else model


def _height_and_width(size: InputSize) -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"(\d{1,5})(?:[x×](\d{1,5}))?", text.strip().lower())
    if match:
        height, width = int(match[1]), int(match[2] or match[1])
        if height in INPUT_SIDES and width in INPUT_SIDES:
            return height, width
    raise UsageError(
        f"the input size is HEIGHTxWIDTH, such as 320x160, with sides from {INPUT_SIDES[0]} "
        f"to {INPUT_SIDES[-1]}, not {text!r}"
    )
