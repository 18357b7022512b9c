"""The table of named losses, and the parser of `--loss`. A new loss is a new row of `LOSSES`.

It imports no torch, since `--help` lists the names. `gradients/losses.py` builds what a row describes.
"""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lookalike.errors import UsageError, suggestion


@dataclass(frozen=True)
class LossSpec:
    """How to build a loss that has pytorch-metric-learning's interface, and what it is to be fed."""

    class_path: str  # module:class
    learns_from: Literal["triplets", "pairs", "proxies"]
    keywords: Mapping[str, str]  # the class's keyword: the hyperparameter that it is given
    default_margin: float | None = None


LOSSES = {
    # Schroff, 2015
    "triplet": LossSpec(
        "pytorch_metric_learning.losses:TripletMarginLoss",
        learns_from="triplets",
        keywords={"margin": "margin"},
        default_margin=0.2,
    ),
    # Hadsell, 2006: positives are pulled together, and negatives pushed to the margin
    "contrastive": LossSpec(
        "pytorch_metric_learning.losses:ContrastiveLoss",
        learns_from="pairs",
        keywords={"neg_margin": "margin"},
        default_margin=1.0,
    ),
    # van den Oord, 2018; with several positives, the mean over them (Khosla, 2020)
    "infonce": LossSpec(
        "pytorch_metric_learning.losses:SupConLoss",
        learns_from="pairs",
        keywords={"temperature": "temperature"},
    ),
    # Movshovitz-Attias, 2017, as Teh, 2020 corrects it
    "proxynca": LossSpec(
        "pytorch_metric_learning.losses:NormalizedSoftmaxLoss",
        learns_from="proxies",
        keywords={"temperature": "temperature"},
    ),
}

_TERM = re.compile(r"(?:(?P<weight>\d+\.?\d*|\.\d+)\*)?(?P<name>[A-Za-z][\w-]*)")


class LossTerm(NamedTuple):
    """One term of a weighted sum of losses."""

    loss: Any  # a key of LOSSES, the name of a class of pytorch-metric-learning, or a callable
    weight: float

    @property
    def spec(self) -> LossSpec | None:
        """The loss's row in the table, if it has one."""
        return LOSSES.get(self.loss) if isinstance(self.loss, str) else None

    @property
    def uses_miner(self) -> bool:
        """Whether the loss is taken over mined triplets."""
        return self.spec is not None and self.spec.learns_from == "triplets"

    @property
    def needs_positive_pairs(self) -> bool:
        """Whether it is known to learn nothing from a batch in which no anchor has a positive and a negative."""
        return self.spec is not None and self.spec.learns_from != "proxies"

    def __str__(self) -> str:
        name = self.loss if isinstance(self.loss, str) else type(self.loss).__name__
        return name if self.weight == 1 else f"{self.weight:g}*{name}"


def parse_loss(loss: Any) -> list[LossTerm]:
    """Return the terms of a text such as `triplet+0.5*proxynca`, of an object, or of a list of either.

    A list's entry may be `(loss, weight)`. A name that ends in Loss is a class of pytorch-metric-learning.
    """
    if isinstance(loss, tuple) and len(loss) == 2 and isinstance(loss[1], numbers.Real):
        unweighted, weight = loss
        return [LossTerm(term.loss, term.weight * float(weight)) for term in parse_loss(unweighted)]
    if isinstance(loss, list | tuple) and loss:
        return [term for entry in loss for term in parse_loss(entry)]
    if callable(loss):
        return [LossTerm(loss, 1.0)]
    return [_parse_term(text) for text in str(loss).replace(" ", "").split("+")]


def _parse_term(text: str) -> LossTerm:
    match = _TERM.fullmatch(text)
    if match:
        weight = float(match["weight"] or 1)
        if match["name"].endswith("Loss"):
            return LossTerm(match["name"], weight)
        name = match["name"].lower().replace("-", "").replace("_", "")
        if name in LOSSES:
            return LossTerm(name, weight)
    shown = text[:80]
    raise UsageError(
        f"there is no loss {shown!r}. They are {', '.join(LOSSES)}, the classes of "
        f"pytorch-metric-learning such as ArcFaceLoss, and sums such as triplet+0.5*proxynca."
        f"{suggestion(shown, LOSSES)}"
    )
