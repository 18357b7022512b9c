"""Products with variants: which picture shows which, deltas, changes to one item, and exports."""

import csv
import os
import random
from pathlib import Path

import pytest
from samples import clustered, draw

import lookalike
from lookalike import Item
from lookalike.errors import ConflictError, LookalikeError, MissingItemError

QUERY = clustered(1, 24)[0]
SHOPIFY = ["Handle", "Title", "Status", "Option1 Name", "Option1 Value", "Variant SKU", "Variant Inventory Qty"]
SHOPIFY += ["Variant Price", "Image Src", "Variant Image"]
STOCK = "Variant Inventory Qty"
SIZES = [
    ["id", "title", "image", "sku", "size", "price", "stock"],
    ["HS", "Harbour Shirt", "0.png", "HS-S", "S", 20, 0],
    ["HS", "Harbour Shirt", "0.png", "HS-M", "M", 45, 5],
    ["MS", "Meadow Skirt", "1.png", "MS-S", "S", 22, 9],
]
CAPS = [
    SHOPIFY,
    ["cap", "Quay Cap", "active", "Color", "White", "QC-W", 3, 15, "0.png", "1.png"],
    ["cap", "", "", "", "Black", "QC-B", 2, 17, "1.png", "2.png"],
    ["cap", "", "", "", "", "", "", "", "2.png", ""],
]


@pytest.fixture
def write(photos):
    def write_table(rows, name="shop.csv"):
        with open(photos / name, "w", newline="") as file:
            csv.writer(file).writerows(rows)
        return photos / name

    return write_table


def ids(collection, *where):
    return {match.id for match in collection.search(QUERY, 100, where=where)}


def pictures(collection, product, *where):
    """Return the names of a product's pictures that pass, through the store and through the index."""
    names = {Path(match.path).name for match in collection.items(Item(product), where=where)}
    found = collection.search(QUERY, 100, where=[*where, f"id={product}"], group_by="path")
    assert {Path(match.path).name for match in found} == names
    return names


def stocks(collection, sku="sku", stock="stock"):
    found = {}
    for match in collection.search(QUERY, 100, group_by="path"):
        is_products = not any(stock in variant for variant in match.variants)
        for variant in match.variants or [match.metadata]:
            found[variant[sku]] = (match.metadata if is_products else variant).get(stock)
    return found


def test_all_conditions_hold_for_one_variant_which_the_match_names(collection, write):
    collection.index(write(SIZES))
    assert ids(collection, "size=S", "stock>0") == {"MS"}
    assert ids(collection, "price>=30", "price<=40") == set()
    assert ids(collection, "size!=S") == {"HS"}
    [shirt] = collection.search(QUERY, where=["id=HS"])
    assert shirt.metadata["size"] == ["S", "M"]
    [shirt] = collection.search(QUERY, where=["id=HS", "stock>0"])
    assert shirt.variants == [shirt.variant] == [{"sku": "HS-M", "size": "M", "price": 45, "stock": 5}]
    assert shirt.metadata == {"title": "Harbour Shirt", **shirt.variant}


def test_an_export_changes_adds_and_removes_variants_and_embeds_nothing(collection, write):
    collection.index(write(SIZES))
    assert collection.index(write(SIZES)).unchanged == 2
    assert ids(collection, "size=S", "stock>0") == {"MS"}
    restocked = [SIZES[0], [*SIZES[1][:-1], 4], SIZES[3], ["MS", "Meadow Skirt", "", "MS-L", "L", 22, 1]]
    report = collection.index(write(restocked))
    assert (report.updated, report.embedded, report.skipped) == (2, 0, [])
    assert stocks(collection) == {"HS-S": 4, "MS-S": 9, "MS-L": 1}
    assert ids(collection, "size=M") == set()


def test_a_products_rows_need_not_follow_each_other(collection, photos):
    rng = random.Random(0)
    rows = [
        {
            "id": f"p{number}",
            "image": rng.choice([photos / "0.png", photos / "1.png", None]),
            "size": size,
            "kind": number,
        }
        for number in range(150)
        for size in [*range(rng.randint(1, 6)), 0]
    ]
    collection.index(rows, name="shop")
    together = [collection.items(Item(f"p{number}")) for number in range(150)]
    assert sum(len(match.variants) > 1 for matches in together for match in matches) > 100

    places = [0]
    while len(places) < len(rows):
        places.append(places[-1] + rng.choice([0, 0, 30]))
    scattered = sorted(zip(places, rows, strict=True), key=lambda pair: pair[0] + 17 * (pair[1]["kind"] % 5))
    report = collection.index([row for _, row in scattered], name="shop")
    assert (report.added, report.updated, report.removed) == (0, 0, 0)
    assert [collection.items(Item(f"p{number}")) for number in range(150)] == together


def test_a_variant_is_shown_by_its_own_picture_or_if_that_is_gone_by_the_gallery(collection, write, photos):
    collection.index(write(CAPS))
    assert pictures(collection, "cap", f"{STOCK}>0") == {"0.png", "1.png", "2.png"}
    assert pictures(collection, "cap", "Variant SKU=QC-W") == {"1.png"}
    assert pictures(collection, "cap", "Color!=White") == {"2.png"}
    [black] = collection.items(Item("cap"), where="Color=Black")
    collection.remove(Item(key=black.key))
    assert pictures(collection, "cap", "Color=Black") == {"0.png"}
    collection.index()
    assert pictures(collection, "cap", "Color=Black") == {"2.png"}
    photos.rename(photos.with_name("moved"))
    collection.relocate(photos, photos.with_name("moved"))
    assert pictures(collection, "cap", "Color=Black") == {"2.png"}


def test_random_shops_and_deltas_agree_with_a_plain_loop(collection, write):
    rng = random.Random(0)
    names = ["0.png", "1.png", "2.png", "3.png"]
    shop = {
        f"p{number}": [
            {"sku": f"p{number}-{size}", "size": size, "stock": rng.randrange(3), "own": rng.choice(["", *names[:3]])}
            for size in rng.sample(["S", "M", "L", "XL"], rng.randint(1, 4))
        ]
        for number in range(25)
    }
    galleries = {name: rng.choice(names) for name in shop}
    rows = [
        [
            name,
            name,
            "active",
            "Size",
            variant["size"],
            variant["sku"],
            variant["stock"],
            9,
            galleries[name],
            variant["own"],
        ]
        for name, variants in shop.items()
        for variant in variants
    ]
    collection.index(write([SHOPIFY, *rows]), name="shop")

    def expected(name, passing):
        owned = {variant["own"] for variant in shop[name]} - {""}
        gallery = {galleries[name]} - owned
        shown = set().union(
            *({variant["own"]} if variant["own"] else gallery or {galleries[name]} for variant in passing)
        )
        return shown | gallery if owned <= shown and len(passing) >= min(2, len(shop[name])) else shown

    for _ in range(6):
        for size in ["S", "M", "none"]:
            where = [f"Size!={size}", f"{STOCK}>0"]
            found = {}
            for match in collection.search(QUERY, 100, where=where, group_by="id"):
                found[match.id] = pictures(collection, match.id, *where)
                assert all(variant[STOCK] > 0 and variant["Size"] != size for variant in match.variants)
            passing = {name: [v for v in shop[name] if v["size"] != size and v["stock"]] for name in shop}
            assert found == {name: expected(name, variants) for name, variants in passing.items() if variants}
        changed = rng.sample([variant for variants in shop.values() for variant in variants], 10)
        for variant in changed:
            variant["stock"] = rng.randrange(3)
        delta = [["Variant SKU", STOCK], *([variant["sku"], variant["stock"]] for variant in changed)]
        assert not collection.index(write(delta, "delta.csv"), name="shop", append=True).skipped


@pytest.mark.parametrize(
    ("delta", "changed", "skipped_rows"),
    [
        ([["id", "stock"], ["HS", 1], ["nobody", 2]], {"HS-S": 1, "HS-M": 1}, [3]),
        ([["id", "stock"], ["HS-S", 7], ["MS-S", 0], ["HS-S", 8]], {"HS-S": 8, "MS-S": 0}, []),
        ([["sku", "stock"], ["HS-M", ""]], {"HS-M": None}, []),
        ([["id", "sku", "stock"], ["HS", "HS-M", 2], ["HS", "HS-XL", 2]], {"HS-M": 2}, [3]),
        ([["id", "size", "stock"], ["HS", "s", 3], ["HS", "XL", 4]], {"HS-S": 3}, [3]),
        ([["id", "size", "stock"], ["MS", "S", 1], ["MS", "L", 4]], {"MS-S": 1}, [3]),
        ([["id", "image", "sku", "stock"], ["HS", "0.png", "HS-S", 6]], {"HS-S": 6}, []),
        ([["id", "image", "sku", "stock"], ["HS", "2.png", "HS-XL", 6]], {"HS-XL": 6}, []),
    ],
)
def test_a_delta_changes_just_the_variants_that_it_means(collection, write, delta, changed, skipped_rows):
    collection.index(write(SIZES), name="shop")
    report = collection.index(write(delta, "delta.csv"), name="shop", append=True)
    assert stocks(collection) == {"HS-S": 0, "HS-M": 5, "MS-S": 9} | changed
    assert [skipped.row for skipped in report.skipped] == skipped_rows
    assert ids(collection, "size=S", "price=20", "title=Harbour Shirt") == {"HS"}


def test_id_and_stock_mean_a_shops_own_columns(collection, write):
    rows = [
        ["ID", "Type", "SKU", "Name", "Stock", "Regular price", "Images", "Parent"],
        [10, "variable", "HS", "Shirt", "", "", "0.png", ""],
        [11, "variation", "HS-S", "Shirt - S", 0, 40, "", "HS"],
        [12, "variation", "HS-M", "Shirt - M", 5, 45, "", "HS"],
    ]
    collection.index(write(rows), name="shop")
    collection.index(write([["id", "qty"], [11, 7]], "delta.csv"), name="shop", append=True)
    assert stocks(collection, "SKU", "Stock") == {"HS-S": 7, "HS-M": 5}
    collection.change(collection.items(Item("10"))[0].key, {"price": 30}, variant="HS-M")
    assert stocks(collection, "SKU", "Regular price") == {"HS-S": 40, "HS-M": 30}


def test_a_delta_gives_one_variant_its_own_value_where_all_had_the_same(collection, write):
    collection.index(write([["id", "image", "sku", "price"], ["HS", "0.png", "A", 9], ["HS", "0.png", "B", 9]]))
    collection.index([{"id": "B", "price": 5}], name=collection.info().sources[0].name, append=True)
    assert stocks(collection, stock="price") == {"A": 9, "B": 5}


def test_a_change_lasts_until_the_table_is_named_again_or_is_new(collection, write):
    table = write(SIZES)
    collection.index(table)
    [shirt] = collection.items(Item("HS"))
    changed = collection.change(shirt.key, {"Stock": "2", "price": None}, variant="HS-S")
    assert changed.variant == {"sku": "HS-S", "size": "S", "stock": 2}
    collection.index()
    assert stocks(collection) == {"HS-S": 2, "HS-M": 5, "MS-S": 9}
    collection.index(table)
    assert stocks(collection)["HS-S"] == 0

    write([*SIZES[:-1], [*SIZES[-1][:-1], 100]])  # saved before the change, and not yet read
    collection.change(shirt.key, {"stock": 0})
    assert ids(collection, "stock>0") == {"MS"}
    collection.index()
    assert stocks(collection) == {"HS-S": 0, "HS-M": 5, "MS-S": 100}


def test_a_change_by_picture_sets_the_products_columns_and_the_stock_of_the_variants_shown(collection, write):
    collection.index(write(CAPS))
    [white] = collection.items(Item("cap"), where="Color=White")
    collection.change(white.key, {STOCK: 0, "Status": "draft"})
    assert stocks(collection, "Variant SKU", STOCK) == {"QC-W": 0, "QC-B": 2}
    assert ids(collection, "Status=active") == set()


def test_a_refused_change_changes_nothing(collection, write, photos):
    collection.index(write(SIZES), photos / "trip")
    [shirt] = collection.items(Item("HS"))
    with pytest.raises(MissingItemError, match="'HS' has no variant with the SKU 'MS-S'"):
        collection.change(shirt.key, {"stock": 1}, variant="MS-S")
    with pytest.raises(LookalikeError, match="stock"):
        collection.change(shirt.key, {"stock": "plenty"})
    with pytest.raises(ConflictError):
        collection.change(collection.items(Item(str(photos / "trip" / "4.png")))[0].key, {"stock": 1})
    assert collection.items(Item("HS")) == [shirt]


def test_only_pictures_that_were_once_public_under_the_same_filter_are_known(collection, write, photos):
    draft = ["skirt", "Meadow Skirt", "draft", "Size", "S", "MS", 9, 22, "3.png", ""]
    collection.index(write([*CAPS, draft]), name="shop")
    where = ["Status=active", f"{STOCK}>0"]
    collection.public_items(where).record()
    collection.index(write([["Handle", STOCK], ["cap", 0]], "delta.csv"), name="shop", append=True)
    caps = collection.items(Item("cap"))
    keys = [match.key for match in caps + collection.items(Item("skirt"))]
    assert collection.public_items(where).keys(keys) == [match.key for match in caps]
    assert collection.public_items(where[1:]).keys(keys) == keys[-1:]

    draw(photos / "0.png", 9)
    collection.index(write([SHOPIFY, [*CAPS[1][:2], "draft", *CAPS[1][3:]], *CAPS[2:], draft]), name="shop")
    assert collection.public_items(where).keys(keys) == [
        cap.key for cap in caps if os.path.basename(cap.path) != "0.png"
    ]


@pytest.mark.parametrize("name", ["out.npz", "out.parquet"])
@pytest.mark.parametrize("is_embedded", [False, True])
def test_exported_vectors_keep_their_variants(collection, write, tmp_path, tiny, name, is_embedded):
    table = write(CAPS)
    collection.index(table)
    if is_embedded:
        lookalike.embed(table, out=tmp_path / name, model=tiny)
    else:
        collection.export(tmp_path / name)
    with lookalike.Collection(tmp_path / "copy") as copy:
        copy.index(tmp_path / name)
        assert ids(copy, "Color=White", "Variant Price>16") == set()
        assert pictures(copy, "cap", "Variant Price>16") == {"2.png"}
        assert [match.variants for match in copy.items(Item("cap"))] == [
            match.variants for match in collection.items(Item("cap"))
        ]
        assert copy.index(tmp_path / name).unchanged == 3
