"""Each loss against values worked by hand. Points lie on the unit circle, where an angle a apart is 2 sin(a/2)."""

import math

import numpy as np
import pytest
import torch
from pytorch_metric_learning import losses

from lookalike.errors import UsageError
from lookalike.training.gradients.losses import WeightedLoss
from lookalike.training.gradients.miners import PairMasks, semihard_triplets
from lookalike.training.hyperparameters import Hyperparameters
from lookalike.training.losses import LOSSES, LossSpec
from lookalike.training.recipes import choose_recipe
from lookalike.training.samplers import CaptionSampler


def circle(*degrees):
    return torch.tensor([[math.cos(math.radians(one)), math.sin(math.radians(one))] for one in degrees])


def chord(degrees):
    return 2 * math.sin(math.radians(degrees) / 2)


def cos(degrees):
    return math.cos(math.radians(degrees))


def loss(name, pictures, labels, texts=None, proxies=None, **hyperparameters):
    recipe = choose_recipe(Hyperparameters(loss=name, **hyperparameters), classes=np.array(labels), train_size=9)
    return WeightedLoss(recipe, proxies)(pictures, torch.tensor(labels), texts).item()


# Anchor 0 has negatives at 30 and 65 degrees, around its positive at 60. Anchor 60 has both nearer than its positive.
# The negatives are alone in their classes, so they are no anchors.
POINTS = circle(0, 60, 30, 65)
LABELS = [0, 0, 1, 2]


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(("miner", "negatives"), [("semihard", [65, 5]), ("hard", [30, 5]), ("all", [30, 65, 30, 5])])
def test_triplet(miner, negatives, power):
    expected = np.mean([max(0, chord(60) ** power - chord(angle) ** power + 0.2) for angle in negatives])
    assert loss("triplet", POINTS, LABELS, miner=miner, squared=power == 2) == pytest.approx(expected, abs=1e-4)


def test_semihard_mining_equals_the_plain_loop():
    rng = np.random.default_rng(0)
    for _ in range(50):
        labels = rng.integers(4, size=9)
        distance = rng.random((9, 9))
        expected = []
        for anchor in range(9):
            positives = [n for n in range(9) if labels[n] == labels[anchor] and n != anchor]
            negatives = [n for n in range(9) if labels[n] != labels[anchor]]
            if positives and negatives:
                hardest = max(positives, key=distance[anchor].__getitem__)
                beyond = [n for n in negatives if distance[anchor, n] > distance[anchor, hardest]]
                expected.append([anchor, hardest, min(beyond or negatives, key=distance[anchor].__getitem__)])
        mined = semihard_triplets(torch.tensor(distance), PairMasks.of(torch.tensor(labels), is_cross_modal=False))
        assert torch.stack(mined, dim=1).tolist() == expected


def test_contrastive():
    pushed = np.mean([0.6 - chord(angle) for angle in (30, 30, 5)])  # 35 and 65 degrees are past the margin
    assert loss("contrastive", POINTS, LABELS, margin=0.6) == pytest.approx(chord(60) + pushed, abs=1e-4)


def softmax_loss(right, *wrong):
    return -math.log(math.exp(cos(right) / 0.5) / sum(math.exp(cos(angle) / 0.5) for angle in (right, *wrong)))


def test_infonce_leaves_out_anchors_without_a_positive():
    expected = (softmax_loss(60, 30, 65) + softmax_loss(60, 30, 5)) / 2
    assert loss("infonce", POINTS, LABELS, temperature=0.5) == pytest.approx(expected, abs=1e-4)


def test_infonce_between_pictures_and_texts_is_symmetric():
    both = softmax_loss(10, 50) + softmax_loss(40, 80) + softmax_loss(10, 80) + softmax_loss(40, 50)
    assert loss("infonce", circle(0, 90), [0, 1], circle(10, 50), temperature=0.5) == pytest.approx(both / 4, abs=1e-4)


def test_the_towers_triplet_has_the_picture_as_anchor():
    expected = (max(0, chord(10) - chord(20) + 0.4) + max(0, chord(70) - chord(80) + 0.4)) / 2
    assert loss("triplet", circle(0, 90), [0, 1], circle(10, 20), margin=0.4) == pytest.approx(expected, abs=1e-4)


def test_proxynca_is_cross_entropy_on_scaled_cosines():
    expected = (softmax_loss(20, 70, 160) + softmax_loss(30, 120, 60)) / 2
    found = loss("proxynca", circle(20, 120), [0, 1], proxies=3 * circle(0, 90, 180), temperature=0.5)
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_new_proxy_loss_gets_its_margin_and_starts_at_the_class_means(monkeypatch):
    spec = LossSpec("pytorch_metric_learning.losses:ProxyAnchorLoss", "proxies", {"margin": "margin"}, 0.3)
    monkeypatch.setitem(LOSSES, "proxyanchor", spec)
    reference = losses.ProxyAnchorLoss(num_classes=3, embedding_size=2, margin=0.3)
    reference.proxies.data = circle(0, 90, 180)
    expected = reference(POINTS, torch.tensor(LABELS)).item()
    assert loss("proxyanchor", POINTS, LABELS, proxies=circle(0, 90, 180)) == pytest.approx(expected)


def test_sums_names_and_objects():
    circle_loss = losses.CircleLoss()(POINTS, torch.tensor(LABELS)).item()
    expected = loss("triplet", POINTS, LABELS) + 0.5 * circle_loss
    assert loss("triplet + 0.5*CircleLoss", POINTS, LABELS) == pytest.approx(expected)
    assert loss(["triplet", (losses.CircleLoss(), 0.5)], POINTS, LABELS) == pytest.approx(expected)
    assert loss("ArcFaceLoss", POINTS, LABELS, proxies=circle(0, 1, 2)) > 0
    with pytest.raises(UsageError, match="Did you mean 'triplet'"):
        Hyperparameters(loss="tripplet")
    with pytest.raises(UsageError, match="captions have no classes"):
        loss("proxynca", POINTS, LABELS)


def test_equal_captions_are_never_negatives():
    pictures = np.array([0, 1, 1, 2, 3, 3])
    captions = np.array([7, 7, 8, 9, 8, 5])
    described = set(zip(pictures, captions, strict=True))
    for seed in range(30):
        batch = CaptionSampler(pictures, captions, 4)(np.random.default_rng(seed))
        for picture, label in zip(batch.pictures, batch.labels, strict=True):
            assert not any((picture, text) in described for text in batch.texts[batch.labels != label])
        assert len(set(batch.labels)) > 1
