"""The embedder with each of its caches. Expected vectors come from the model itself."""

import hashlib
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import draw, picture

import lookalike
from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.records import CacheKey, Request
from lookalike.embedding.user_cache import UserCache
from lookalike.images.boxes import Box
from lookalike.images.decoding import read_picture


@pytest.fixture
def model(tiny):
    return lookalike.load_model(tiny)


@pytest.fixture
def paths(photos):
    return [str(next(photos.rglob(f"{number}.png"))) for number in range(6)]


@pytest.fixture
def store(tmp_path, model):
    with closing(StoreCache.in_folder(tmp_path / "store", model.backbone)) as cache:
        yield cache


@pytest.fixture
def open_user_cache(tmp_path, monkeypatch):
    """Opens user caches that no other test has filled."""
    monkeypatch.setattr("lookalike.embedding.user_cache.cache_folder", lambda: tmp_path / "cache")
    opened = []

    def open_cache(model, *arguments, **options):
        opened.append(UserCache(model.backbone, *arguments, **options))
        return opened[-1]

    yield open_cache
    for cache in opened:
        cache.close()


def embed_whole(embedder, paths, **options):
    return embedder.embed_rows(paths, [""] * len(paths), range(len(paths)), **options)


def digests_of(paths):
    return {row: hashlib.sha256(Path(path).read_bytes()).digest() for row, path in enumerate(paths)}


def no_model():
    pytest.fail("the model was loaded")


@pytest.mark.parametrize("has_cache", [False, True])
def test_rows_get_the_models_vectors_and_an_unreadable_one_its_reason(model, paths, photos, store, has_cache):
    locations = [paths[0], str(photos / "gone.png"), paths[1], paths[0], paths[2]]
    embedder = Embedder(model, store if has_cache else None)
    found = embedder.embed_rows(locations, ["", "", "0,0,20,20", "", ""], [0, 1, 2, 3])
    expected = model.embed_images([paths[0], picture(1).crop((0, 0, 20, 20)), paths[0]])
    np.testing.assert_allclose(found.vectors[[0, 2, 3]], expected, atol=1e-5)
    assert not found.vectors[[1, 4]].any()
    assert (sorted(found.digests), list(found.errors)) == ([0, 2, 3], [1])


def test_each_request_is_answered_once_and_a_cached_picture_needs_no_model(model, paths, store):
    requests = [Request(path, tag=number) for number, path in enumerate([*paths, paths[0]])]
    for embedder, embedded in ((Embedder(model, store), 6), (Embedder(no_model, store), 0)):
        results = []
        embedder.embed_stream(requests, len(requests), results.append)
        assert {result.request.tag: result.digest for result in results} == digests_of([*paths, paths[0]])
        assert (len(results), embedder.embedded) == (7, embedded)


def test_a_query_reads_the_cache_and_writes_nothing(model, paths, photos, store):
    stored = embed_whole(Embedder(model, store), paths).vectors
    queries = [photos / "1.png", (photos / "2.png").read_bytes()]
    np.testing.assert_array_equal(Embedder(no_model, store).embed_pictures(queries, [None, None]), stored[1:3])

    vectors = Embedder(model, store).embed_pictures([picture(9), *queries], [None, Box.of((0, 0, 20, 20)), None])
    expected = model.embed_images([picture(9), picture(1).crop((0, 0, 20, 20)), picture(2)])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    assert len(list(store.vector_keys())) == 6


def test_texts_and_derived_pictures_are_embedded_once(model, open_user_cache):
    keys = [CacheKey(bytes(32), f"view {number}") for number in range(2)]
    for embedded in (4, 0):
        embedder = Embedder(model, open_user_cache(model))
        texts = embedder.embed_texts(["red", "blue"])
        views = embedder.embed_derived(keys, lambda position, side: read_picture(picture(position), side), "views")
        np.testing.assert_allclose(texts, model.embed_texts(["red", "blue"]), atol=1e-5)
        np.testing.assert_allclose(views, model.embed_images([picture(0), picture(1)]), atol=1e-5)
        assert embedder.embedded == embedded


def test_the_user_cache_reads_a_collections_vectors_and_copies_none(model, collection, paths, photos, open_user_cache):
    collection.index(photos)
    paths.append(str(draw(photos / "new.png", 50)))
    embedder = Embedder(model, open_user_cache(model, collection.folder))
    np.testing.assert_allclose(embed_whole(embedder, paths).vectors, model.embed_images(paths), atol=1e-5)
    assert (embedder.embedded, len(list(embedder.cache.vector_keys()))) == (1, 1)


@pytest.mark.parametrize(
    ("speed", "any_precision", "found"), [("balanced", False, 6), ("exact", False, 0), ("exact", True, 6)]
)
def test_rows_with_known_digests_need_no_files(
    tiny, collection, paths, photos, open_user_cache, speed, any_precision, found
):
    collection.index(photos, speed=speed)
    digests = digests_of(paths)
    shutil.rmtree(photos)
    model = lookalike.load_model(tiny, speed=speed)
    embedder = Embedder(model, open_user_cache(model, collection.folder, any_precision=any_precision))
    embeddings = embed_whole(embedder, paths, known_digests=digests)
    assert (len(embeddings.digests), len(embeddings.errors)) == (found, 6 - found)


def test_another_models_collection_is_not_read(other_tiny, collection, paths, photos, open_user_cache):
    collection.index(photos)
    model = lookalike.load_model(other_tiny)
    embedder = Embedder(model, open_user_cache(model, collection.folder, any_precision=True))
    embed_whole(embedder, paths)
    assert embedder.embedded == 6


def test_a_cached_vector_that_has_changed_is_noticed(model, paths, open_user_cache):
    cache = open_user_cache(model)
    vectors = embed_whole(Embedder(model, cache), paths).vectors
    with closing(sqlite3.connect(cache.db.file)) as connection, connection:
        connection.execute("UPDATE vectors SET vector = ?", (vectors[0].tobytes(),))
    with pytest.raises(lookalike.LookalikeError, match="a vector has changed"):
        embed_whole(Embedder(model, cache), paths)
