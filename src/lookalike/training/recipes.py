"""The picker: loss, miner, batch and schedule from the data, with the reason and the expected time."""

import importlib.util
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.errors import LookalikeError, UsageError
from lookalike.metrics import Integers
from lookalike.models.backbone import Backbone
from lookalike.parallel import cores
from lookalike.training.samplers import Sampler
from lookalike.training.settings import DEEP, Settings, flag, loss_terms

TORCH_ADVICE = "pip install torch pytorch-metric-learning (the extra `torch`)"
FLOPS_A_CORE = 45e9  # what training reaches with AVX2; only the expected time depends on it
MAX_PROXIES = 2000
_DEEP_PICTURES = 25_000  # that a default deep run sees at most, counting repeats


@dataclass(frozen=True)
class Recipe:
    depth: str
    loss: Any
    reason: str
    miner: str
    margin: float | None  # None for the loss's own
    squared: bool
    temperature: float
    classes_per_batch: int
    pictures_per_class: int
    learning_rate: float
    head_rate: float  # for heads and proxies
    epochs: float | None
    steps: int | None
    validations: int
    patience: int | None  # validations without a gain after which it stops
    blocks: int
    rank: int  # 0 trains every weight
    token_share: float
    augmentation: str
    seed: int

    @property
    def is_deep(self) -> bool:
        return self.depth in DEEP

    def steps_for(self, sampler: Sampler) -> int:
        return self.steps or math.ceil((self.epochs or 1) * sampler.size / sampler.batch_size)

    def __str__(self) -> str:
        what = {
            "head": "a trained head",
            "blocks": f"the last {self.blocks} blocks",
            "lora": f"LoRA of rank {self.rank} on the last {self.blocks} blocks",
            "full": f"all {self.blocks} blocks",
            "towers": "a GRU over the captions' own words, and a head for the pictures",
        }[self.depth]
        terms = loss_terms(self.loss)
        names = [
            ("" if weight == 1 else f"{weight:g}*") + (loss if isinstance(loss, str) else type(loss).__name__)
            for loss, weight in terms
        ]
        mining = f" ({self.miner} mining)" if any(loss == "triplet" for loss, _ in terms) else ""
        return (
            f"{what}, by {'+'.join(names)}{mining} on batches of {self.classes_per_batch} × {self.pictures_per_class}"
        )


def has_torch() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "pytorch_metric_learning")))


def pick(settings: Settings, depth: str, classes: Integers | None, size: int, backbone: Backbone | None) -> Recipe:
    """`classes` are those of the `size` training pictures, or None for captions."""
    if not has_torch():
        wanted = f"--depth {depth}" if settings.depth != "auto" else flag(settings.for_gradients[0])
        raise LookalikeError(f"{wanted} trains by gradients, which needs: {TORCH_ADVICE}")
    is_deep = depth in DEEP
    if is_deep and (backbone is None or not backbone.is_transformer):
        raise UsageError(f"--depth {depth} needs pictures, and a model of the kind SigLIP, CLIP or DINOv2")
    layers = backbone.architecture.vision["num_hidden_layers"] if backbone and is_deep else 0
    loss, k, reason = _loss(classes, depth)
    k = settings.pictures_per_class or k
    batch = {"head": 256 if classes is None else 128, "towers": 128}.get(depth, 32)
    p = settings.classes_per_batch or max(2, batch // k)
    if classes is not None:
        p = min(p, max(2, int(np.count_nonzero(np.unique(classes, return_counts=True)[1] > 1))))
    rate = {"head": 1e-3, "towers": 2e-3, "blocks": 1.5e-2, "lora": 4e-2, "full": 5e-3}[depth]
    rate = settings.learning_rate or rate
    fewest = 100 if classes is None else 300  # a batch of captions is larger, and each is learnt by heart sooner
    steps = {
        "head": min(3000, max(fewest, 10 * size // batch)),
        "towers": min(10_000, max(300, 40 * size // batch)),
    }.get(depth)
    return Recipe(
        depth=depth,
        loss=loss if settings.loss == "auto" else settings.loss,
        reason=reason if settings.loss == "auto" else "you chose the loss",
        miner=settings.miner or "semihard",
        margin=settings.margin or (0.4 if depth == "towers" else None),
        squared=settings.squared,
        temperature=settings.temperature or 0.1,
        classes_per_batch=p,
        pictures_per_class=k,
        learning_rate=rate,
        head_rate=2e-4 if is_deep and settings.head is None else 1e-3 if is_deep else rate,
        epochs=settings.epochs or min(4, _DEEP_PICTURES / size),
        steps=settings.steps or (None if settings.epochs else steps),
        validations=4 if is_deep else 20,
        patience=6 if depth == "head" and not (settings.steps or settings.epochs) else None,
        blocks=min(layers, settings.blocks or (4 if depth == "blocks" else layers)),
        rank=(settings.rank or 8) if depth == "lora" else 0,
        token_share=0.25 if depth == "blocks" else 1,
        augmentation=settings.augmentation or ("light" if depth in ("lora", "full") else "none"),
        seed=settings.seed,
    )


def _loss(classes: Integers | None, depth: str) -> tuple[str, int, str]:
    """The loss, the pictures of a class in a batch, and why."""
    if depth == "towers":
        return "triplet", 1, "each picture is an anchor, its own text the positive and another's the negative"
    if classes is None:
        return "infonce", 1, "each picture has its own caption, so all the others in a batch are its negatives"
    sizes = np.unique(classes, return_counts=True)[1]
    usual = int(np.median(sizes[sizes > 1])) if (sizes > 1).any() else 1
    described = f"{len(sizes):,} classes have about {usual:,} pictures each"
    if usual >= 6 and len(sizes) <= MAX_PROXIES:
        k = 4 if len(sizes) >= 32 else 8
        return "proxynca", k, f"{described}: enough to place a proxy, which sets a picture against every class at once"
    why = "too many classes for a proxy each" if usual >= 6 else "too few to place a proxy"
    return "infonce", min(4, max(2, usual)), f"{described}: {why}, so pictures are set against each other"


def expected_seconds(recipe: Recipe, steps: int, batch: int, validated: int, backbone: Backbone | None) -> float:
    """On this machine's CPU, from the arithmetic that it takes. Embedding is not included."""
    if not recipe.is_deep or backbone is None:
        return 5 + steps * (0.06 if recipe.depth == "towers" else 0.02)
    trained = recipe.blocks * block_flops(backbone)
    below = backbone.architecture.vision["num_hidden_layers"] * block_flops(backbone) - trained
    a_picture = (2 if recipe.rank else 3) * recipe.token_share * trained + (recipe.augmentation != "none") * below / 2
    return float((steps * batch * a_picture + recipe.validations * validated * trained) / (FLOPS_A_CORE * cores()))


def block_flops(backbone: Backbone) -> float:
    settings, preprocessor = backbone.architecture.vision, backbone.preprocessor
    tokens, width = preprocessor.height * preprocessor.width / settings["patch_size"] ** 2, settings["hidden_size"]
    return float(24 * tokens * width**2 + 4 * tokens**2 * width)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"
