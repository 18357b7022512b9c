"""Splits, the picker and the contest, on ready vectors."""

import numpy as np
import pytest
import torch
from torch import nn

import lookalike
from lookalike.datasets.dataset import read_dataset
from lookalike.errors import SourceError, UsageError
from lookalike.evaluation.tasks import codes
from lookalike.sources.tables.options import TableOptions
from lookalike.training.gradients.networks import OwnHead
from lookalike.training.splits import make_split


def noisy(classes=40, each=8, seed=0, **columns):
    """Classes differ in 24 dimensions, and 8 others hold much larger noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(classes), each)
    signal = rng.standard_normal((classes, 24))[labels] + 0.4 * rng.standard_normal((len(labels), 24))
    return {"vectors": np.hstack([signal, 3 * rng.standard_normal((len(labels), 8))]), "labels": labels, **columns}


def split_of(arrays):
    data = read_dataset(arrays, TableOptions(), str)
    classes = codes(data.required("label"))
    return classes, make_split(data, classes, True, 0, [])


def test_a_linear_head_removes_the_noise_for_unseen_classes():
    tuned = lookalike.tune(noisy(), depth="linear", dimensions=20)
    assert (tuned.improved, tuned.dimensions, tuned.plan.validation) == (True, 20, "held-out classes")
    assert tuned.before["map@r"] < 0.6 < 0.9 < tuned.after["map@r"]


@pytest.mark.parametrize("seed", range(4))
def test_random_labels_keep_the_frozen_model(seed):
    data = noisy(seed=seed)
    data["labels"] = np.random.default_rng(seed).permutation(data["labels"])
    tuned = lookalike.tune(data, depth="linear")
    assert (tuned.improved, tuned.before, bool(tuned.head)) == (False, tuned.after, False)
    kept = lookalike.tune(data, depth="linear", keep_trained=True)
    assert (kept.improved, bool(kept.head)) == (False, True)


def test_the_test_split_has_no_say():
    data = noisy(split=np.repeat(["train", "test"], 160))
    other = data | {"vectors": np.vstack([data["vectors"][:160], noisy(seed=1)["vectors"][160:]])}
    first, second = (lookalike.tune(one, steps=20, keep_trained=True) for one in (data, other))
    assert first.head.digest == second.head.digest
    assert first.after != second.after


def test_validation_follows_the_test_split():
    classes, split = split_of(noisy(split=np.repeat(["train", "test"], 160)))
    assert not set(classes[split.val]) & set(classes[split.train])
    classes, split = split_of(noisy(each=12, split=np.tile(["train", "train", "test"], 160)))
    assert set(classes[split.val]) == set(classes[split.train])
    assert not (split.val & (split.train | split.test)).any()


def test_with_roles_validation_asks_the_catalogue():
    tuned = lookalike.tune(noisy(role=np.tile(["gallery", *["query"] * 7], 40)), depth="linear")
    assert "56 query vectors against a gallery of 40" in tuned.tests[0].description


@pytest.mark.parametrize(
    ("classes", "each", "expected"), [(60, 10, "proxynca"), (200, 2, "infonce on batches of 64 × 2")]
)
def test_the_picker_goes_by_the_pictures_of_a_class(classes, each, expected):
    plan = lookalike.tune(noisy(classes, each), plan=True)
    assert expected in plan.recipes[-1]
    assert f"about {each} pictures each" in plan.reason


@pytest.mark.parametrize("loss", ["triplet", "contrastive", "infonce", "proxynca", "MultiSimilarityLoss"])
def test_each_loss_trains_a_head_from_random_weights(loss):
    torch.manual_seed(0)
    tuned = lookalike.tune(noisy(), loss=loss, head=nn.Sequential(nn.Linear(32, 24)), steps=60, learning_rate=0.02)
    assert tuned.trials[-1].validation["map@r"] > tuned.trials[0].validation["map@r"] + 0.2


def test_faults_are_reported():
    def notes(**settings):
        return " ".join(lookalike.tune(noisy(), steps=5, **settings).notes)

    assert "5 batches of 5 had no anchor" in notes(loss="triplet", pictures_per_class=1)
    assert "NaN at step 1" in notes(loss=lambda vectors, labels: vectors.sum() * torch.nan)
    flat = nn.Linear(32, 4)
    nn.init.zeros_(flat.weight)
    assert "collapsed" in notes(head=nn.Sequential(flat))


def test_an_own_head_runs_without_torch():
    torch.manual_seed(0)
    layers = nn.Sequential(
        *(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(), nn.LayerNorm(8)),
        *(nn.Sequential(nn.ReLU(), nn.Linear(8, 5, bias=False)), nn.Tanh()),
    )
    layers(torch.randn(9, 6))  # moves the running statistics
    vectors = torch.randn(4, 6)
    expected = nn.functional.normalize(layers.eval()(vectors)).detach().numpy()
    np.testing.assert_allclose(OwnHead(layers, 6).export()(vectors.numpy()), expected, atol=1e-5)
    with pytest.raises(UsageError, match="must run without torch"):
        OwnHead(nn.Sequential(nn.Softplus()), 6)
    with pytest.raises(UsageError, match="7 dimensions"):
        OwnHead(layers, 7)


def test_too_little_is_refused_with_the_need():
    with pytest.raises(SourceError, match="too little to tune on"):
        lookalike.tune(noisy(3, 2))
    with pytest.raises(SourceError, match="two classes with two pictures"):
        lookalike.tune(noisy(30, 1))


def test_any_small_dataset_tunes_or_says_why():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        size = int(rng.integers(4, 50))
        data = {"vectors": rng.standard_normal((size, 5)), "labels": rng.integers(rng.integers(2, 15), size=size)}
        data |= {"split": rng.choice(["train", "train", "val", "test", ""], size)} if rng.random() < 0.4 else {}
        data |= {"role": rng.choice(["query", "gallery", "both"], size)} if rng.random() < 0.4 else {}
        try:
            outcomes.add(bool(lookalike.tune(data, steps=2).html()))
        except SourceError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_a_run_that_blows_up_never_wins():
    tuned = lookalike.tune(noisy(), head=nn.Sequential(nn.Linear(32, 8)), steps=1, learning_rate=1e38)
    assert tuned.trials[-1].validation["map@r"] < tuned.trials[0].validation["map@r"]
    assert np.isfinite(tuned.head(np.ones((1, 32), np.float32))).all()
