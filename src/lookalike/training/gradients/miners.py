"""Triplet miners: which anchors, positives and negatives of a batch a triplet loss is taken over."""

from typing import Any, NamedTuple

import torch
from pytorch_metric_learning import miners
from torch import Tensor

Triplets = tuple[Tensor, Tensor, Tensor]  # the indices of anchors, positives and negatives


class PairMasks(NamedTuple):
    """Which pairs of a batch are positive and which negative, each as (anchors, candidates)."""

    positive: Tensor
    negative: Tensor

    @classmethod
    def of(cls, labels: Tensor, *, is_cross_modal: bool) -> "PairMasks":
        """Compare all labels. Across towers the diagonal is positive; within one, nothing is its own positive."""
        same_label = labels[:, None] == labels
        if is_cross_modal:
            return cls(same_label, ~same_label)
        diagonal = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        return cls(same_label & ~diagonal, ~same_label)

    @property
    def is_anchor(self) -> Tensor:
        """Which rows have both a positive and a negative."""
        return self.positive.any(dim=1) & self.negative.any(dim=1)


def reference_arguments(references: Tensor | None, labels: Tensor) -> dict[str, Tensor]:
    """Return the keywords by which pytorch-metric-learning takes positives and negatives from the other tower."""
    if references is None:
        return {}
    # Given the very same tensor of labels, the library would take a picture's own text for the picture itself.
    return {"ref_emb": references, "ref_labels": labels.clone()}


@torch.no_grad()
def mine_triplets(miner: str, distance: Any, anchors: Tensor, labels: Tensor, texts: Tensor | None) -> Triplets | None:
    """Return the triplets that the named miner picks, or None for all of them."""
    if miner == "semihard":
        masks = PairMasks.of(labels, is_cross_modal=texts is not None)
        return semihard_triplets(distance(anchors, texts), masks)
    if miner == "hard":
        batch_hard = miners.BatchHardMiner(distance=distance)
        triplets: Triplets = batch_hard(anchors, labels, **reference_arguments(texts, labels))
        return triplets
    return None


def semihard_triplets(distances: Tensor, masks: PairMasks) -> Triplets:
    """Return each anchor with its hardest positive and the nearest negative beyond that, else the nearest of all.

    After FaceNet (Schroff, 2015). An anchor that lacks a positive or a negative is left out.
    """
    positive_distances, positives = distances.masked_fill(~masks.positive, -torch.inf).max(dim=1)
    is_semihard = masks.negative & (distances > positive_distances[:, None])
    is_eligible = torch.where(is_semihard.any(dim=1, keepdim=True), is_semihard, masks.negative)
    negatives = distances.masked_fill(~is_eligible, torch.inf).argmin(dim=1)
    (anchors,) = masks.is_anchor.nonzero(as_tuple=True)
    return anchors, positives[anchors], negatives[anchors]
