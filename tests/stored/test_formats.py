"""Collections and tuned models of every stored format open whole. make.py says what each archive holds."""

import csv
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lookalike
from lookalike import Item

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))
ALBUM = ["one.jpg", "scene.jpg", "trip/small.jpg", "twin-a.jpg", "twin-b.jpg"]


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def root(request, unpack):
    return unpack(request.param)


@pytest.fixture
def expected(root):
    return json.loads((root / "expected.json").read_text())


@pytest.fixture
def stored(root):
    shutil.rmtree(root / "tuned")  # it has a copy of its own
    with lookalike.Collection(root / "collection") as collection:
        yield collection


def test_there_is_an_archive_and_it_names_no_machine():
    assert ARCHIVES
    for path in ARCHIVES:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                assert not re.search(rb"/(tmp|home|root|Users|var|work)/", archive.read(name)), name


def test_items_keep_their_metadata_and_captions(stored, expected, root):
    found = {match.id: match for match in stored.browse(1000)[0]}
    assert set(found) == {*expected["vectors"], *(f"/stored/album/{name}" for name in ALBUM)}
    for row in expected["rows"]:
        match = found[row["id"]]
        assert (match.path, match.captions) == (f"/stored/shop/{row['path']}", [row["text"]])
        assert match.metadata == {name: row[name] for name in ("label", "text", "price", "tags")}
    assert found["/stored/album/trip/small.jpg"].metadata == {"folder": "trip", "width": 128, "height": 96}
    upload = found["upload"]
    assert (upload.metadata, upload.captions) == ({"price": 7.25, "text": "sent in"}, ["sent in"])
    assert Path(upload.path).read_bytes() == (root / "upload.png").read_bytes()
    assert stored.thumbnail(upload).startswith(b"\xff\xd8")
    assert [match.id for match in stored.browse(where=["price<4", "tags=t1"])[0]] == ["001", "003"]


def test_the_stored_index_answers_as_the_reference_does(stored, expected, root):
    segments = sorted((stored.folder / "index").iterdir())
    vectors = {name: np.array(vector) for name, vector in expected["vectors"].items()}
    by_picture = {name: vector @ vectors["007"] for name, vector in vectors.items()}
    for query, scores in ((root / "shop" / "7.jpg", by_picture), ("red thing", expected["red thing"])):
        found = [match for match in stored.search(query, k=10, keywords=False) if match.id in scores][:5]
        assert [match.id for match in found] == sorted(scores, key=scores.get, reverse=True)[:5]
        assert [match.score for match in found] == pytest.approx([scores[match.id] for match in found], abs=1e-3)
    assert (stored.info().index.kind, sorted((stored.folder / "index").iterdir())) == ("hnsw", segments)


def test_it_is_searched_where_it_cannot_be_written(stored, expected, root, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions would not hold for root
    before = (stored.folder / "collection.sqlite").read_bytes()
    assert stored.search(root / "shop" / "7.jpg", where="price>0")[0].id == "007"
    assert len(stored.search("red thing", k=5)) == 5
    assert stored.info().items == stored.browse(1)[1] == len(expected["vectors"]) + len(ALBUM)
    assert stored.facets()
    stored.close()
    assert (stored.folder / "collection.sqlite").read_bytes() == before


def test_marks_are_kept(stored):
    by_item, by_picture = csv.DictReader(stored.marks_table().splitlines())
    assert (by_item["id_1"], by_item["id_2"], by_item["match"]) == ("000", "001", "1")
    assert (Path(by_picture["path_1"]).is_file(), by_picture["id_2"], by_picture["match"]) == (True, "050", "0")


def test_it_follows_its_pictures_and_redoes_no_work(stored, root):
    stored.relocate("/stored", root)
    report = stored.index()
    assert (report.added, report.removed, report.embedded, report.unchanged) == (1, 0, 0, 104)  # 099 was removed
    stored.remove("099")
    found = stored.duplicates()
    in_album = [[Path(path).name for path in group.paths] for group in found if "album" in group.paths[0]]
    assert in_album == [["scene.jpg", "small.jpg"]]  # the twins were marked as no duplicates
    assert stored.duplicates().compared == 0  # verdicts of an earlier version are made again, once
    assert stored.items(Item("000"))[0].key == 1
    assert stored.reindex(back=True).embedded == 0
    assert (stored.info().model, stored.info().dimensions) == ("stored/tiny", 24)


def test_the_tuned_model_gives_the_reference_vectors(root, expected):
    model = lookalike.load_model(root / "tuned", speed="exact")
    vectors = model.embed_images([root / "shop" / row["path"] for row in expected["rows"]])
    assert vectors == pytest.approx(np.array([expected["vectors"][row["id"]] for row in expected["rows"]]), abs=1e-3)
    assert len(model.tuning.trained_on) > 0
