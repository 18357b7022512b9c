"""WebDataset shards on a disk. Those in a bucket are in test_buckets.py."""

import hashlib
import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from buckets import jpeg, write_shard, write_tar
from samples import counts, draw, everything

import lookalike
from lookalike.errors import PictureError, SourceError
from lookalike.sources import tars
from lookalike.sources.reader import ContentReader


@pytest.fixture
def shards(tmp_path):
    for number in range(3):
        write_shard(tmp_path / "shards", number, range(4 * number, 4 * number + 4))
    return tmp_path / "shards"


@pytest.fixture
def opened(monkeypatch):
    """The shards that were opened, once for each time."""
    names, open_shard = [], tars.open_shard
    monkeypatch.setattr(tars, "open_shard", lambda shard: names.append(shard) or open_shard(shard))
    return names


def test_a_folder_of_shards_is_searched_with_its_captions_and_metadata(collection, shards, opened):
    report = collection.index(shards)
    assert counts(report) == (12, 0, 0, 0) and not report.passed_over and not report.skipped
    best = collection.search(jpeg(5))[0]
    assert best.id == best.path == str(shards / "00001.tar" / "000010005.jpg")
    assert best.captions == ["pattern 5"] and best.score > 0.999
    assert best.metadata == {
        "key": "000010005",
        "url": "https://pictures.invalid/5.jpg",
        "text": "pattern 5",
        "width": 48,
        "height": 40,
        "similarity": 0.05,
    }
    assert len(everything(collection, where="similarity>=0.1")) == 2
    assert len(everything(collection, where={"path": {"under": shards / "00002.tar"}})) == 4
    assert collection.thumbnail(best)[:2] == collection.thumbnail(best, 1024)[:2] == b"\xff\xd8"

    opened.clear()
    for sources in ([shards], [], [shards / "00001.tar"]):
        report = collection.index(*sources)
        assert counts(report)[:3] == (0, 0, 0) and report.unchanged and not opened


def test_only_a_changed_shard_is_read_again(collection, shards, opened):
    collection.index(shards)
    write_shard(shards, 1, [20, 4, 5])
    (shards / "00002.tar").unlink()
    opened.clear()
    report = collection.index()
    assert (*counts(report), report.embedded) == (1, 0, 6, 6, 1)
    assert set(opened) == {str(shards / "00001.tar")}
    assert len(list(collection.folder.glob("shards/*/*"))) == 2
    assert collection.remove(shards) == 7 and not list(collection.folder.glob("shards/*/*"))


def test_what_was_removed_or_never_reached_comes_back_by_one_read_each(collection, shards, opened):
    collection.index(shards)
    assert collection.remove(shards / "00000.tar" / "000000001.jpg", shards / "00002.tar") == 5
    opened.clear()
    assert counts(collection.index()) == (5, 0, 0, 7) and len(opened) == 5
    next(collection.folder.glob("shards/*/*")).write_bytes(b"")
    assert counts(collection.index()) == (0, 0, 0, 12)


@pytest.mark.parametrize("length", [0, 700, 1536, 5000, "at a header"])
def test_a_shard_that_is_cut_off_keeps_its_items(collection, shards, length):
    collection.index(shards)
    shard = shards / "00001.tar"
    if length == "at a header":
        length = [member.offset for member, _ in tars.members(str(shard))][3] - 1536
    shard.write_bytes(shard.read_bytes()[:length])
    report = collection.index()
    assert counts(report) == (0, 0, 0, 8) and [held.items for held in report.held] == [4]
    assert [(one.path, one.reason[:7]) for one in report.skipped] == [(str(shard), "cut off")]


def test_a_folder_that_is_away_or_empty_keeps_its_items(collection, shards):
    collection.index(shards)
    shards.rename(shards.with_name("away"))
    assert collection.index().held[0].items == 12
    shards.mkdir()
    assert collection.index(shards).held[0].items == 12 == collection.info().items


def test_named_shards_are_one_source_that_takes_no_others(collection, shards):
    assert collection.index(shards / "00000.tar").added == collection.index(shards / "00001.tar").added == 4
    assert counts(collection.index()) == (0, 0, 0, 8) and len(collection.info().sources) == 1
    collection.remove(shards / "00000.tar")
    assert counts(collection.index()) == (0, 0, 0, 4)
    assert counts(collection.index(shards)) == (8, 0, 0, 4) and len(collection.info().sources) == 1


def test_a_backup_among_photos_is_left_alone_unless_it_is_named(collection, photos):
    write_tar(photos / "backup.tar", {"./a/1.jpg": jpeg(1), "._1.jpg": b"x", "../2.jpg": jpeg(2)})
    draw(photos / "folder.tar" / "9.png", 9)
    report = collection.index(photos)
    assert report.added == 7 and report.passed_over == {".tar": 1}
    assert collection.index(photos / "*.tar").added == 1
    assert str(photos / "backup.tar" / "a" / "1.jpg") in everything(collection)
    assert counts(collection.index()) == (0, 0, 0, 8)


def test_samples_may_have_ids_labels_several_pictures_and_faults(collection, tmp_path):
    files = {"1.left.jpg": jpeg(1), "1.right.jpg": jpeg(2), "1.json": b'{"sku": "007"}', "1.cls": b"3\n"}
    files |= {"2.jpg": jpeg(3), "2.json": b"[1]", "3.jpg": jpeg(4), "3.txt": b"\xff", "4.jpg": b"no", "5.json": b"{}"}
    files |= {"a,b;" + "long" * 40 + ".jpg": jpeg(5), "6.jpg": jpeg(6), "6.txt": b" " * (1024**2 + 1)}
    report = collection.index(write_tar(tmp_path / "a.tar", files), id_column="sku")
    assert report.added == 3 and [one.reason[:21] for one in report.skipped] == [
        *("its .json is not one ", "its .txt is not UTF-8", "not a picture, or a d", "its .txt is over the "),
    ]
    assert [match.metadata for match in collection.items(lookalike.Item("007"))] == [{"label": "3"}] * 2
    with pytest.raises(SourceError, match="gunzip"):
        collection.index(shutil.copy(tmp_path / "a.tar", tmp_path / "a.tar.gz"))


def test_a_reader_needs_only_the_location_and_distrusts_an_old_stamp(shards, opened):
    def read(name, stamp=None):
        with closing(ContentReader()) as reader:
            return reader.start(str(shards / "00001.tar" / name), stamp).result()

    first = read("000010005.jpg")
    assert first.digest == hashlib.sha256(jpeg(5)).digest() and first.device is None
    assert read("000010006.jpg").digest == hashlib.sha256(jpeg(6)).digest()
    assert len(opened) == 3  # one scan, and a read for each
    write_shard(shards, 1, [4, 9, 5])
    assert read("000010005.jpg", first.stamp).digest == first.digest
    with pytest.raises(PictureError, match="not found in its shard"):
        read("000010006.jpg")


def test_shards_are_relocated_embedded_again_and_exported(collection, shards, other_tiny, tmp_path, opened):
    collection.index(shards)
    moved = shards.rename(tmp_path / "moved")
    opened.clear()
    assert collection.relocate(shards, moved) == 12
    assert counts(collection.index()) == (0, 0, 0, 12) and not opened
    assert collection.reindex(other_tiny).embedded == 12
    lookalike.embed(moved, out=tmp_path / "out.npz", model=other_tiny)
    with np.load(tmp_path / "out.npz") as arrays:
        assert [collection.search(vector)[0].path for vector in arrays["vectors"]] == arrays["paths"].tolist()


def test_duplicates_in_shards_are_found_and_never_moved(collection, shards, tmp_path):
    write_shard(shards, 3, [1])
    before = {path: path.read_bytes() for path in shards.iterdir()}
    collection.index(shards)
    found = collection.duplicates()
    assert [sorted(group.paths) for group in found.groups if group.kind == "identical"] == [
        [str(shards / "00000.tar" / "000000001.jpg"), str(shards / "00003.tar" / "000030001.jpg")]
    ]
    moves = collection.move_duplicates(found, tmp_path / "aside", copies=True, across_sources=True)
    assert not found.skipped and not moves.moved and "never changed" in moves.left[0].reason
    assert before == {path: path.read_bytes() for path in shards.iterdir()}


def test_shards_are_a_dataset(tiny, tmp_path):
    files = {f"{n}.jpg": jpeg(n // 2, (48 + n, 40)) for n in range(12)}
    files |= {f"{n}.json": json.dumps({"label": n // 2}).encode() for n in range(12)}
    (run,) = lookalike.evaluate(write_tar(tmp_path / "a.tar", files), model=tiny).runs
    assert run.queries == 12 and run.metrics["recall@1"] == 1


def test_a_samples_files_may_have_names_of_several_parts(collection, tmp_path):
    members = {
        "7.left.jpg": jpeg(1),
        "7.left.json": b'{"side": "left"}',
        "7.right.jpg": jpeg(2),
        "7.right.txt": b"from the right",
        "7.metadata.json": b'{"side": "any", "Price": 5}',
        "7.ocr.txt": b"SALE",
        "7.txt": b"a shoe",
        "8.jpg": jpeg(3),
        "8.metadata.json": b'{"price": 6}',
    }
    write_tar(tmp_path / "0.tar", members)
    collection.index(tmp_path / "0.tar")
    found = {match.path.rpartition("/")[2]: match.metadata for match in collection.browse()[0]}
    assert found == {
        "7.left.jpg": {"side": "left", "Price": 5, "ocr": "SALE", "text": "a shoe"},
        "7.right.jpg": {"side": "any", "Price": 5, "ocr": "SALE", "text": "from the right"},
        "8.jpg": {"Price": 6},
    }
