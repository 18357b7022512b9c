"""What a user may set. All that is left out is chosen from the data. Light to import, since `--help` needs it."""

import math
import numbers
import re
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from lookalike.errors import UsageError, suggestion

DEPTHS = ("auto", "linear", "head", "blocks", "lora", "full", "towers")
DEEP = ("blocks", "lora", "full")
LOSSES = ("triplet", "contrastive", "infonce", "proxynca")
MINERS = ("semihard", "hard", "all")
AUGMENTATIONS = ("none", "light", "strong")
SUPERVISIONS = ("labels", "captions", "views")
_TERM = re.compile(r"(?:(\d+\.?\d*|\.\d+)\*)?([A-Za-z][\w-]*)")


class Knobs(TypedDict, total=False):
    depth: str | None
    supervision: str | None
    dimensions: int | None
    loss: Any
    miner: str | None
    margin: float | None
    squared: bool | None
    temperature: float | None
    learning_rate: float | None
    epochs: int | None
    steps: int | None
    classes_per_batch: int | None
    pictures_per_class: int | None
    blocks: int | None
    rank: int | None
    augmentation: str | None
    head: Any
    seed: int | None
    keep_trained: bool | None


@dataclass(frozen=True)
class Settings:
    depth: str = "auto"
    supervision: str | None = None
    dimensions: int | None = None
    loss: Any = "auto"
    miner: str | None = None
    margin: float | None = None
    squared: bool = False
    temperature: float | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    steps: int | None = None
    classes_per_batch: int | None = None
    pictures_per_class: int | None = None
    blocks: int | None = None
    rank: int | None = None
    augmentation: str | None = None
    head: Any = None  # a torch.nn.Sequential
    seed: int = 0
    keep_trained: bool = False

    def __post_init__(self) -> None:
        choices = {"depth": DEPTHS, "miner": MINERS, "augmentation": AUGMENTATIONS, "supervision": SUPERVISIONS}
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise UsageError(f"{flag(name)} is one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        lowest = {"dimensions": 2, "classes_per_batch": 2, "pictures_per_class": 1, "seed": 0}
        for name, least in (lowest | dict.fromkeys(["epochs", "steps", "blocks", "rank"], 1)).items():
            value = getattr(self, name)
            if value is not None and (not isinstance(value, numbers.Integral) or not least <= int(value) < 2**32):
                raise UsageError(f"{flag(name)} is a whole number from {least} up, not {value!r}")
        for name in ("margin", "temperature", "learning_rate"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf):
                raise UsageError(f"{flag(name)} is a number above 0, not {value!r}")
        if self.epochs and self.steps:
            raise UsageError("give --epochs or --steps, not both")
        if self.depth == "linear" and self.for_gradients:
            raise UsageError(f"{flag(self.for_gradients[0])} is for training, and --depth linear is a formula")
        for name, depths in (("blocks", DEEP[:2]), ("rank", ["lora"]), ("head", ["auto", "head", *DEEP])):
            if getattr(self, name) is not None and self.depth not in depths:
                raise UsageError(f"{flag(name)} goes with --depth {' or '.join(depths)}")
        if self.loss != "auto":
            loss_terms(self.loss)

    @property
    def for_gradients(self) -> list[str]:
        """The given settings that only gradient training uses."""
        general = ("depth", "supervision", "dimensions", "augmentation", "seed", "keep_trained")
        return [one.name for one in fields(self) if one.name not in general and getattr(self, one.name) != one.default]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def loss_terms(loss: Any) -> list[tuple[Any, float]]:
    """Losses with their weights, from `triplet+0.5*proxynca`, from an object, or from a list of either.

    A list's entry may be `(loss, weight)`. A name that ends in Loss is a class of pytorch-metric-learning.
    """
    if isinstance(loss, tuple) and len(loss) == 2 and isinstance(loss[1], numbers.Real):
        return [(one, weight * float(loss[1])) for one, weight in loss_terms(loss[0])]
    if isinstance(loss, list | tuple) and loss:
        return [term for one in loss for term in loss_terms(one)]
    if callable(loss):
        return [(loss, 1.0)]
    terms = []
    for text in str(loss).replace(" ", "").split("+"):
        found = _TERM.fullmatch(text)
        name = found[2] if found else ""
        name = name if name.endswith("Loss") else name.lower().replace("-", "").replace("_", "")
        if not found or not (name in LOSSES or name.endswith("Loss")):
            raise UsageError(
                f"there is no loss {text[:80]!r}. They are {', '.join(LOSSES)}, the classes of "
                f"pytorch-metric-learning such as ArcFaceLoss, and sums such as triplet+0.5*proxynca."
                f"{suggestion(text[:80], LOSSES)}"
            )
        terms.append((name, float(found[1] or 1)))
    return terms
