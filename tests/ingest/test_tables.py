"""Products, nightly exports and records, through a collection."""

import io
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from samples import counts, draw, everything, picture

import lookalike
from lookalike.errors import SourceError, UsageError


@pytest.fixture
def export(tmp_path):
    """Writes a table beside the pictures 0.png to 9.png."""
    for number in range(10):
        draw(tmp_path / "shop" / f"{number}.png", number)

    def write(*lines, name="export.csv"):
        (tmp_path / "shop" / name).write_text("\n".join(lines) + "\n")
        return tmp_path / "shop" / name

    return write


def metadata(collection):
    return {name: match.metadata for name, match in everything(collection).items()}


def test_a_product_is_one_result_shown_by_its_best_picture(collection, export):
    collection.index(export("id,image,image_2,brand", "007,0.png,1.png,A", "007,2.png,,A", "8,3.png,,a", "9,4.png,,B"))
    found = collection.search(picture(1))
    assert sorted(match.id for match in found) == ["007", "8", "9"]
    assert (found[0].id, os.path.basename(found[0].path)) == ("007", "1.png")
    assert [match.id for match in collection.search(picture(1), group_by="Brand")] == ["007", "9"]
    assert len(collection.search(picture(1), group_by="path")) == 5
    assert collection.remove("007") == 3


def test_k_products_come_out_when_one_has_most_pictures(collection, export):
    boxes = [f"many,0.png,0,0,{48 - n % 7},{40 - n // 7}" for n in range(49)]
    collection.index(export("id,path,x_1,y_1,x_2,y_2", *boxes, "b,1.png,,,,", "c,2.png,,,,"))
    assert len(collection.search(picture(0), k=3)) == 3


def test_a_box_is_embedded_alone(collection, export):
    table = export("id,path,x_1,y_1,x_2,y_2", "a,0.png,0,0,24,20", "b,0.png,24,20,48,40", "c,0.png,90,90,99,99")
    report = collection.index(table)
    best = collection.search(picture(0).crop((24, 20, 48, 40)))[0]
    assert (best.id, best.box, best.score) == ("b", (24, 20, 48, 40), pytest.approx(1, abs=1e-3))
    assert (report.skipped[0].row, "outside the picture" in report.skipped[0].reason) == (4, True)


def test_variants_that_share_a_picture_are_found_by_any_of_their_values(collection, export):
    collection.index(export("id,path,size,price", "a,0.png,S,10", "a,0.png,M,10", "b,1.png,S,30"))
    assert metadata(collection)["a"] == {"size": ["S", "M"], "price": 10}
    assert list(everything(collection, where="size=M")) == ["a"]
    assert counts(collection.index()) == (0, 0, 0, 2)


def test_tomorrows_export_updates_a_named_source(collection, export):
    monday = export("sku,price", "0,10", "1,20", "2,30", name="monday.csv")
    collection.index(monday, name="shop", path_template="{sku}.png", id_column="sku")
    monday.unlink()
    report = collection.index(export("SKU,Price", "0,10", "1,25", "3,40", name="tuesday.csv"), name="shop")
    assert (counts(report), report.embedded) == ((1, 1, 1, 1), 1)
    assert metadata(collection) == {"0": {"price": 10}, "1": {"price": 25}, "3": {"price": 40}}
    assert counts(collection.index()) == counts(collection.index("shop")) == (0, 0, 0, 3)


def test_a_delta_changes_only_its_own_rows_and_columns(collection, export):
    collection.index(export("id,path,size,price,sale", "a,0.png,M,10,yes", "b,1.png,42,20,yes"))
    delta = export("id,path,size,sale", "b,1.png,43,", "c,2.png,44,no", name="delta.csv")
    assert counts(collection.index(delta, append=True)) == (1, 1, 0, 0)
    assert counts(collection.index(delta, append=True)) == (0, 0, 0, 2)
    expected = {
        "a": {"size": "M", "price": 10, "sale": "yes"},
        "b": {"size": "43", "price": 20},
        "c": {"size": "44", "sale": "no"},
    }
    assert metadata(collection) == expected
    collection.index()  # the older full export must not undo the delta
    assert metadata(collection) == expected
    report = collection.index(export("id,path,price", "a,0.png,ask", name="odd.csv"), append=True)
    assert [cell.row for cell in report.odd_cells] == [2]
    assert metadata(collection) == expected | {"a": {"size": "M", "sale": "yes"}}
    export("id,path,price", "a,0.png,11")
    assert counts(collection.index()) == (0, 1, 2, 0)
    assert collection.info().columns == {"price": "number"}


@pytest.mark.parametrize(("rows", "left", "held"), [(300, 239, 61), (300, 240, 0), (100, 49, 51), (100, 50, 0)])
def test_a_cut_off_export_does_not_empty_the_shop(collection, export, rows, left, held):
    def table(rows, price):
        return export("id,path,price", *(f"{number},0.png,{price}" for number in range(rows)))

    collection.index(table(rows, 1))
    report = collection.index(table(left, 2))
    assert (report.updated, report.removed) == (left, rows - left - held)
    assert sum(one.items for one in report.held) == held
    assert collection.index(allow_removals=True).removed == held
    assert collection.info().items == left


def test_a_row_that_cannot_be_used_is_reported_and_its_product_stays(collection, export):
    collection.index(export("id,path,price", "a,0.png,1", "b,1.png,1", "c,2.png,1"))
    report = collection.index(export("id,path,price", "a,gone.png,2", "", "b,,2", "c,2.png,2,50"))
    assert [(one.row, one.reason[:10]) for one in report.skipped] == [
        (2, "not found"),
        (4, "no picture"),
        (5, "4 cells un"),
    ]
    assert report.removed == 0
    assert metadata(collection)["a"] == {"price": 2}


def test_a_broken_table_changes_nothing_and_does_not_hold_up_the_others(collection, export, photos):
    collection.index(export("id,path", "a,0.png", "b,1.png"), photos)
    table = export("id,path", "c,2.png", '"d,3.png')
    with pytest.raises(SourceError, match=r"export\.csv, row 3"):
        collection.index(table)
    draw(photos / "new.png", 40)
    report = collection.index()
    assert (report.added, report.removed, len(report.failed)) == (1, 0, 1)


def test_the_databases_work_grows_with_the_rows_and_no_faster(collection, export):
    def steps(rows):
        def table(day):  # a quarter each: another price, another path, a lost picture, another id
            changes = [
                ("", "0.png", day),
                ("", f"copy{day}.png", 0),
                ("", ["1.png", "gone.png"][day], 0),
                (day, "2.png", 0),
            ]
            return export("id,path,price", *("{}-{},{},{}".format(n, *changes[n % 4]) for n in range(rows)))

        for day in (0, 1):
            draw(table(day).parent / f"copy{day}.png", 3)
        collection.index(table(0), allow_removals=True)
        counter = itertools.count()
        collection._db.connection.set_progress_handler(lambda: next(counter) < 0, 100)
        assert counts(collection.index(table(1), allow_removals=True)) == (rows / 4, rows / 2, rows / 4, 0)
        return next(counter)

    assert steps(200) * 5 > steps(800)


def test_a_moved_shop_is_followed(collection, export, tmp_path):
    table = export("id,path", "a,0.png", "b,1.png")
    collection.index(table, name="shop")
    table.parent.rename(tmp_path / "moved")
    assert collection.relocate("shop", tmp_path / "moved") == 2
    report = collection.index()
    assert (counts(report), report.embedded) == ((0, 0, 0, 2), 0)


def test_a_data_frame_keeps_its_types(collection, photos):
    frame = pandas.DataFrame(
        {
            "id": [7, 8],
            "path": [photos / "0.png", photos / "1.png"],
            "price": [1.5, np.nan],
            "added": pandas.to_datetime(["2024-03-01", None]),
            "stock": pandas.array([True, None], "boolean"),
            "tags": [["a", "b"], []],
        }
    )
    collection.index(frame.set_index("id"))
    first = {"price": 1.5, "added": "2024-03-01", "stock": True, "tags": ["a", "b"]}
    assert metadata(collection) == {"7": first, "8": {}}


def test_records_add_up_unless_they_are_named(collection, photos):
    def records(*numbers):
        return ({"id": number, "path": photos / f"{number}.png"} for number in numbers)

    collection.index(records(0))
    assert counts(collection.index(records(1))) == (1, 0, 0, 0)
    collection.index(records(2, 3), name="feed")
    assert counts(collection.index(records(3), name="feed")) == (0, 0, 1, 1)
    assert counts(collection.index()) == (0, 0, 0, 0)
    with pytest.raises(UsageError, match="Did you mean 'path_column'"):
        collection.index(records(0), path_colum="path")


def test_pictures_in_memory_are_kept_inside_the_collection(collection, other_tiny, tmp_path):
    jpeg = io.BytesIO()
    picture(2).save(jpeg, "JPEG")
    records = [{"id": "a", "image": picture(0)}, {"id": "b", "image": np.asarray(picture(1))}]
    assert collection.index(records).added == 2
    report = collection.index([jpeg.getvalue(), b"junk"])
    assert (report.added, report.skipped[0].row) == (1, 2)
    collection.close()

    with lookalike.Collection(shutil.move(collection.folder, tmp_path / "moved")) as moved:
        assert moved.reindex(other_tiny).embedded == 3
        best = moved.search(picture(1))[0]
        assert (best.id, os.path.exists(best.path)) == ("b", True)
        moved.remove("b")
        assert len(list((moved.folder / ".pictures").iterdir())) == 2


def test_many_rows_of_one_picture_pool_their_values_in_order(collection, photos):
    rows = [{"path": photos / "0.png", "text": f"row {n}", "size": n % 3, "brand": "a"} for n in range(20_000)]
    assert collection.index(rows).added == 1
    (match,) = everything(collection).values()
    assert match.captions == [row["text"] for row in rows]
    assert (match.metadata["size"], match.metadata["brand"]) == ([0, 1, 2], "a")


def test_a_generator_may_use_the_collection_that_it_feeds(collection, photos):
    collection.index(photos)

    def records():
        for number in range(450):
            match = collection.browse(1, offset=number % 6)[0][0]
            (found,) = collection.items(lookalike.Item(match.id), where="width>0")
            nearest = collection.search(Path(found.path), k=1)[0]
            if number == 300:
                collection.add(picture(50), "upload")
            yield {"id": f"copy-{number}", "path": nearest.path, "items": collection.info().items}

    assert collection.index(records(), name="copies").added == 450
    assert collection.browse(where="items=6")[1] == 300
    assert collection.info().items == 457


def test_a_search_result_can_be_removed(collection, photos):
    collection.index(photos)
    first, *others = collection.search("red", k=3)
    assert (collection.remove(first), collection.remove(others), collection.info().items) == (1, 2, 3)
