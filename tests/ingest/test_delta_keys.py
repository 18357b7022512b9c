"""Which product a delta's row means, and what a delta or a change may not do."""

import csv
from pathlib import Path

import pytest
from samples import clustered

from lookalike import Item
from lookalike.errors import LookalikeError

QUERY = clustered(1, 24)[0]
STOCK = "Variant Inventory Qty"
WOO = [
    ["ID", "Type", "SKU", "Name", "Stock", "Regular price", "Images", "Parent"],
    [101, "simple", "205", "Bag", 4, 1, "0.png", ""],
    [205, "simple", "12", "Cap", 4, 2, "1.png", ""],
    [10, "variable", "HD", "Hoodie", "", "", "2.png", ""],
    [11, "variation", "101", "Hoodie - S", 4, 3, "", "HD"],
    [12, "variation", "", "Hoodie - M", 4, 4, "", "HD"],
]
SHOPIFY = [
    ["Handle", "Title", "Option1 Name", "Option1 Value", "Variant SKU", STOCK, "Variant Price", "Image Src"],
    ["tee", "Tee", "Size", "S", "1001", 4, 1, "0.png"],
    ["tee", "", "", "M", "1002", 4, 2, ""],
    ["1002", "Cap", "Size", "S", "1001", 4, 3, "1.png"],
    ["bag", "Bag", "Size", "S", "BG", 4, 4, "2.png"],
    ["bag", "", "", "M", "BG", 4, 5, ""],
]


@pytest.fixture
def index(collection, photos):
    def index_rows(rows, *, append=False):
        path = photos / ("delta.csv" if append else "shop.csv")
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows(rows)
        return collection.index(path, name="shop", append=append)

    return index_rows


def changed_stocks(collection):
    """Return the stocks that are no longer 4, by their variants' prices."""
    variants = [variant for match in collection.search(QUERY, 100) for variant in match.variants]
    stocks = {one.get("Variant Price", one.get("Regular price")): one.get(STOCK, one.get("Stock")) for one in variants}
    return {price: stock for price, stock in stocks.items() if stock != 4}


@pytest.mark.parametrize(
    ("shop", "delta", "changed", "skipped_rows"),
    [
        (WOO, [["SKU", "Stock"], [205, 0], [101, 1], [12, 2], [10, 9]], {1: 0, 3: 1, 2: 2}, [5]),
        (WOO, [["ID", "Stock"], [205, 0], [101, 1], [12, 2], [11, 3]], {2: 0, 1: 1, 4: 2, 3: 3}, []),
        (WOO, [["ID", "SKU", "Stock"], ["", 205, 0], [11, 101, 1]], {1: 0, 3: 1}, []),
        (WOO, [["SKU", "Stock"], ["HD", 0]], {3: 0, 4: 0}, []),
        (WOO, [["ID", "SKU", "Stock"], [10, "HD", 0]], {3: 0, 4: 0}, []),
        (SHOPIFY, [["SKU", "On hand", "Available"], [1002, 9, 7]], {2: 7}, []),
        (SHOPIFY, [["SKU", "On hand"], [1002, 9]], {2: 9}, []),
        (SHOPIFY, [["SKU", "stock"], [1002, 0], [1001, 1], ["bag", 2]], {2: 0}, [3, 4]),
        (SHOPIFY, [["Handle", "stock"], [1002, 0], ["BG", 1]], {3: 0}, [3]),
        (SHOPIFY, [["id", "stock"], [1002, 0], ["bag", 1]], {4: 1, 5: 1}, [2]),
        (SHOPIFY, [["Handle", "Variant SKU", "stock"], [1002, 1001, 0]], {3: 0}, []),
        (SHOPIFY, [["Handle", "Option1 Value", "Variant SKU", "stock"], ["bag", "M", "BG", 0]], {5: 0}, []),
    ],
)
def test_a_deltas_header_says_what_its_keys_are(collection, index, shop, delta, changed, skipped_rows):
    index(shop)
    report = index(delta, append=True)
    assert changed_stocks(collection) == changed
    assert [skipped.row for skipped in report.skipped] == skipped_rows


@pytest.mark.parametrize(
    ("shop", "header", "key"),
    [(SHOPIFY, ["sku", "image"], "BG"), (WOO, ["SKU", "Images"], 205), (WOO, ["ID", "Images"], 11)],
)
def test_a_picture_under_a_variants_key_adds_no_product(collection, index, shop, header, key):
    index(shop)
    report = index([header, [key, "3.png"]], append=True)
    assert report.added == 0
    assert "belongs to the product" in report.skipped[0].reason


def test_a_delta_that_changes_nothing_says_why(index):
    index(SHOPIFY)
    [failure] = index([["sku", "stock"], ["nope", 1]], append=True).failed
    assert "no product or variant has the sku 'nope'" in failure
    assert "picture" not in failure.rpartition("delta.csv")[2]
    assert failure.startswith("no row of")


def test_a_folder_that_is_away_is_named_as_the_cause(collection, photos):
    collection.index(photos)
    photos.rename(photos.with_name("away"))
    assert collection.index().failed == [
        f"no picture was found, since {photos} is not there. If its drive is away, connect it"
    ]


def test_a_variant_with_no_picture_is_shown_by_no_others_but_the_first(collection, index):
    header = ["Handle", "Title", "Option1 Value", STOCK, "Image Src", "Variant Image"]
    index(
        [
            header,
            ["a", "A", "Blue", 0, "2.png", "2.png"],
            ["a", "", "Red", 0, "", "1.png"],
            ["a", "", "Green", 1, "", ""],
        ]
    )
    where = f"{STOCK}>0"
    for found in (collection.items(Item("a"), where=where), collection.search(QUERY, where=where, group_by="path")):
        assert [(Path(match.path).name, match.variant["Option1 Value"]) for match in found] == [("2.png", "Green")]


def test_a_change_keeps_a_columns_type_and_the_skus_apart(collection, index, photos):
    index(SHOPIFY)
    [tee] = collection.items(Item("tee"))
    for values in ({"Variant Price": [1, 2]}, {"price": "[1, 2]"}, {"Title": ["a", "b"]}, {"Variant SKU": "1002"}):
        with pytest.raises(LookalikeError, match=r"column|SKU"):
            collection.change(tee.key, values, variant="1001")
    with pytest.raises(LookalikeError, match="SKU"):
        collection.change(tee.key, {"Variant SKU": "both"})
    with pytest.raises(LookalikeError, match="number column"):
        collection.add(photos / "3.png", metadata={"Variant Price": [1, 2]})
    assert collection.items(Item("tee")) == [tee]
    assert [match.id for match in collection.search(QUERY, where="Variant Price<2")] == ["tee"]


@pytest.mark.parametrize("column", ["Available", "Available (not editable)", "On hand (current)"])
def test_shopifys_inventory_export_sets_the_stock_of_all_locations(collection, index, column):
    index(SHOPIFY)
    rows = [
        ["Handle", "Title", "Option1 Name", "Option1 Value", "SKU", "Location", "Committed", column],
        ["tee", "Tee", "Size", "S", "1001", "Quay", 1, 5],
        ["tee", "Tee", "Size", "M", "1002", "Quay", 0, "not stocked"],
        ["tee", "Tee", "Size", "S", "1001", "Depot", 2, 5],
        ["bag", "Bag", "Size", "M", "", "Quay", 0, 1],
        ["bag", "Bag", "Size", "M", "", "Depot", 0, 2],
    ]
    for _ in range(2):
        report = index(rows, append=True)
        assert (report.skipped, report.odd_cells) == ([], [])
        assert changed_stocks(collection) == {1: 10, 2: 0, 5: 3}


@pytest.mark.parametrize("odd", ["backorder", "[1, 2]"])
def test_a_deltas_odd_cells_have_no_value_however_many_they_are(collection, index, odd):
    index(WOO)
    report = index([["ID", "Stock"], [101, odd], [205, odd], [11, 9]], append=True)
    assert [cell.row for cell in report.odd_cells] == [2, 3]
    assert len(index([["ID", "Stock"], [12, odd]], append=True).odd_cells) == 1
    assert changed_stocks(collection) == {1: None, 2: None, 3: 9, 4: None}
    assert [match.id for match in collection.search(QUERY, where="Stock>0")] == ["10"]
