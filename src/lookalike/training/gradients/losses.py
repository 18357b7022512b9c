"""Builds a recipe's loss from pytorch-metric-learning's classes. `training/losses.py` has the table of names.

Every loss here is called with the pictures' embeddings, their labels, and their captions' embeddings or None.
"""

import copy
import inspect
import pkgutil
from typing import Any

import torch
from pytorch_metric_learning import distances, losses, reducers
from torch import Tensor, nn

from lookalike.errors import UsageError, cause, suggestion
from lookalike.training.gradients.miners import PairMasks, mine_triplets, reference_arguments
from lookalike.training.losses import LossSpec, LossTerm, parse_loss
from lookalike.training.recipes import Recipe


class WeightedLoss(nn.Module):
    """The weighted sum of a recipe's losses."""

    def __init__(self, recipe: Recipe, class_means: Tensor | None) -> None:
        """`class_means`, (classes, dimensions), is where proxies start. Captions have no lasting classes."""
        super().__init__()
        terms = parse_loss(recipe.loss)
        self.terms = nn.ModuleList(_build_term(term, recipe, class_means) for term in terms)
        self.weights = [term.weight for term in terms]
        has_proxies = bool(list(self.parameters()))
        self._needs_anchors = not has_proxies or any(term.needs_positive_pairs for term in terms)

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None = None) -> Any:
        """Return the batch's loss."""
        values = [term(pictures, labels, texts) for term in self.terms]
        return sum(weight * value for weight, value in zip(self.weights, values, strict=True))

    def can_learn_from(self, labels: Tensor, *, is_cross_modal: bool) -> bool:
        """Return whether a batch with these labels gives a gradient."""
        if not self._needs_anchors:
            return True
        return bool(PairMasks.of(labels, is_cross_modal=is_cross_modal).is_anchor.any())


class _TripletLoss(nn.Module):
    """A loss on mined triplets. With captions, pictures are the anchors and texts the rest."""

    def __init__(self, loss: Any, miner: str) -> None:
        super().__init__()
        self.loss = loss
        self.miner = miner

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        triplets = mine_triplets(self.miner, self.loss.distance, pictures, labels, texts)
        return self.loss(pictures, labels, triplets, **reference_arguments(texts, labels))


class _PairLoss(nn.Module):
    """A loss on pairs. With captions it is symmetric: the mean of both directions."""

    def __init__(self, loss: nn.Module) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        if texts is None:
            return self.loss(pictures, labels)
        picture_to_text = self.loss(pictures, labels, **reference_arguments(texts, labels))
        text_to_picture = self.loss(texts, labels, **reference_arguments(pictures, labels))
        return (picture_to_text + text_to_picture) / 2


class _LabelLoss(nn.Module):
    """Any `loss(embeddings, labels)`. Texts join the batch as members of their pictures' classes."""

    def __init__(self, loss: Any) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, pictures: Tensor, labels: Tensor, texts: Tensor | None) -> Any:
        if texts is None:
            return self.loss(pictures, labels)
        return self.loss(torch.cat([pictures, texts]), labels.repeat(2))


def _build_term(term: LossTerm, recipe: Recipe, class_means: Tensor | None) -> nn.Module:
    if term.spec:
        return _build_from_spec(term.loss, term.spec, recipe, class_means)
    if isinstance(term.loss, str):
        return _LabelLoss(_build_library_loss(term.loss, class_means))
    return _LabelLoss(copy.deepcopy(term.loss))  # each run starts from the user's own proxies


def _build_from_spec(name: str, spec: LossSpec, recipe: Recipe, class_means: Tensor | None) -> nn.Module:
    loss_class = pkgutil.resolve_name(spec.class_path)
    hyperparameters = vars(recipe) | {"margin": recipe.margin or spec.default_margin}
    keywords = {keyword: hyperparameters[source] for keyword, source in spec.keywords.items()}
    if spec.learns_from == "triplets":
        distance = distances.LpDistance(power=2 if recipe.squared else 1)
        return _TripletLoss(loss_class(**keywords, distance=distance, reducer=reducers.MeanReducer()), recipe.miner)
    if spec.learns_from == "pairs":
        return _PairLoss(loss_class(**keywords))
    class_means = _require_classes(name, class_means)
    loss = loss_class(**keywords, **_proxy_shape(class_means))
    _start_proxies_at(loss, nn.functional.normalize(class_means))
    return _LabelLoss(loss)


def _build_library_loss(name: str, class_means: Tensor | None) -> Any:
    """Build a class of pytorch-metric-learning with its own defaults."""
    loss_class = getattr(losses, name, None)
    if loss_class is None:
        raise UsageError(f"pytorch-metric-learning has no loss {name}.{suggestion(name, dir(losses))}")
    has_proxies = any("num_classes" in inspect.signature(base.__init__).parameters for base in loss_class.__mro__)
    if has_proxies:
        return loss_class(**_proxy_shape(_require_classes(name, class_means)))
    try:
        return loss_class()
    except TypeError as error:
        raise UsageError(f"{name} needs arguments, so pass it as an object from Python: {cause(error)}") from None


def _require_classes(name: str, class_means: Tensor | None) -> Tensor:
    if class_means is None:
        raise UsageError(f"the loss {name} learns a proxy for each class, and captions have no classes. Try infonce")
    return class_means


def _proxy_shape(class_means: Tensor) -> dict[str, int]:
    classes, dimensions = class_means.shape
    return {"num_classes": classes, "embedding_size": dimensions}


def _start_proxies_at(loss: Any, proxies: Tensor) -> None:
    """The library keeps them as the rows of `proxies` in its proxy losses, and the columns of `W` in its softmaxes."""
    if hasattr(loss, "proxies"):
        loss.proxies.data = proxies
    else:
        loss.W.data = proxies.T.contiguous()
