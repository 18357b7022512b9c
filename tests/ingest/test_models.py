import shutil

import pytest
from samples import draw, everything, picture

import lookalike
from lookalike.embedding.embedder import Embedder
from lookalike.errors import CollectionError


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


def test_a_damaged_or_absent_collection_is_explained(tmp_path):
    with pytest.raises(CollectionError, match="no collection"):
        lookalike.Collection(tmp_path / "typo").search("red")
    with pytest.raises(lookalike.LookalikeError, match="does not exist"):
        lookalike.Collection(tmp_path / "typo").index(tmp_path / "absent")
    assert not (tmp_path / "typo").exists()
    (tmp_path / "collection.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(CollectionError, match="damaged"):
        lookalike.Collection(tmp_path).info()


def test_a_loaded_model_is_taken_wherever_a_model_is_named(photos, tiny, other_tiny, tmp_path):
    first = lookalike.load_model(tiny, speed="exact", resize="pad")
    second = lookalike.load_model(other_tiny)
    with lookalike.Collection(tmp_path / "c") as collection:
        assert collection.index(photos, model=first).embedded == 6
        info = collection.info()
        assert (info.model, info.speed, info.resize, info.fingerprint) == (str(tiny), "exact", "pad", first.fingerprint)
        assert collection.index(photos, model=first).unchanged == 6
        assert collection.index({"ids": ["v"], "vectors": first.embed_images(picture(9))}, model=first).added == 1
        collection.remove("v")
        with pytest.raises(CollectionError, match="reindex --model"):
            collection.index(photos, model=second)
        assert collection.reindex(second).embedded == 6
        assert collection.info().fingerprint == second.fingerprint
    assert lookalike.embed(photos, out=tmp_path / "v.npz", model=second).added == 6


def test_a_loaded_tuned_model_needs_its_folder_no_longer(collection, tinted, photos, tiny, tmp_path):
    lookalike.tune(tinted, tmp_path / "tuned", tiny, depth="linear", dimensions=8, keep_trained=True)
    tuned = lookalike.load_model(tmp_path / "tuned")
    shutil.rmtree(tmp_path / "tuned")
    collection.index(photos)
    assert collection.reindex(tuned).embedded == 0
    lookalike.Collection(tmp_path / "new").index(photos, model=tuned)
    for folder in (collection.folder, tmp_path / "new"):
        with lookalike.Collection(folder) as reopened:
            assert reopened.model.fingerprint == tuned.fingerprint


def test_a_reindex_that_stops_has_not_switched_to_another_speed(collection, photos, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    collection.index(photos)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Embedder, "embed_stream", stop)
        collection.reindex(speed="exact")
    assert collection.info().speed == "balanced"
    collection.reindex(speed="exact")
    collection.reindex(back=True)
    assert collection.info().speed == "balanced"
