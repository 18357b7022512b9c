"""What is written today equals what the newest archive holds, so that renaming a field cannot change the format.

The collection is made again from the archive's pictures and models, and both files are read with plain SQLite.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import lookalike
from lookalike.store import moves
from lookalike.store.database import Database
from lookalike.store.migrations import FORMAT_VERSION

ARCHIVE = Path(__file__).parent / f"format-{FORMAT_VERSION}.zip"


def query(folder, statement):
    with closing(sqlite3.connect(folder / "collection.sqlite")) as db:
        return db.execute(statement).fetchall()


def schema_of(folder):
    """Each table's columns in order, and the text of all else, without comments and spacing."""
    found = {}
    for name, sql in query(folder, "SELECT name, coalesce(sql, '') FROM sqlite_master"):
        found[name] = re.findall(r"\w+|\S", re.sub("--.*", "", sql))
    header = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_size, pragma_journal_mode"
    return found, query(folder, header)


def keys_and_types(value):
    """JSON with each value replaced by its type."""
    if isinstance(value, dict):
        return {key: keys_and_types(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [keys_and_types(inner) for inner in value]
    return type(value)


def file_names(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def root(unpack):
    return unpack(ARCHIVE)


@pytest.fixture
def rewritten(root):
    """The folder of a collection that has been through the same steps as the archive's."""
    album = root / "album"
    (album / "trip" / "one copy.jpg").write_bytes((album / "one.jpg").read_bytes())
    with lookalike.Collection(root / "rewritten") as collection:
        collection.index(root / "shop" / "products.jsonl", album, model="stored/tiny", speed="exact")
        collection.reindex(root / "tuned", speed="exact")
        collection.add((root / "upload.png").read_bytes(), "upload", {"price": 7.25, "text": "sent in"})
        collection.not_duplicates(album / "twin-a.jpg", album / "twin-b.jpg")
        collection.move_duplicates(collection.duplicates(), root / "aside again", folders=album / "trip")
        first, second = (collection.items(lookalike.Item(name))[0] for name in ("000", "001"))
        collection.mark(first, second, True)
        collection.remove("099")
        collection.reindex(kind="hnsw")
    return root / "rewritten"


def test_a_collection_is_written_as_the_archive_has_it(root, rewritten):
    archived = root / "collection"

    def both(statement):
        """The rows of today's collection, as if it were where the archive's was, and the archive's."""

        def plain(value):
            text = value.decode() if isinstance(value, bytes) else value
            if not isinstance(text, str):
                return text
            return text.replace(str(root), "/stored").replace("aside again", "aside")

        return [[[plain(value) for value in row] for row in query(one, statement)] for one in (rewritten, archived)]

    assert schema_of(rewritten) == schema_of(archived)
    for statement in (
        "SELECT * FROM spaces",  # with the fingerprint
        "SELECT previous_model FROM state",
        "SELECT id, name, kind, location FROM sources ORDER BY id",
        "SELECT source, id, location, box, hex(digest), metadata, captions FROM items ORDER BY id",
        "SELECT hex(digest), box, facts FROM pictures ORDER BY digest",
        "SELECT name FROM indexes ORDER BY name",  # with the head's fingerprint
        "SELECT * FROM moves",
        "SELECT kind FROM marks",
        "SELECT * FROM lessons WHERE typeof(query) = 'integer'",
    ):
        today, then = both(statement)
        assert today == then, statement
        assert then, statement

    for (today,), (then,) in zip(*both("SELECT settings FROM sources ORDER BY id"), strict=True):
        file_time = r"\b[0-9a-f]{16}\b"  # unpacking gives the table new ones
        assert json.loads(re.sub(file_time, "", today)) == json.loads(re.sub(file_time, "", then))
    for (today,), (then,) in zip(*both("SELECT index_choice FROM state"), strict=True):
        assert json.loads(today) == json.loads(then)
    for (today,), (then,) in zip(*both("SELECT segments FROM indexes ORDER BY name"), strict=True):
        assert keys_and_types(json.loads(today)) == keys_and_types(json.loads(then))

    assert file_names(rewritten / "index") == file_names(archived / "index")
    for path in (archived / "models").glob("*/*"):  # tuned.json and its tensors, in a folder named by their digest
        assert (rewritten / path.relative_to(archived)).read_bytes() == path.read_bytes()


def test_a_source_stores_its_table_options_by_their_public_names(collection, photos):
    table = photos / "table.csv"
    table.write_text('code,file,kind,title,tags,price,day\nA,0.png,cap,A cap,a|b,"1,250",01/02/2024\n')
    options = {
        "path_column": ["file"],
        "root": str(photos),
        "id_column": "code",
        "label_column": "kind",
        "text_column": "title",
        "list_column": ["tags"],
        "encoding": "utf-8",
        "decimal": "comma",
        "date_order": "dmy",
    }
    collection.index(table, **options)
    settings = json.loads(query(collection.folder, "SELECT settings FROM sources")[0][0])
    assert settings["options"] == options | {"path_template": None}
    assert settings["columns"]["price"] == {"type": "number", "reading": "comma", "why_text": None, "currency": None}
    assert settings["columns"]["day"] == {"type": "date", "reading": "dmy", "why_text": None, "currency": None}


def test_a_move_that_is_under_way_is_stored_as_a_list(collection):
    with closing(Database(str(collection.folder))) as db:
        moves.begin(db, moves.Move([("/a.jpg", "/aside/a.jpg")], "ab12", 7, True))
    assert query(collection.folder, "SELECT * FROM moves ORDER BY target") == [
        (b"", b'[[["/a.jpg","/aside/a.jpg"]],"ab12",7,true]'),
        (b"/aside/a.jpg", b"/a.jpg"),
    ]


def test_an_export_names_its_model_as_the_archive_does(root):
    ((fingerprint, model),) = query(root / "collection", "SELECT fingerprint, previous_model FROM spaces, state")
    lookalike.embed(root / "album", out=root / "vectors.npz", model="stored/tiny", speed="exact")
    with np.load(root / "vectors.npz") as arrays:
        assert (str(arrays["fingerprint"]), str(arrays["choice"])) == (fingerprint, model)
