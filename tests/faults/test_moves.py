"""Moving duplicates aside and back, stopped at the steps that matter."""

import errno
import os
import shutil

import pytest
from samples import draw

from benchmarks.processes import aside_on_another_drive
from lookalike import Collection
from lookalike.store import moves


class Stop(BaseException):
    pass


def stop(*_, **__):
    raise Stop


@pytest.fixture
def extra(collection, photos):
    path = photos / "trip" / "0 copy.png"
    shutil.copy(photos / "0.png", path)
    path.with_suffix(".xmp").write_text("stars")
    collection.index(photos)
    return path


@pytest.fixture
def other_drive(monkeypatch):
    monkeypatch.setattr(os, "rename", os.rename)  # so that it is put back
    aside_on_another_drive()


def move(collection):
    return collection.move_duplicates(collection.duplicates(), collection.folder.parent / "aside")


def names(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("owner", "step"), [(os, "unlink"), (moves, "end")])
def test_a_stopped_move_is_finished_by_the_next(collection, extra, other_drive, tmp_path, owner, step):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stop):
        real = os.unlink
        patch.setattr(
            owner, step, stop if owner is moves else lambda at, **k: stop() if at == str(extra) else real(at, **k)
        )
        move(collection)
    assert (len(move(collection).moved), collection.info().items) == (2, 6)
    assert names(tmp_path / "aside") == [".lookalike-ignore", "0 copy.png", "0 copy.xmp"]
    assert names(extra.parent) == ["4.png", "5.png"]


def test_an_undo_that_stopped_before_indexing_is_finished_by_the_next(collection, extra):
    move(collection)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Collection, "index", stop)
        collection.undo_moves()
    assert (len(collection.undo_moves().moved), collection.info().items) == (1, 7)
    assert collection.undo_moves().moved == []


def test_moving_and_undoing_can_be_repeated(collection, extra):
    for _ in range(2):
        assert (len(move(collection).moved), len(collection.undo_moves().moved)) == (2, 2)


def test_a_full_drive_gets_no_part_of_a_picture(collection, extra, other_drive, monkeypatch, tmp_path):
    def fill(source, copy):
        copy.write(source.read(100))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill)
    (left,) = move(collection).left
    assert "Make room" in left.reason
    assert (names(tmp_path / "aside"), extra.exists(), collection.info().items) == ([".lookalike-ignore"], True, 7)


def test_marks_pass_to_the_file_that_stays(collection, extra, photos):
    draw(photos / "9.png", 9)
    collection.index(photos)
    found = {os.path.basename(match.path): match for match in collection.browse()[0]}
    collection.mark(found[extra.name], found["9.png"], True)
    move(collection)
    assert collection.marks_table().splitlines()[1].split(",")[:3] == [
        str(photos / "0.png"),
        str(photos / "9.png"),
        "1",
    ]


def test_undo_follows_folders_that_have_moved(collection, extra, photos, tmp_path):
    move(collection)
    for old, new in ((photos, tmp_path / "album"), (tmp_path / "aside", tmp_path / "attic")):
        collection.relocate(old, old.rename(new))
    assert len(collection.undo_moves().moved) == 2
    assert (photos.exists(), (tmp_path / "album" / "trip" / extra.name).exists()) == (False, True)
