"""Only the groups that a person accepted are moved."""

import csv

import pytest
from click.testing import CliRunner
from shots import encoded, scene, xmp

from lookalike import LookalikeError
from lookalike.cli import main


@pytest.fixture
def table(drive):
    """Three identical files, a small copy, and an edit."""
    files = dict.fromkeys(["é.jpg", "é (1).jpg", "é (2).jpg"], encoded(scene(0, (120, 90))))
    files |= {"b.png": encoded(scene(1), "PNG"), "b.jpg": encoded(scene(1).resize((360, 270)))}
    files |= {"c.jpg": encoded(scene(2)), "c grey.jpg": encoded(scene(2).convert("L"))}
    path = drive.folder.parent / "review.csv"
    drive.put(files).collection.duplicates().save_csv(path)
    return path


def edit(table, changes, encoding="utf-8-sig", delimiter=","):
    """Change cells by their file's name, and delete the rows that have None. The rows come back in reverse."""
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    with table.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        for row in reversed(rows):
            cells = next((cells for name, cells in changes.items() if row["path"].endswith(name)), {})
            if cells is not None:
                writer.writerow(row | cells)


def move(drive, table):
    return drive.move(drive.collection.duplicates().accept_csv(table), copies=False)


YES = {"accept": "Yes "}


def test_groups_are_listed_by_the_space_that_they_free(drive, table):
    sizes = [(drive.folder / name).stat().st_size for name in ("b.jpg", "é.jpg")]
    found = [(group.kind, group.bytes) for group in drive.collection.duplicates()]
    assert found == [("copy", sizes[0]), ("identical", 2 * sizes[1]), ("edit", 0)]


@pytest.mark.parametrize(
    ("changes", "moved"),
    [
        ({"b.png": YES}, {"b.jpg"}),
        ({"é.jpg": YES, "é (1).jpg": None}, {"é (2).jpg"}),
        ({"é.jpg": YES, "é (1).jpg": {"accept": "no"}}, {"é (2).jpg"}),
        ({"é (1).jpg": YES}, {"é (1).jpg"}),
        ({"é.jpg": {"role": "extra"}, "é (2).jpg": YES | {"role": "keep"}}, {"é.jpg", "é (1).jpg"}),
        ({"c.jpg": YES, "c grey.jpg": YES}, set()),
        ({"c.jpg": YES, "c grey.jpg": {"role": "extra"}}, {"c grey.jpg"}),
        ({"b.png": YES, "c.jpg": {"group": "1", "role": "extra"}}, {"b.jpg"}),  # which is no duplicate of it
    ],
)
def test_only_what_was_accepted_moves(drive, table, changes, moved):
    edit(table, changes)
    assert move(drive, table) == moved


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ";"), ("utf-16", "\t")])
def test_the_command_reads_the_table_as_a_spreadsheet_saves_it(drive, table, encoding, delimiter):
    edit(table, {"é.jpg": YES}, encoding, delimiter)
    arguments = ["duplicates", "-c", drive.collection.folder, "--move-to", drive.aside, "--from-csv", table]
    assert "Moved 2 files" in CliRunner().invoke(main, list(map(str, arguments))).output


def test_what_has_changed_since_the_review_stays(drive, table):
    edit(table, {"é.jpg": YES, "b.png": YES})
    drive.put({"b.png": encoded(scene(3), "PNG"), "é (1).xmp": xmp(xmp_Rating=5), "é.xmp": xmp(xmp_Rating=1)})
    accepted = drive.collection.duplicates().accept_csv(table)
    assert ([drive.name(one.path) for one in accepted.skipped], drive.move(accepted)) == (["b.jpg"], {"é (2).jpg"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "accepts no group"),
        ({"b.png": {"accept": "maybe"}}, r"line \d: `accept` is 'maybe'"),
        ({"b.png": YES | {"role": "extra"}}, "no row with the role keep"),
        ({"b.jpg": {"role": "delete"}}, "must be keep, extra or stays"),
    ],
)
def test_an_unclear_table_moves_nothing(drive, table, changes, message):
    edit(table, changes)
    with pytest.raises(LookalikeError, match=message):
        move(drive, table)


def test_a_reviewed_table_is_never_overwritten(drive, table):
    found = drive.collection.duplicates()
    found.save_csv(table)
    edit(table, {"b.png": YES})
    with pytest.raises(LookalikeError, match="has been reviewed"):
        found.save_csv(table)


def test_groups_can_be_accepted_in_python(drive, table):
    found = drive.collection.duplicates()
    assert drive.move(found.accept(group for group in found if group.kind != "identical"), copies=False) == {"b.jpg"}
