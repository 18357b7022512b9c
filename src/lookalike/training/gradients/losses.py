"""Losses and miners, from pytorch-metric-learning wherever it has them."""

import copy
import inspect
from typing import Any

import torch
from pytorch_metric_learning import distances, losses, miners, reducers
from torch import Tensor, nn

from lookalike.errors import UsageError, cause, suggestion
from lookalike.training.recipes import Recipe
from lookalike.training.settings import loss_terms

Triplets = tuple[Tensor, Tensor, Tensor]


def semihard_triplets(distance: Tensor, positive: Tensor, negative: Tensor) -> Triplets:
    """For each anchor: its hardest positive, and the nearest negative beyond that, else the nearest of all.

    After FaceNet (Schroff, 2015). The arguments are (anchors, candidates). An anchor that lacks either is left out.
    """
    reach, positives = distance.masked_fill(~positive, -torch.inf).max(dim=1)
    beyond = negative & (distance > reach[:, None])
    allowed = torch.where(beyond.any(dim=1, keepdim=True), beyond, negative)
    negatives = distance.masked_fill(~allowed, torch.inf).argmin(dim=1)
    anchors = (positive.any(dim=1) & negative.any(dim=1)).nonzero()[:, 0]
    return anchors, positives[anchors], negatives[anchors]


def relations(labels: Tensor, across: bool) -> tuple[Tensor, Tensor]:
    """Which pairs are positive and which negative. Within one tower nothing is its own positive."""
    same = labels[:, None] == labels
    return same if across else same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device), ~same


def _call(piece: Any, pictures: Tensor, labels: Tensor, texts: Tensor | None, *mined: Any) -> Any:
    # Given the very same tensor of labels, the library would take a picture's own text for the picture itself.
    other = {} if texts is None else {"ref_emb": texts, "ref_labels": labels.clone()}
    return piece(pictures, labels, *mined, **other)


class Triplet(nn.Module):
    """The mean over mined triplets of max(0, d(anchor, positive) - d(anchor, negative) + margin).

    With captions, pictures are the anchors and texts the rest.
    """

    def __init__(self, margin: float, miner: str, squared: bool) -> None:
        super().__init__()
        self.miner, self.distance = miner, distances.LpDistance(power=1 + squared)
        self.loss = losses.TripletMarginLoss(margin, distance=self.distance, reducer=reducers.MeanReducer())

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        with torch.no_grad():
            mined = None
            if self.miner == "semihard":
                mined = semihard_triplets(self.distance(pictures, texts), *relations(labels, texts is not None))
            elif self.miner == "hard":
                mined = _call(miners.BatchHardMiner(distance=self.distance), pictures, labels, texts)
        return _call(self.loss, pictures, labels, texts, mined)


class Paired(nn.Module):
    """A loss on pairs. With captions it is taken in both directions."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        forth = _call(self.loss, pictures, labels, texts)
        return forth if texts is None else (forth + _call(self.loss, texts, labels, pictures)) / 2


class Pooled(nn.Module):
    """Any `loss(embeddings, labels)`. Texts join the batch as members of their pictures' classes."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        return (
            self.loss(pictures, labels) if texts is None else self.loss(torch.cat([pictures, texts]), labels.repeat(2))
        )


class Sum(nn.Module):
    def __init__(self, recipe: Recipe, class_means: Tensor | None) -> None:
        """`class_means`, (classes, dimensions), is where proxies start. Captions have no lasting classes."""
        super().__init__()
        terms = loss_terms(recipe.loss)
        self.terms = nn.ModuleList(_term(loss, recipe, class_means) for loss, _ in terms)
        self.weights = [weight for _, weight in terms]
        self.needs_pairs = any(loss in ("triplet", "infonce", "contrastive") for loss, _ in terms)

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None = None) -> Any:
        return sum(
            weight * term(pictures, labels, texts) for term, weight in zip(self.terms, self.weights, strict=True)
        )

    def can_learn_from(self, labels: Tensor, across: bool) -> bool:
        positive, negative = relations(labels, across)
        has_triplet = bool((positive.any(dim=1) & negative.any(dim=1)).any())
        return has_triplet or (not self.needs_pairs and any(True for _ in self.parameters()))


def _term(loss: Any, recipe: Recipe, class_means: Tensor | None) -> nn.Module:
    if not isinstance(loss, str):
        return Pooled(copy.deepcopy(loss))  # each run starts from the user's own proxies
    if loss == "triplet":
        return Triplet(recipe.margin or 0.2, recipe.miner, recipe.squared)
    if loss == "contrastive":  # Hadsell, 2006: matches are pulled together, and the rest pushed to the margin
        return Paired(losses.ContrastiveLoss(neg_margin=recipe.margin or 1.0))
    if loss == "infonce":  # van den Oord, 2018; with several positives, the mean over them (Khosla, 2020)
        return Paired(losses.SupConLoss(recipe.temperature))
    kind = losses.NormalizedSoftmaxLoss if loss == "proxynca" else getattr(losses, loss, None)
    if kind is None:
        raise UsageError(f"pytorch-metric-learning has no loss {loss}.{suggestion(loss, dir(losses))}")
    if not any("num_classes" in inspect.signature(parent.__init__).parameters for parent in kind.__mro__):
        try:
            return Pooled(kind())
        except TypeError as error:
            raise UsageError(f"{loss} needs arguments, so pass it as an object from Python: {cause(error)}") from None
    if class_means is None:
        raise UsageError(f"the loss {loss} learns a proxy for each class, and captions have no classes. Try infonce")
    shape = {"num_classes": len(class_means), "embedding_size": class_means.shape[1]}
    if loss != "proxynca":
        return Pooled(kind(**shape))
    proxies = kind(**shape, temperature=recipe.temperature)  # Movshovitz-Attias, 2017, as Teh, 2020 corrects it
    proxies.W.data = nn.functional.normalize(class_means).T.contiguous()
    return Pooled(proxies)
