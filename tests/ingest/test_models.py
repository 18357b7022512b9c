import shutil
import sqlite3
from contextlib import closing

import pytest
from samples import draw, everything, picture

import lookalike
from lookalike.errors import CollectionError
from lookalike.store import schema


@pytest.mark.parametrize("other", [{"model": "dinov2"}, {"speed": "fast"}, {"resize": "pad"}])
def test_another_space_is_refused_naming_reindex(collection, photos, other):
    collection.index(photos)
    with pytest.raises(CollectionError, match="reindex --model"):
        collection.index(photos, **other)


def test_exact_and_balanced_share_their_vectors(collection, photos):
    collection.index(photos)
    assert collection.index(photos, speed="exact").embedded == 0
    assert collection.info().speed == "exact"


def test_reindex_keeps_the_old_vectors_until_the_new_are_complete(collection, photos, other_tiny, tmp_path):
    collection.index(photos)
    before = everything(collection)
    (photos / "trip").rename(tmp_path / "away")
    draw(photos / "0.png", 77)
    with pytest.raises(CollectionError, match="2 pictures could not be read"):
        collection.reindex(other_tiny)
    assert everything(collection) == before
    assert collection.info().unfinished_reindex == str(other_tiny)

    (tmp_path / "away").rename(photos / "trip")
    assert collection.reindex(other_tiny).embedded == 2
    best = collection.search(lookalike.load_model(other_tiny).embed_images(picture(77))[0])[0]
    assert (best.key, best.score) == (before[str(photos / "0.png")].key, pytest.approx(1, abs=1e-3))
    assert (collection.info().model, collection.info().unfinished_reindex) == (str(other_tiny), None)


def test_reindex_drops_lost_pictures_only_when_allowed(collection, photos, other_tiny):
    collection.index(photos)
    (photos / "0.png").unlink()
    assert collection.reindex(other_tiny, allow_removals=True).removed == 1
    assert len(everything(collection)) == 5


def test_a_model_whose_weights_changed_is_not_mixed_in(photos, tiny, other_tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    lookalike.Collection(tmp_path / "c").index(photos, model=folder)
    shutil.copy(other_tiny / "model.safetensors", folder)
    with lookalike.Collection(tmp_path / "c") as collection:
        with pytest.raises(CollectionError, match="has changed"):
            collection.search("red")
        assert collection.reindex().embedded == 6
        assert len(collection.search("red")) == 6


def test_a_collection_of_the_first_format_opens_whole(collection, photos, tmp_path):
    collection.index(photos)
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "collection.sqlite")) as old:
        old.executescript(f"{schema.STEPS[0]} PRAGMA user_version = 1; PRAGMA journal_mode = WAL;")
        old.execute("ATTACH ? AS new", [str(collection.folder / "collection.sqlite")])
        old.execute("UPDATE state SET (space, sequence, next_key) = (SELECT space, sequence, next_key FROM new.state)")
        for table in ("spaces", "sources", "items", "pictures", "vectors"):
            old.execute(f"INSERT INTO {table} SELECT * FROM new.{table}")
        old.commit()
    with lookalike.Collection(tmp_path / "old") as upgraded:
        assert (everything(upgraded), len(upgraded.duplicates())) == (everything(collection), 0)


def test_a_newer_format_is_refused_and_left_alone(collection):
    collection.close()
    file = collection.folder / "collection.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    for call in (collection.info, lambda: collection.index([picture(0)])):
        with pytest.raises(CollectionError, match="format version 99, from a newer Lookalike"):
            call()
    assert file.read_bytes() == before


def test_a_damaged_or_absent_collection_is_explained(tmp_path):
    with pytest.raises(CollectionError, match="no collection"):
        lookalike.Collection(tmp_path / "typo").search("red")
    with pytest.raises(lookalike.LookalikeError, match="does not exist"):
        lookalike.Collection(tmp_path / "typo").index(tmp_path / "absent")
    assert not (tmp_path / "typo").exists()
    (tmp_path / "collection.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(CollectionError, match="damaged"):
        lookalike.Collection(tmp_path).info()
