"""Nothing stored changes until every source has been read and checked."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from samples import clustered, picture

import lookalike

VECTORS = clustered(4, width=24)
GOOD = {"ids": ["a", "b", "c", "d"], "vectors": VECTORS}
REPEATED_ID = {"ids": ["a", "b", "a", "d"], "vectors": VECTORS}
EMPTY_ID = {"ids": ["a", "", "c", "d"], "vectors": VECTORS}


def stored(collection):
    """Every row in the store, and the pictures and models beside it."""
    with closing(sqlite3.connect(collection.folder / "collection.sqlite")) as database:
        rows = list(database.iterdump())
    return rows, sorted([*collection.folder.glob(".pictures/*"), *collection.folder.glob("models/*")])


def assert_fails_and_changes_nothing(collection, *sources, match, **options):
    before = stored(collection)
    with pytest.raises(lookalike.LookalikeError, match=match):
        collection.index(*sources, **options)
    assert stored(collection) == before


@pytest.fixture
def broken_table(tmp_path):
    (tmp_path / "broken.csv").write_text("id,price\na,1\n")
    return tmp_path / "broken.csv"


@pytest.fixture
def nameless(tmp_path):
    """A collection of ready vectors of no known model."""
    with lookalike.Collection(tmp_path / "nameless") as collection:
        collection.index(GOOD)
        yield collection


@pytest.mark.parametrize(("source", "message"), [(REPEATED_ID, "repeats"), (EMPTY_ID, "neither an id nor a path")])
def test_an_import_that_fails_leaves_the_model(collection, nameless, other_tiny, source, message):
    assert_fails_and_changes_nothing(collection, source, match=message)
    assert_fails_and_changes_nothing(collection, source, model=other_tiny, match=message)
    assert_fails_and_changes_nothing(nameless, source, model=other_tiny, match=message)


def test_a_table_that_fails_undoes_the_import_before_it(collection, nameless, other_tiny, broken_table):
    for target in (collection, nameless):
        assert_fails_and_changes_nothing(target, GOOD, broken_table, model=other_tiny, match="broken.csv")


def test_sources_of_two_spaces_leave_the_model(collection, photos, tmp_path):
    np.savez(tmp_path / "narrow.npz", vectors=VECTORS[:, :9])
    assert_fails_and_changes_nothing(collection, GOOD, tmp_path / "narrow.npz", match="not known to be of one model")
    assert_fails_and_changes_nothing(collection, GOOD, photos, match="not known to be of one model")


def test_vectors_are_not_given_a_model_of_another_width(tmp_path, tiny):
    with lookalike.Collection(tmp_path / "narrow") as narrow:
        narrow.index(VECTORS[:, :9], name="v")
        assert_fails_and_changes_nothing(narrow, VECTORS[:, :9], name="v", model=tiny, match="has 9 numbers")


def test_a_first_import_that_fails_makes_no_collection(tmp_path, tiny):
    with lookalike.Collection(tmp_path / "new") as collection:
        with pytest.raises(lookalike.LookalikeError, match="repeats"):
            collection.index(REPEATED_ID, model=tiny)
        assert not collection.exists()


def test_a_run_that_fails_keeps_none_of_its_pictures(collection, photos, other_tiny, broken_table, tmp_path):
    (tmp_path / "no model").mkdir()
    assert_fails_and_changes_nothing(collection, [picture(7)], model=tmp_path / "no model", match="no model")
    collection.index(photos, picture(8))
    assert_fails_and_changes_nothing(collection, [picture(7)], model=other_tiny, match="reindex --model")
    assert_fails_and_changes_nothing(collection, [picture(7)], broken_table, speed="exact", match="broken.csv")


def test_a_refresh_whose_source_fails_leaves_the_model(tmp_path, tiny):
    np.savez(tmp_path / "v.npz", **GOOD)
    with lookalike.Collection(tmp_path / "c") as collection:
        collection.index(tmp_path / "v.npz")
        np.savez(tmp_path / "v.npz", **REPEATED_ID)
        (failure,) = collection.index(model=tiny).failed
        assert "repeats" in failure
        assert (collection.info().model, collection.info().items) == ("", 4)
