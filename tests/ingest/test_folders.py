import os
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from samples import counts, draw, everything, picture

import lookalike
from lookalike.embedding import pipeline
from lookalike.errors import CollectionError, SourceError
from lookalike.sources import contents


def test_only_what_changed_is_embedded(collection, photos):
    assert counts(collection.index(photos)) == (6, 0, 0, 0)
    draw(photos / "0.png", 100)
    draw(photos / "new.JPG", 101)
    shutil.copy(photos / "1.png", photos / "copy.png")
    (photos / "2.png").touch()
    (photos / "3.png").unlink()
    report = collection.index(photos)
    assert (counts(report), report.embedded) == ((2, 1, 1, 4), 2)
    assert collection.search(picture(100))[0].path == str(photos / "0.png")
    assert counts(collection.index()) == (0, 0, 0, 7)


def test_a_rewrite_that_keeps_size_and_time_is_seen(collection, tmp_path):
    path = draw(tmp_path / "in" / "a.bmp", 0)
    collection.index(path.parent)
    before = path.stat()
    os.utime(draw(path, 1), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert collection.index().updated == 1


def test_identical_files_are_embedded_once(collection, tmp_path):
    for number in range(50):
        draw(tmp_path / "in" / f"{number}.png", number % 2)
    report = collection.index(tmp_path / "in")
    assert (report.added, report.embedded) == (50, 2)


def test_a_moved_file_keeps_its_key_and_a_removed_key_is_not_reused(collection, photos):
    collection.index(photos)
    before = {Path(name).name: match.key for name, match in everything(collection).items()}
    (photos / "trip").rename(photos / "holiday")
    report = collection.index()
    assert (counts(report), report.embedded) == ((0, 2, 0, 4), 0)
    moved = everything(collection)[str(photos / "holiday" / "5.png")]
    assert (moved.key, moved.metadata["folder"]) == (before["5.png"], "holiday")
    collection.remove(moved.id)
    collection.index(moved.id)
    assert everything(collection)[moved.id].key > max(before.values())


def test_odd_files_never_stop_the_run(collection, photos):
    draw(photos / os.fsdecode(b"caf\xe9 \n'\".png"), 7)
    draw(photos / os.fsdecode(b"\xff") / "a.png", 8)
    (photos / "empty.jpg").touch()
    (photos / "page.jpg").write_text("<html>")
    (photos / "cut.png").write_bytes((photos / "0.png").read_bytes()[:200])
    os.mkfifo(photos / "pipe.jpg")
    (photos / "dangling.jpg").symlink_to("nowhere")
    (photos / "trip" / "loop").symlink_to(photos)
    (photos / "above").symlink_to(photos.parent)
    (photos / "self").symlink_to("self")
    for hidden in (".hidden.png", ".git/a.png", "@eaDir/a.png", "Thumbnails/a.png", "._0.png"):
        draw(photos / hidden, 9)
    for other in ("a.txt", "b.TXT", "c.mov"):
        (photos / other).touch()

    report = collection.index(photos)
    assert report.added == 8
    assert {Path(one.path).name: one.reason.partition(":")[0] for one in report.skipped} == {
        "empty.jpg": "the file is empty",
        "page.jpg": "not a picture, or a damaged or unsupported one",
        "cut.png": "cannot be decoded",
        "pipe.jpg": "not a regular file",
        "dangling.jpg": "not found",
    }
    assert report.passed_over == {".txt": 2, ".mov": 1}
    assert os.path.exists(collection.search(picture(7))[0].path)
    assert len(everything(collection, where={"folder": os.fsdecode(b"\xff")})) == 1
    assert counts(collection.index()) == (0, 0, 0, 8)


def test_a_loop_outside_the_folder_ends(collection, photos, tmp_path):
    draw(tmp_path / "away" / "inner" / "a.png", 9)
    (tmp_path / "away" / "inner" / "back").symlink_to(tmp_path / "away")
    (photos / "away").symlink_to(tmp_path / "away")
    assert collection.index(photos).added == 7


@pytest.mark.parametrize("folder", ["", "trip"])
def test_nothing_leaves_from_under_a_suddenly_empty_folder(collection, photos, tmp_path, folder):
    collection.index(photos)
    (photos / folder).rename(tmp_path / "unplugged")
    (photos / folder).mkdir()
    (photos / folder / ".DS_Store").touch()
    report = collection.index(photos, allow_removals=True)
    assert (report.removed, report.held[0].items) == (0, 2 if folder else 6)
    assert collection.remove(photos / folder) == report.held[0].items


def test_nothing_leaves_from_under_an_unreadable_folder(collection, photos, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not stop root
        if str(path).endswith("trip"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    collection.index(photos)
    (photos / "0.png").unlink()
    monkeypatch.setattr(os, "scandir", scandir)
    report = collection.index()
    assert (report.removed, report.held[0].items, report.skipped[0].reason) == (1, 2, "Permission denied")


def test_a_linked_drive_or_a_whole_source_may_be_away(collection, photos, tmp_path):
    (photos / "trip").rename(tmp_path / "drive")
    (photos / "trip").symlink_to(tmp_path / "drive")
    collection.index(photos)
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    assert collection.index().held[0].items == 2
    photos.rename(tmp_path / "elsewhere")
    assert collection.index().held[0].items == 6
    with pytest.raises(SourceError, match="relocate"):
        collection.index(photos)
    assert collection.info().items == 6


def test_a_drive_whose_mount_point_vanishes_is_held(collection, photos, monkeypatch):
    def stat(path, real=os.stat, **options):
        status = real(path, **options)
        is_drive = str(path) == str(photos / "trip")
        return SimpleNamespace(st_dev=status.st_dev + 1, st_ino=status.st_ino) if is_drive else status

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat)
        collection.index(photos)
    shutil.rmtree(photos / "trip")
    assert "a drive that is away" in collection.index().held[0].reason
    assert collection.info().items == 6


def test_cloud_placeholders_stay_in_the_cloud_and_in_the_collection(collection, photos, monkeypatch):
    assert contents.is_placeholder(SimpleNamespace(st_file_attributes=0x400020))
    assert contents.is_placeholder(SimpleNamespace(st_flags=0x40000000))
    collection.index(photos)
    (photos / "0.png").rename(photos / ".0.png.icloud")
    evicted = draw(photos / "1.png", 50).stat()
    monkeypatch.setattr(contents, "is_placeholder", lambda status: status.st_ino == evicted.st_ino)
    report = collection.index()
    assert counts(report) == (0, 0, 0, 4)
    assert ["in the cloud" in skipped.reason for skipped in report.skipped] == [True, True]


def test_a_scan_removes_only_from_its_own_part(collection, photos, tmp_path):
    draw(tmp_path / "photos-2" / "a.png", 20)
    collection.index(photos, tmp_path / "photos-2")
    for path in (photos / "0.png", photos / "trip" / "4.png"):
        path.unlink()
    assert collection.index(tmp_path / "photos-2").removed == 0
    assert counts(collection.index(photos / "trip")) == (0, 0, 1, 1)
    assert collection.index(photos).removed == 1


def test_a_file_is_one_item_however_it_is_reached(collection, photos, tmp_path):
    (tmp_path / "link").symlink_to(photos)
    assert collection.index(photos / "0.png", photos / "trip").added == 3
    assert counts(collection.index(tmp_path / "link")) == (3, 2, 0, 1)
    assert counts(collection.index(photos, photos / "trip", photos / "1.png")) == (0, 0, 0, 6)
    assert collection.info().items == 6


def test_pictures_named_one_by_one_are_refreshed(collection, photos):
    collection.index([photos / "0.png", photos / "1.png"])
    collection.index(photos / "trip" / "4.png")
    (photos / "0.png").unlink()
    shutil.rmtree(photos / "trip")
    report = collection.index()
    assert (counts(report), report.held[0].items) == ((0, 0, 1, 1), 1)


def test_a_source_is_followed_to_its_new_place(collection, photos, tmp_path):
    collection.index(photos)
    keys = {match.key for match in everything(collection).values()}
    new = photos.rename(tmp_path / "médias")
    with pytest.raises(SourceError, match="does not hold the pictures"):
        collection.relocate(photos, collection.folder)
    assert collection.relocate(photos, new) == 6
    assert all(os.path.exists(name) for name in everything(collection))
    report = collection.index()
    assert (counts(report), report.embedded) == ((0, 0, 0, 6), 0)
    assert {match.key for match in everything(collection).values()} == keys


def test_costly_pictures_show_while_their_drive_is_away(collection, tmp_path):
    path = draw(tmp_path / "drive" / "big.bmp", 0, (900, 600))
    collection.index(path.parent)
    path.unlink()
    (tmp_path / "thumbnail.jpg").write_bytes(collection.thumbnail(collection.search(picture(0))[0]))
    assert Image.open(tmp_path / "thumbnail.jpg").size == (256, 171)


def test_removing_is_all_or_nothing_and_touches_no_file(collection, photos):
    collection.index(photos)
    with pytest.raises(CollectionError, match="'typo'"):
        collection.remove(photos / "0.png", "typo")
    with pytest.raises(CollectionError):
        collection.remove("")
    assert collection.remove(photos / "0.png", photos / "trip") == 3
    assert len(everything(collection)) == 3
    assert len(list(photos.rglob("*.png"))) == 6


def test_random_edits_leave_what_a_fresh_index_would(collection, tiny, tmp_path):
    rng, root, model = random.Random(0), tmp_path / "in", lookalike.load_model(tiny)
    draw(root / "anchor.png", 0)
    query = model.embed_images(picture(99))[0]
    for _ in range(30):
        for _ in range(rng.randint(1, 5)):
            target = root / f"{rng.randrange(12)}.png"
            victim = root / f"{rng.randrange(12)}.png"
            if victim.exists() and rng.random() < 0.6:
                victim.replace(target) if rng.random() < 0.6 else victim.unlink()
            else:
                draw(target, rng.randrange(15))
        collection.index(root)
        paths = sorted(map(str, root.iterdir()))
        found = {match.path: match.score for match in collection.search(query, k=99)}
        assert sorted(found) == paths
        assert np.allclose([found[path] for path in paths], model.embed_images(paths) @ query, atol=2e-3)


def test_a_quick_source_is_committed_in_bounded_batches(collection, photos, monkeypatch):
    sizes, commit = [], pipeline.Pipeline._commit
    monkeypatch.setattr(pipeline, "COMMIT_PICTURES", 4)
    monkeypatch.setattr(pipeline, "COMMIT_SECONDS", 1000)
    monkeypatch.setattr(
        pipeline.Pipeline, "_commit", lambda own, batch, *rest: (sizes.append(len(batch)), commit(own, batch, *rest))
    )
    assert (collection.index(photos).added, sizes) == (6, [4, 2])
