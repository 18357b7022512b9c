"""A source whose ids are found in another way than before."""

import itertools
import os
from dataclasses import replace

import pytest
from samples import draw

from lookalike import Item
from lookalike.store.sources import read_sources, save_source


def index_without_layouts(collection, table, **options):
    """Leave a source as one that was stored with no layout recorded."""
    collection.index(table, name="shop", layout="plain", **options)
    with collection._db.writing():
        for source in read_sources(collection._db):
            save_source(collection._db, replace(source, layout=None, roles={}, options={}))


def items(collection):
    """Each item's key, by its id and its picture."""
    matches, _ = collection.browse(1000)
    found = [one for match in matches for one in collection.items(Item(match.id))]
    return {(one.id, os.path.basename(one.path)): one.key for one in found}


@pytest.fixture
def table(tmp_path):
    for number in range(60):
        draw(tmp_path / f"{number}.png", number)

    def write(header, rows):
        (tmp_path / "export.csv").write_text("\n".join([header, *rows]))
        return tmp_path / "export.csv"

    return write


def test_items_keep_their_keys_when_skus_become_their_ids(collection, table, caplog):
    index_without_layouts(collection, table("image", [f"{n}.png" for n in range(60)]))
    keys = {name: key for (_, name), key in items(collection).items()}
    export = table("sku,image", [*(f"S{n},{n}.png" for n in range(60)), "PAIR,0.png"])
    report = collection.index(export, name="shop")
    assert (report.added, report.removed, report.held, report.embedded) == (1, 0, [], 0)
    assert items(collection).items() >= {(f"S{n}", f"{n}.png"): keys[f"{n}.png"] for n in range(60)}.items()
    assert collection.search("S17")[0].id == "S17"
    assert collection.index(export, name="shop").unchanged == 61
    assert caplog.text.count("the ids now come from the column sku") == 1


def test_variations_join_their_products_with_their_marks(collection, table):
    rows = [
        row for n in range(60) for row in (f"{n},variable,Hat,,{n}.png,", f"9{n:02},variation,Hat,5,{n}.png,id:{n}")
    ]
    export = table("ID,Type,Name,Regular price,Images,Parent", rows)
    index_without_layouts(collection, export)
    keys = items(collection)
    first, second = (collection.browse(1, where=f"id={name}")[0][0] for name in ("900", "901"))
    collection.mark(first, second, same=True)
    report = collection.index(export, name="shop")
    assert (report.held, report.embedded) == ([], 0)
    assert items(collection) == {(str(n), f"{n}.png"): keys[str(n), f"{n}.png"] for n in range(60)}
    assert collection.marked(keys["0", "0.png"]) == ([keys["1", "1.png"]], [])


def test_another_product_with_an_old_picture_is_a_new_item(collection, table):
    index_without_layouts(collection, table("id,image", ["A,0.png"]))
    report = collection.index(table("id,image", ["B,0.png"]), name="shop")
    assert (report.added, report.removed) == (1, 1)


def test_the_work_of_renaming_grows_with_the_items_and_no_faster(collection, table):
    def steps(size):
        rows = [f"{number},0.png,0,0,{10 + number % 30},{10 + number // 30}" for number in range(size)]
        export = table("code,image,x_1,y_1,x_2,y_2", rows)
        collection.index(export, name="shop", id_column="", allow_removals=True)
        counter = itertools.count()
        collection._db.connection.set_progress_handler(lambda: next(counter) < 0, 100)
        assert collection.index(export, name="shop", id_column="code").added == 0
        total = next(counter)
        collection.remove(source="shop")
        return total

    assert steps(50) * 5 > steps(200)
