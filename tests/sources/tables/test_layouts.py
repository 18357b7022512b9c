"""Shops' exports, indexed as they are."""

import csv
import io
import os
import random

import numpy as np
import pytest
from samples import everything, picture

from lookalike.datasets.dataset import read_dataset
from lookalike.errors import SourceError
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.picture_paths import PathResolver

OLD_HEADER = (
    "Handle,Title,Body (HTML),Vendor,Tags,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,"
    "Variant Barcode,Image Src,Image Position,Variant Image,Status"
)
NEW_HEADER = (
    "URL handle,Title,Description,Vendor,Tags,Option1 name,Option1 value,SKU,Inventory quantity,Price,"
    "Barcode,Product image URL,Image position,Variant image URL,Status"
)
SHOPIFY_ROWS = """
    tee,Dune Tee,"<p class=""x"">Light,
    thin</p>",Aster,"linen, beach; pool",Size,S,T-S,0,20.00,'0098765432109,a.png,1,,active
    tee,,,,,,M,T-M,4,20.00,,b.png,2,,
    tee,,,,,,L,T-L,6,25.00,,,,,
    hat,Reef Hat,,Birch,linen,Colour,Sand,H-S,2,12.00,,c.png,1,d.png,active
    hat,,,,,,Ink,H-I,0,14.00,,d.png,2,c.png,
    hat,,,,,,,,,,,e.png,3,,
    bag,Cove Bag,,Aster,,Title,Default Title,B-1,8,30.00,,f.png,1,,draft
    bag,,,,,,,,,,,g.png,2,,
"""
WOOCOMMERCE = r"""
    ID,Type,SKU,Name,Published,In stock?,Stock,Sale price,Regular price,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s)
    1,variable,T,Dune Tee,1,1,,,,"Tops > Tees, Sun\, sea","a.png, b.png",,Size,"S, M"
    4,variable,,Reef Hat,1,1,7,,,Hats,c.png,,Colour,"Sand, Ink"
    7,simple,B-1,Cove Bag,'-1,1,8,,30,Bags,f.png,,,
    8,variable,K,Kelp Scarf,-1,1,,,,Scarves,g.png,,Size,S
    2,variation,T-S,Dune Tee - S,1,0,0,,20,,,T,Size,S
    3,variation,T-M,Dune Tee - M,1,1,4,18,25,,,T,Size,M
    5,variation,H-S,Reef Hat - Sand,1,1,parent,,12,,c.png,id:4,Colour,Sand
    6,variation,,Reef Hat - Ink,0,backorder,0,,14,,d.png,id:4,Colour,Ink
    9,variation,K-S,Kelp Scarf - S,1,1,1,,60,,,K,Size,S
"""  # noqa: E501
MAGENTO = """
    sku,store_view_code,name,product_online,visibility,price,base_image,additional_attributes,qty,additional_images,configurable_variations
    B-1,fr,Sac,,,,,,,,
    H-S,,Reef Hat-Sand,1,Not Visible Individually,12.000000,/c.png,"colour=Sand,care=Wash, then dry",2.0000,,
    H-I,,Reef Hat-Ink,1,Not Visible Individually,14.000000,/d.png,,0.0000,,
    H,,Reef Hat,1,"Catalog, Search",,/c.png,,0.0000,"/c.png,/e.png","sku=H-S,colour=Sand|sku=H-I,colour=Ink"
    B-1,,Cove Bag,1,"Catalog, Search",30.000000,no_selection,,8.0000,/f.png,
"""
GOOGLE_ITEM = """
    <g:id>H-S</g:id><title><![CDATA[Hat & Cord]]></title><g:image_link>c.png</g:image_link>
    <g:additional_image_link>d.png</g:additional_image_link><g:additional_image_link>e.png</g:additional_image_link>
    <g:price>12.00 EUR</g:price><g:shipping><g:country>DE</g:country><g:price>3.00 EUR</g:price></g:shipping>
"""
GOOGLE_NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'


def kept(collection, *conditions):
    return sorted(everything(collection, where=list(conditions)))


def pictures(collection, *conditions):
    found = collection.search(np.ones(collection.info().dimensions), k=100, where=list(conditions), group_by="path")
    return sorted(os.path.basename(match.path) for match in found)


def products(entries):
    """Each product's pictures and variants, in no order."""
    found = {}
    for entry in entries:
        found.setdefault(entry.id, set()).update([(entry.location, str(sorted(entry.metadata.items())))])
        found[entry.id].update(str((one.sku, sorted(one.metadata.items()), one.locations)) for one in entry.variants)
    return found


@pytest.mark.parametrize("header", [OLD_HEADER, NEW_HEADER], ids=["old", "new"])
def test_shopify(collection, export, caplog, header):
    sku, stock, _, barcode = header.split(",")[7:11]
    report = collection.index(export(header + SHOPIFY_ROWS))
    assert (report.added, report.skipped) == (7, [])
    assert "export of Shopify" in caplog.text
    assert kept(collection) == ["bag", "hat", "tee"]
    assert kept(collection, "Status=active", f"{stock}>0") == kept(collection, "Status!=draft") == ["hat", "tee"]
    assert kept(collection, "Tags=linen") == ["hat", "tee"]
    assert kept(collection, "Size=S", f"{stock}>0") == []
    assert kept(collection, "Size=L", f"{stock}>0") == ["tee"]
    assert pictures(collection, "Vendor=Aster") == ["a.png", "b.png", "f.png", "g.png"]
    assert pictures(collection, f"{sku}=H-S") == ["d.png"]
    assert pictures(collection, f"{sku}=H-I") == ["c.png"]
    tee = collection.search(picture(1))[0]
    assert (tee.metadata["Title"], tee.metadata["Tags"]) == ("Dune Tee", ["linen", "beach; pool"])
    assert [variant[sku] for variant in tee.variants] == ["T-S", "T-M", "T-L"]
    assert tee.variants[0][barcode] == "0098765432109"


def test_woocommerce(collection, export):
    report = collection.index(export(WOOCOMMERCE))
    assert (report.skipped, report.odd_cells) == ([], [])
    assert kept(collection) == ["1", "4", "7", "8"]
    assert kept(collection, "Regular price<50", "Published=1") == ["1", "4"]
    assert kept(collection, "Published=1", "SKU=K-S") == []  # its product is a draft
    assert kept(collection, "Published=1", "Colour=Ink") == []  # it is switched off
    assert kept(collection, "Size=M", "In stock?=1", "Sale price<20") == ["1"]
    assert kept(collection, "Size=S", "In stock?=1", "Published=1") == []
    assert pictures(collection, "Colour=Sand", "Stock=7") == ["c.png"]
    tee = everything(collection)["1"].metadata
    assert (tee["Name"], tee["Categories"], tee["Regular price"]) == ("Dune Tee", ["Tops > Tees", "Sun, sea"], [20, 25])


def test_woocommerce_in_another_language(export, read):
    german = "ID,Typ,Artikelnummer,Name,Veröffentlicht,Vorrätig?,Lager,Angebotspreis,Regulärer Preis,Kategorien,Bilder,"
    german += "Übergeordnetes Produkt,Attribut 1 Name,Attribut 1 Wert(e)\n"
    entries, report = read(export(german + WOOCOMMERCE.split("\n", 2)[2]))
    assert (report.layout, report.roles["price"]) == ("woocommerce", "Regulärer Preis")
    assert [(one.sku, one.metadata["Size"]) for one in entries[0].variants] == [("T-S", "S"), ("T-M", "M")]


def test_magento(collection, export):
    assert collection.index(export(MAGENTO)).skipped == []
    assert pictures(collection) == ["c.png", "d.png", "e.png", "f.png"]
    found = everything(collection)
    assert {name: match.metadata["name"] for name, match in found.items()} == {"H": "Reef Hat", "B-1": "Cove Bag"}
    assert found["B-1"].metadata["name_fr"] == "Sac"
    assert kept(collection, "colour=Ink", "qty>0") == []
    assert pictures(collection, "colour=Ink", "price=14") == ["d.png"]
    (hat,) = everything(collection, where="sku=H-S").values()
    assert (hat.metadata["visibility"], hat.variant["care"]) == ("Catalog, Search", "Wash, then dry")


def test_a_magento_variant_may_belong_to_two_products(export, read):
    entries, _ = read(export(MAGENTO + 'SET,,Beach Set,1,Catalog,,/g.png,,0,,"sku=H-I,colour=Ink"'))
    skus = {entry.id: [variant.sku for variant in entry.variants] for entry in entries if entry.variants}
    assert skus == {"B-1": ["B-1"], "H": ["H-S", "H-I"], "SET": ["H-I"]}


@pytest.mark.parametrize("text", [OLD_HEADER + SHOPIFY_ROWS, WOOCOMMERCE, MAGENTO], ids=["shopify", "woo", "magento"])
def test_the_order_of_rows_does_not_matter(export, read, text):
    table = export(text)
    expected = products(read(table)[0])
    header, *rows = csv.reader(io.StringIO(table.read_text()))
    for seed in range(10):
        random.Random(seed).shuffle(rows)
        assert products(read(export([header, *rows]))[0]) == expected


def test_etsy(collection, export):
    table = """
        TITLE,PRICE,CURRENCY_CODE,QUANTITY,TAGS,MATERIALS,IMAGE1,IMAGE2,VARIATION 1 NAME,VARIATION 1 VALUES,SKU
        Dune Tee,20.00,GBP,5,"linen,beach_top",linen,a.png,b.png,Size,"S,M","T-S,T-M"
        Cove Bag,30.00,GBP,1,jute,jute,f.png,,,,
        Cove Bag,35.00,GBP,1,jute,jute,g.png,,,,
    """
    collection.index(export(table))
    assert kept(collection) == ["Cove Bag (f.png)", "Cove Bag (g.png)", "Dune Tee"]
    tee = everything(collection, where="Size=M")["Dune Tee"].metadata
    assert (tee["TAGS"], tee["VARIATION 1 VALUES"], tee["SKU"]) == (["linen", "beach_top"], ["S", "M"], ["T-S", "T-M"])


def test_a_google_feed(collection, export):
    table = """
        id|title|link|image link|additional_image_link|additional_image_link|availability|price|sale_price|gtin
        T|Tee|https://shop.example/t|a.png|b.png,c.png|d.png|in stock|20.00 USD|18.00 USD|4012345678901
        H|Hat|https://shop.example/h|e.png|||in_stock|9.00 USD||4012345678918
        B|Bag|https://shop.example/b|f.png|||out of stock|1,300.00 USD||4012345678925
    """
    assert collection.index(export(table.replace("|", "\t"), "feed.tsv")).added == 6
    assert kept(collection, "price<100") == kept(collection, "price<100 USD") == ["H", "T"]
    assert kept(collection, "availability=in_stock") == kept(collection, "availability=In stock") == ["H", "T"]
    tee = everything(collection, where="sale_price<19")["T"].metadata
    assert (tee["gtin"], tee["price"], tee["price_currency"]) == ("4012345678901", 20, "USD")


@pytest.mark.parametrize(
    ("cells", "titles"),
    [
        (['"Dune" Tee', 'Belt 32"'], ['"Dune" Tee', 'Belt 32"']),
        (['"Dune Tee', 'Belt 32"'], ['"Dune Tee', 'Belt 32"']),
        (['"Dune ""Tee"""', '"Belt,\n\n32"""'], ['Dune "Tee"', 'Belt,\n\n32"']),  # as a spreadsheet saves it
        (['"Dune\tTee"', "Belt"], ["Dune\tTee", "Belt"]),
    ],
)
@pytest.mark.parametrize("row", ["{0}\t{1}\t{2}", "{0}\t{2}\t{1}"], ids=["middle", "last"])
def test_a_google_feed_need_not_quote_its_cells(export, read, cells, titles, row):
    rows = [("id", "title", "image_link"), ("T", cells[0], "a.png"), ("B", cells[1], "b.png")]
    entries, _ = read(export("\n".join(row.format(*one) for one in rows), "feed.txt"))
    assert [entry.metadata["title"] for entry in entries] == titles


@pytest.mark.parametrize(
    "feed",
    [
        f"<rss {GOOGLE_NAMESPACE}><channel><title>S</title><item><link>/h</link>{GOOGLE_ITEM}</item></channel></rss>",
        f'<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE_NAMESPACE}><entry><id>urn:1</id>'
        f'<link rel="edit" href="/edit"/><link href="/h"/>{GOOGLE_ITEM}</entry></feed>',
    ],
    ids=["rss", "atom"],
)
def test_a_google_feed_in_xml(export, read, feed):
    entries, report = read(export(feed, "feed.xml"))
    assert [(entry.id, entry.location) for entry in entries] == [("H-S", "c.png"), ("H-S", "d.png"), ("H-S", "e.png")]
    expected = {"title": "Hat & Cord", "link": "/h", "price": 12, "price_currency": "EUR", "shipping": "DE:3.00 EUR"}
    assert (entries[0].metadata, report.layout) == (expected, "google")


def test_a_plain_table_has_a_title_and_ids_by_their_usual_names(collection, export, read):
    table = export("SKU,Name,image,price\nNL-0471,Reef Hat,a.png,12\nNL-0473,Reef Hat Trio,a.png,30")
    assert read(table)[1].roles == {"id": "SKU", "sku": "SKU", "title": "Name", "price": "price"}
    collection.index(table)
    assert {name: match.metadata["price"] for name, match in everything(collection).items()} == {
        "NL-0471": 12,
        "NL-0473": 30,
    }
    assert kept(collection, "sku=NL-0473") == ["NL-0473"]
    assert collection.search("NL-0473")[0].id == collection.search("Reef Hat Trio")[0].id == "NL-0473"


def test_rows_that_repeat_an_id_are_variants_even_with_no_picture(collection, export):
    table = "id,image,size,price,stock\nT,a.png,38,20,0\nT,a.png,40,45,5\nT,,XL,50,1\nB,b.png,38,22,9\nTotal,,,many,15"
    assert [one.row for one in collection.index(export(table)).skipped] == [6]
    assert kept(collection, "size=38", "stock>0") == ["B"]
    assert kept(collection, "price>=30", "price<=40") == []
    assert kept(collection, "size=XL") == ["T"]


def test_options_win_over_a_layout(export, read):
    table = export(OLD_HEADER + SHOPIFY_ROWS)
    entries, _ = read(table, id_column="Variant SKU")
    hats = [(entry.id, entry.location) for entry in entries if entry.metadata["Title"] == "Reef Hat"]
    assert hats == [("H-S", "d.png"), ("H-I", "c.png")]
    assert [entry.location for entry in read(table, path_column=["Variant Image"])[0]] == ["d.png", "c.png"]
    assert read(table, title_column="Vendor")[1].roles["title"] == "Vendor"
    assert read(table, column_type=["Tags=text"])[0][0].metadata["Tags"] == "linen, beach; pool"
    assert not any(entry.variants for entry in read(table, layout="plain")[0])
    assert products(read(table, id_column="Handle")[0]).keys() == {"tee", "hat", "bag"}


def test_a_product_with_no_picture_is_skipped_once(export, read):
    _, report = read(export("Handle,Title,Option1 Value,Image Src\nnet,Net,S,\nnet,,M,\nhat,Hat,S,a.png"))
    assert ([one.row for one in report.skipped], report.skipped_ids) == ([2], {"net"})


@pytest.mark.parametrize(
    ("full", "stock", "delta"),
    [
        (OLD_HEADER + SHOPIFY_ROWS, "Variant Inventory Qty", "Variant SKU,Variant Inventory Qty\nH-S,0"),
        (OLD_HEADER + SHOPIFY_ROWS, "Variant Inventory Qty", "Handle,Variant Inventory Qty\nhat,0"),
        (NEW_HEADER + SHOPIFY_ROWS, "Inventory quantity", "URL handle,Option1 value,Inventory quantity\nhat,Sand,0"),
        (WOOCOMMERCE, "Stock", "SKU,Stock\nH-S,0"),
        (WOOCOMMERCE, "Stock", "ID,SKU,Parent,Stock\n5,H-S,id:4,0"),
        (MAGENTO, "qty", "sku,qty\nH-S,0"),
    ],
    ids=range(6),
)
def test_a_delta_of_an_export_needs_no_pictures(collection, export, full, stock, delta):
    collection.index(export(full), name="shop")
    before = collection.info()
    others = [name for name in kept(collection, f"{stock}>0") if name not in ("hat", "4", "H")]
    assert len(kept(collection, f"{stock}>0")) == len(others) + 1
    report = collection.index(export(delta, "delta.csv"), name="shop", append=True)
    assert (report.skipped, report.failed) == ([], [])
    assert kept(collection, f"{stock}>0") == others
    assert (collection.info().items, collection.info().columns) == (before.items, before.columns)


def test_a_delta_may_lack_the_columns_that_its_sources_options_name(collection, export):
    full = export("code,file,tags,stock\nH,a.png,x|y,3\nB,b.png,x,9")
    collection.index(full, name="shop", id_column="code", path_column="file", list_column="tags")
    collection.index(export("id,stock\nH,0", "delta.csv"), name="shop", append=True)
    found = {name: match.metadata for name, match in everything(collection).items()}
    assert found == {"H": {"tags": ["x", "y"], "stock": 0}, "B": {"tags": ["x"], "stock": 9}}
    with pytest.raises(SourceError, match="and no id"):
        collection.index(export("stock\n0", "delta.csv"), name="shop", append=True)


def test_a_dataset_keeps_its_ids_and_labels_and_may_be_an_export(export):
    plain = export("sku,path,price\n7,a.png,1\n7,b.png,2\n8,c.png,ask")
    data = read_dataset(plain, TableOptions(), keep=None)
    assert (list(data.ids), list(data.column("price"))) == (list(data.locations), ["1", "2", "ask"])
    data = read_dataset(export(OLD_HEADER + SHOPIFY_ROWS), TableOptions(), keep=None)
    assert list(data.column("Vendor")) == ["Aster"] * 2 + ["Birch"] * 3 + ["Aster"] * 2
    assert list(data.column("Colour")[2:4]) == ["Ink", "Sand"]


def test_etsy_in_another_language(export, read):
    header = "TITRE,PRIX,CODE_DEVISE,TAGS,MATÉRIAUX,IMAGE 1,IMAGE 2,NOM VARIATION 1,VALEURS VARIATION 1,RÉFÉRENCE"
    entries, report = read(
        export(f'{header}\nPanier,20,EUR,osier,osier,a.png,b.png,Diam&egrave;tre,"8&quot;,12&quot;",P')
    )
    assert (report.layout, [entry.id for entry in entries]) == ("etsy", ["Panier", "Panier"])
    assert (entries[0].metadata["Diamètre"], entries[0].metadata["RÉFÉRENCE"]) == (['8"', '12"'], ["P"])


def test_a_description_may_hold_a_picture(export, read):
    body = f'<img src="data:image/png;base64,{"A" * 500_000}">'
    (entry,), _ = read(export([["Handle", "Body (HTML)", "Image Src"], ["hat", body, "a.png"]]))
    assert entry.metadata["Body (HTML)"] == body


@pytest.mark.parametrize("header", ["id,type,regular_price,images,parent", "sku,type,price,base_image,notes"])
def test_a_table_that_only_resembles_an_export_loses_no_row(export, read, header):
    entries, _ = read(export(f"{header}\nT,tee,20,a.png,\nT,tee,25,a.png,\nT,tee,30,b.png,"))
    prices = [variant.metadata[header.split(",")[2]] for variant in entries[0].variants]
    assert (prices, [entry.location for entry in entries]) == ([20, 25, 30], ["a.png", "b.png"])


def test_a_row_with_only_a_picture_has_the_values_of_its_products_row_before_it(collection, export):
    collection.index(export("sku,image,status\nT,a.png,draft\nT,b.png,\nB,c.png,"))
    assert kept(collection, "status!=draft") == ["B"]


def test_products_with_no_sku_are_not_one_product(export, read):
    entries, _ = read(export("sku,image\nN/A,a.png\nN/A,b.png\n'007,c.png"))
    assert [os.path.basename(entry.id) for entry in entries] == ["a.png", "b.png", "007"]


def test_a_delta_with_semicolons_and_decimal_commas(collection, export):
    collection.index(export("id;image;price\nA;a.png;10,50\nB;b.png;12"), name="shop")
    collection.index(export("id;price\nA;19,99\nB;20,50", "delta.csv"), name="shop", append=True)
    assert kept(collection, "price=19.99") == ["A"]


def test_a_url_may_lack_its_scheme():
    assert PathResolver("/shop")("//cdn.shop.example/a.png") == "https://cdn.shop.example/a.png"


@pytest.mark.parametrize(("full", "row"), [(WOOCOMMERCE, 7), (MAGENTO, 2)], ids=["woo", "magento"])
def test_a_deltas_variant_without_its_parent_is_no_new_product(collection, export, full, row):
    collection.index(export(full), name="shop")
    before = kept(collection)
    lines = full.strip().split("\n")
    report = collection.index(export(f"{lines[0]}\n{lines[row]}", "delta.csv"), name="shop", append=True)
    assert (kept(collection), "parent is not in the delta" in report.skipped[0].reason) == (before, True)


def test_variants_keep_their_pictures_when_an_option_names_only_the_gallery(export, read, caplog):
    table = export(OLD_HEADER + SHOPIFY_ROWS.replace("d.png,2,c.png", "d.png,2,h.png"))
    hats = [entry for entry in read(table, path_column=["Image Src"])[0] if entry.id == "hat"]
    assert [entry.location for entry in hats] == ["c.png", "d.png", "e.png"]
    assert [list(map(os.path.basename, variant.locations)) for variant in hats[0].variants] == [["d.png"], []]
    assert "leaves out the pictures that are only in Variant Image" in caplog.text
