"""Pairs and triplets become classes."""

from collections import defaultdict

from lookalike.datasets.dataset import dataset_from_comparisons, read_dataset
from lookalike.datasets.pairs import NEGATIVES_COLUMN, Comparison
from lookalike.sources.entries import Entry
from lookalike.sources.tables.options import TableOptions


def classes(data):
    """Return each class's pictures, with the pictures of the classes that they are known not to match."""
    members = defaultdict(str)
    for location, label in zip(data.locations, data.require_column("label"), strict=True):
        members[label] += location[-1]
    negatives = defaultdict(set)
    for label, labels in zip(data.require_column("label"), data.require_column(NEGATIVES_COLUMN), strict=True):
        negatives[label].update(members[other] for other in labels.split())
    return {members[label]: negatives[label] for label in members}


def read_pairs(*rows):
    return read_dataset([dict(zip(["left", "right", "match"], row, strict=True)) for row in rows], TableOptions(), str)


def test_a_chain_of_matches_is_one_class():
    assert classes(read_pairs("ab1", "bc1", "cd0", "de1")) == {"abc": {"de"}, "de": set()}


def test_a_chain_that_contradicts_itself_gives_each_picture_its_own_matches():
    assert classes(read_pairs("ab1", "bc1", "ac0")) == {"ab": {"c"}, "bc": set(), "c": set()}


def test_two_boxes_of_one_photo_are_two_products():
    left, right = (Entry("photo", "/photo", {}, box) for box in ("0,0,5,5", "5,0,9,5"))
    data = dataset_from_comparisons("marks", [Comparison(left, right, match=False)])
    assert data.boxes.tolist() == ["0,0,5,5", "5,0,9,5"]
    assert len(set(data.ids)) == len(set(data.require_column("label"))) == 2
