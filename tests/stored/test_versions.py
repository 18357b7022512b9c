"""A file of another format version is upgraded or refused, and never half understood."""

import sqlite3
from contextlib import closing

import pytest
from samples import everything, picture

from lookalike.errors import CollectionError
from lookalike.store import migrations


def execute(collection, statement):
    collection.close()
    with closing(sqlite3.connect(collection.folder / "collection.sqlite")) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("version", "message"),
    [(99, "format version 99, from a newer Lookalike"), (1, "format version 1, .* Rename the folder and index again")],
)
def test_a_format_that_cannot_be_read_is_refused_and_left_alone(collection, version, message):
    execute(collection, f"PRAGMA user_version = {version}")
    file = collection.folder / "collection.sqlite"
    before = file.read_bytes()
    for call in (collection.info, lambda: collection.index([picture(0)])):
        with pytest.raises(CollectionError, match=message):
            call()
    assert file.read_bytes() == before


def test_an_older_file_is_taken_through_the_migrations_that_it_lacks(collection, photos, monkeypatch):
    collection.index(photos)
    before = everything(collection)
    steps = [
        migrations.Migration("CREATE TABLE notes (text);", ""),
        migrations.Migration("", "INSERT INTO notes VALUES ('once');"),
    ]
    for step in steps:
        collection.close()
        monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, step))
        monkeypatch.setattr(migrations, "FORMAT_VERSION", migrations.FORMAT_VERSION + 1)
        assert everything(collection) == before
    assert execute(collection, "SELECT * FROM notes, pragma_user_version") == [("once", migrations.FORMAT_VERSION)]
