"""Time a shop's nightly export in Shopify's layout."""

import csv
import random
import shutil

from benchmarks.measuring import LOOKALIKE, fresh_index, measure, report

DISTINCT_PICTURES = 50
SIZES = ("S", "M", "L", "XL")
ROWS_PER_PRODUCT = len(SIZES) + 1
HEADER = [
    "Handle",
    "Title",
    "Body (HTML)",
    "Vendor",
    "Type",
    "Tags",
    "Published",
    "Option1 Name",
    "Option1 Value",
    "Option2 Name",
    "Option2 Value",
    "Variant SKU",
    "Variant Grams",
    "Variant Inventory Tracker",
    "Variant Inventory Qty",
    "Variant Inventory Policy",
    "Variant Price",
    "Variant Compare At Price",
    "Variant Taxable",
    "Variant Barcode",
    "Image Src",
    "Image Position",
    "SEO Title",
    "Variant Image",
    "Status",
]


def shopify_sync(data, work):
    """Time the first run, and a run after 1% of the stock has changed, at two sizes."""
    shop = work / "shopify"
    shop.mkdir(exist_ok=True)
    for number, path in enumerate(sorted((data / "fashion" / "images").iterdir())[:DISTINCT_PICTURES]):
        shutil.copyfile(path, shop / f"{number}.jpg")
    for rows in (30_000, 300_000):
        write_export(shop / "export.csv", rows, sold=0)
        first = fresh_index(shop / "export.csv", work / "shopify-synced", expect=DISTINCT_PICTURES)
        report(f"{rows:,} rows, first run", first, count=rows)
        write_export(shop / "export.csv", rows, sold=1)
        nightly = measure(*LOOKALIKE, "index", "-c", work / "shopify-synced", "--json")
        assert (nightly.json["embedded"], nightly.json["skipped"]) == (0, [])
        report(f"{rows:,} rows, 1% of the stock changed", nightly, count=rows)


def write_export(path, rows, sold):
    """Write generated products, each with four sizes and three pictures, in five rows."""
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, HEADER)
        table.writeheader()
        for product in range(rows // ROWS_PER_PRODUCT):
            product_rows = [_variant(rng, product, size) for size in SIZES] + [{}]
            product_rows[0] |= _product(rng, product)
            product_rows[0]["Variant Inventory Qty"] -= sold * (product % 25 == 0)
            pictures = rng.sample(range(DISTINCT_PICTURES), 3)
            for position, (row, picture) in enumerate(zip((0, 1, -1), pictures, strict=True), 1):
                product_rows[row] |= {"Image Src": f"{picture}.jpg", "Image Position": position}
            table.writerows(row | {"Handle": f"product-{product}"} for row in product_rows)


def _product(rng, number):
    return {
        "Title": f"Product {number}",
        "Body (HTML)": f'<p class="lead">Made in batch {number}.</p>\n' + "<li>Soft, light and lasting</li>\n" * 8,
        "Vendor": f"Vendor {rng.randrange(200)}",
        "Type": f"Type {rng.randrange(40)}",
        "Tags": ", ".join(f"tag {rng.randrange(300)}" for _ in range(3)),
        "Published": "TRUE",
        "Option1 Name": "Size",
        "Status": "active",
    }


def _variant(rng, product, size):
    return {
        "Option1 Value": size,
        "Variant SKU": f"P{product}-{size}",
        "Variant Grams": rng.randrange(50, 900),
        "Variant Inventory Tracker": "shopify",
        "Variant Inventory Qty": rng.randrange(1, 99),
        "Variant Inventory Policy": "deny",
        "Variant Price": f"{rng.randrange(100, 50_000) / 100:.2f}",
        "Variant Taxable": "TRUE",
        "Variant Barcode": f"'{rng.randrange(10**12):013}",
    }
