"""A run that finds no picture at all."""

import pytest
from samples import run


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,image\nA,img/0.png\nB,img/1.png", "--root"),
        ("id,image\nA,\nB,", "column of pictures is empty"),
        ("id,image\nA,shop.csv", "all were skipped"),
        ("id,image", "has no rows"),
    ],
)
def test_a_table_with_no_picture_fails_with_the_likely_cause(collection, tmp_path, content, cause):
    (tmp_path / "shop.csv").write_text(content)
    (failure,) = collection.index(tmp_path / "shop.csv").failed
    assert "shop.csv" in failure
    assert cause in failure


def test_a_folder_with_no_picture_gives_exit_status_1(collection, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.pdf").touch()
    done = run("index", tmp_path / "notes", "-c", collection.folder)
    assert done.returncode == 1
    assert "no picture was found" in done.err


def test_one_picture_or_an_empty_delta_or_the_last_removal_is_no_failure(collection, photos):
    table = photos / "shop.csv"
    table.write_text("id,image\nA,0.png\nB,gone.png")
    assert collection.index(table).failed == []
    table.write_text("id,image")
    assert collection.index(table, append=True).failed == []
    report = collection.index(table)
    assert (report.removed, report.failed) == (1, [])
