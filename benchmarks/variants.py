"""Time a shop whose products have variants: its nightly export, its deltas, its filters, and one very large product."""

import csv
import random
import shutil
import time

from PIL import Image

import lookalike

ROWS = 300_000
SIZES = ["XS", "S", "M", "L", "XL", "XXL"]
PICTURES = 50
IN_STOCK = ["size=XS", "stock>0", "brand!=brand1"]


def stock_changes(data, work, model=None):
    """Print the processor's time for each step. The products share a few pictures, to keep the first run short."""
    for number in range(PICTURES):
        Image.new("RGB", (40, 40), (5 * number, 40, 90)).save(work / f"{number}.png")
    with _fresh_collection(work) as shop:
        _time("first run", shop.index, _write_export(work, night=0), name="shop", model=model)
        _time("nightly run, 1% of stocks changed", shop.index, _write_export(work, night=1), name="shop")
        query = shop.model.embed_images([work / "0.png"])[0]
        _time("first search with three conditions", shop.search, query, where=IN_STOCK)
        _time("next search", shop.search, query, where=["size=S", *IN_STOCK[1:]])
        delta = [{"id": f"P{number * 7}-S", "stock": 50} for number in range(1000)]
        _time("delta of 1,000 SKUs", shop.index, delta, name="shop", append=True)
        [match] = shop.items(lookalike.Item("P1"))
        _time("one change", shop.change, match.key, {"stock": 0}, variant="P1-S")
    with _fresh_collection(work) as shop:
        _time("2,000 variants and 50 pictures", shop.index, _write_large_product(work), model=model)
        _time("a search of it", shop.search, query, where=["Variant Inventory Qty>0", "Size!=7"])


def _fresh_collection(work):
    shutil.rmtree(work / "variants", ignore_errors=True)
    return lookalike.Collection(work / "variants")


def _time(title, function, *arguments, **options):
    started = time.process_time()
    function(*arguments, **options)
    print(f"{title:44}{time.process_time() - started:8.3f} s", flush=True)


def _write_export(work, night):
    rng = random.Random(night)
    rows = [["id", "sku", "title", "image", "brand", "size", "price", "stock"]]
    for product in range(ROWS // len(SIZES)):
        for place, size in enumerate(SIZES):
            stock = 9 if night and rng.random() < 0.01 else (product + place) % 7
            own = [f"Product {product} in cotton", f"{product % PICTURES}.png", f"brand{product % 300}"]
            rows.append([f"P{product}", f"P{product}-{size}", *own, size, 10 + product % 90 + place // 3, stock])
    return _write(work / "export.csv", rows)


def _write_large_product(work):
    header = ["Handle", "Title", "Option1 Name", "Option1 Value", "Variant SKU", "Variant Inventory Qty"]
    rows = [[*header, "Variant Price", "Image Src"]]
    for number in range(2000):
        picture = f"{number}.png" if number < PICTURES else ""
        rows.append(["rug", "Rug", "Size", number, f"RUG-{number}", number % 3, 100, picture])
    return _write(work / "large.csv", rows)


def _write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path
