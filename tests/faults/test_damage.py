"""Damaged files give the right answer or a message, and never a wrong answer."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from samples import clustered, draw_classes, picture, serving

import lookalike
from lookalike.errors import CollectionError, ModelError
from lookalike.models.cache import cached_folder

STORED = Path(__file__).parent.parent / "stored" / "format-2.zip"
COMMIT = "0" * 40


def cut(content):
    return content[: len(content) // 2]


def zeroed(content):
    return bytes(len(content))


def flipped(content):
    place = len(content) - len(content) // 8 - 1
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def damage(path, how):
    """The modification time stays, as when a backup is restored."""
    status = path.stat()
    path.write_bytes(how(path.read_bytes()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


every_way = pytest.mark.parametrize("how", [cut, zeroed, flipped])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def vectors(name):
    model = lookalike.load_model(name)
    return model.fingerprint, model.embed_images([picture(0)]).tolist(), model.embed_texts(["red"]).tolist()


@every_way
def test_the_model_cache_mends_itself(tiny, cache, how):
    sound = vectors(tiny)
    for pattern in ("graphs/*/graph.onnx", "graphs/*/graph.weights", "graphs/*/seals.json", "checkpoints/*.json"):
        before = {path: path.read_bytes() for path in cache.glob(pattern)}
        assert before
        for path in before:
            damage(path, how)
        assert vectors(tiny) == sound
        assert all(path.read_bytes() == content for path, content in before.items() if path.stem != "seals")


def test_a_thorough_check_reads_what_seems_untouched(monkeypatch):
    monkeypatch.setattr("lookalike.files.stamp", lambda path: [0])  # as when a disk decays

    def build(folder):
        (folder / "file").write_text("sound")

    (cached_folder("thing", build) / "file").write_text("sounD")
    assert (cached_folder("thing", build, verify=True) / "file").read_text() == "sound"


def test_a_digest_that_changed_in_its_record_is_not_believed(tiny, cache):
    model = lookalike.load_model(tiny)
    damage(
        next(cache.glob("checkpoints/*.json")), lambda old: old.replace(model.backbone.checkpoint.digest.encode(), b"0")
    )
    assert lookalike.load_model(tiny).fingerprint == model.fingerprint


@every_way
def test_damaged_downloads_are_fetched_again(tiny, tmp_path, monkeypatch, how):
    def blob_name(name):
        content = (tiny / name).read_bytes()
        if name.endswith(".safetensors"):
            return hashlib.sha256(content).hexdigest()
        return hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()

    def answer(request):
        name = request.path.rpartition("/")[2]
        request.send(200, (tiny / name).read_bytes(), ETag=blob_name(name), X_Repo_Commit=COMMIT)

    repository = tmp_path / "hub" / "models--acme--tiny"
    for folder in ("blobs", "refs", f"snapshots/{COMMIT}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    for path in tiny.iterdir():
        blob = shutil.copy(path, repository / "blobs" / blob_name(path.name))
        (repository / "snapshots" / COMMIT / path.name).symlink_to(blob)
    with serving(answer) as address:
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        sound = vectors("acme/tiny")
        for name in ("model.safetensors", "config.json", "tokenizer.json"):
            damage(path := repository / "snapshots" / COMMIT / name, how)
            assert vectors("acme/tiny") == sound
            assert path.read_bytes() == (tiny / name).read_bytes()
        damage(path, how)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(ModelError, match=r"cannot download the damaged .*tokenizer\.json again"):
            vectors("acme/tiny")


@every_way
def test_a_damaged_index_is_built_again(tmp_path, how):
    stored = clustered(300)
    with lookalike.Collection(tmp_path / "c") as collection:
        collection.index(stored)
        collection.reindex(kind="hnsw")
        for name in ("keys.npy", "vectors.f32", "graph.faiss"):
            collection.close()
            path = next(collection.folder.glob(f"index/*/{name}"))
            path.write_bytes(how(path.read_bytes()))
            assert [int(match.id) for match in collection.search(stored[7], k=3)] == np.argsort(-stored @ stored[7])[
                :3
            ].tolist()
            assert not path.exists()


@pytest.mark.parametrize(
    "how",
    [
        cut,
        zeroed,
        lambda _: b"",
        lambda old: old.replace(b'{"colour"', b'z"colour"'),
        lambda old: old.replace(b'"name":', b'"name";'),
    ],
)
def test_a_damaged_store_says_what_to_do_and_keeps_its_uploads(collection, photos, how):
    collection.index(photos)
    upload = collection.add(picture(9), "upload", {"colour": "red"})
    collection.close()
    damage(collection.folder / "collection.sqlite", how)
    with pytest.raises(CollectionError, match=r"is damaged .* from a backup"):
        collection.search("red")
    assert os.path.exists(upload.path)


def test_a_changed_setting_of_a_tuned_model_is_noticed_but_its_backbone_may_move(tmp_path):
    shutil.unpack_archive(STORED, tmp_path)
    record, backbone = tmp_path / "tuned" / "tuned.json", next(tmp_path.glob("hub/*/snapshots/*"))
    damage(record, lambda old: old.replace(b"stored/tiny", bytes(tmp_path / "old")))
    with pytest.raises(ModelError, match=r"If it has moved.*tuned\.json"):
        lookalike.load_model(record.parent)
    damage(record, lambda old: old.replace(bytes(tmp_path / "old"), bytes(backbone)))
    assert lookalike.load_model(record.parent).dimensions == 12
    damage(record, lambda old: old.replace(b'"resize": null', b'"resize": "pad"'))
    with pytest.raises(ModelError, match="is damaged"):
        lookalike.load_model(record.parent)


def test_a_changed_bit_in_a_cached_vector_is_noticed(tiny, tmp_path, cache):
    classes = draw_classes(tmp_path / "classes")
    sound = lookalike.evaluate(classes, tiny).metrics
    with closing(sqlite3.connect(file := next(cache.glob("vectors/*/collection.sqlite")))) as db:
        (vector,) = db.execute("SELECT vector FROM vectors").fetchone()
    damage(file, lambda old: old.replace(vector, flipped(vector)))
    with pytest.raises(CollectionError, match="only a cache: delete"):
        lookalike.evaluate(classes, tiny)
    shutil.rmtree(file.parent)
    assert lookalike.evaluate(classes, tiny).metrics == sound


def test_a_stored_vector_that_has_lost_its_length_is_noticed(collection, photos):
    collection.index(photos)
    collection.close()
    with closing(sqlite3.connect(file := collection.folder / "collection.sqlite")) as db:
        (vector,) = db.execute("SELECT vector FROM vectors").fetchone()
    damage(file, lambda old: old.replace(vector, vector[:3] + bytes([vector[3] ^ 0x40]) + vector[4:]))
    with pytest.raises(CollectionError, match="a vector has changed"):
        collection.search("red")
