"""What `index --regions` gains for small things, and what it costs. The small things are pasted into other photos."""

import csv
import re
import shutil
import sqlite3
import statistics
import time
from contextlib import closing

import numpy as np
from PIL import Image

import lookalike

AREAS = {"2 to 5%": (0.02, 0.05), "5 to 15%": (0.05, 0.15)}  # of the photo that the pasted thing covers
THINGS = 100
PHOTOS_PER_THING = {"2 to 5%": 3, "5 to 15%": 1}
CAPTIONED_PHOTOS = 300
PHOTOS_PER_PRODUCT = 5
WORDS = (
    *("dog", "snow", "beach", "ball", "bike", "water", "grass", "girl", "boy", "baby"),
    *("rock", "football", "street", "pool", "ocean", "mountain", "skateboard", "field", "crowd", "woman"),
)
TIMED_PICTURES = 40
TIMED_ROUNDS = 3


def small_things(data, work):
    """mAP with and without regions, for pasted things and for whole pictures, and the size of both collections."""
    things = sorted((data / "imagenet").iterdir())[5 :: 1000 // THINGS]
    captions = {}
    for row in _read_rows(data / "flickr" / "captions.csv"):
        captions.setdefault(row["path"], []).append(row["text"])
    photos = [data / "flickr" / path for path in reversed(captions)]
    captioned = photos[:CAPTIONED_PHOTOS]
    products = _product_rows(data / "grocery")
    rows = [
        *_pasted_rows(things, iter(photos[CAPTIONED_PHOTOS:]), work / "pasted"),
        *({"path": str(photo), "part": "flickr", "thing": photo.name} for photo in captioned),
        *products,
    ]

    for name in ("whole", "with-regions"):
        shutil.rmtree(work / name, ignore_errors=True)
    with lookalike.Collection(work / "with-regions") as collection:
        collection.index(rows, regions=True)
    shutil.copytree(work / "with-regions", work / "whole")
    with lookalike.Collection(work / "whole") as whole, lookalike.Collection(work / "with-regions") as with_regions:
        whole.reindex(regions=False)

        def compare(title, part, queries, answers, own_paths=None):
            before, after = (_precisions(one, part, queries, answers, own_paths) for one in (whole, with_regions))
            resamples = np.random.default_rng(0).integers(len(before), size=(1000, len(before)))
            low, high = np.percentile(after[resamples].mean(1) / before[resamples].mean(1) - 1, [2.5, 97.5])
            gain = after.mean() / before.mean() - 1
            print(f"{title:40}{before.mean():7.3f}{after.mean():7.3f}{gain:+8.1%}  ({low:+.1%} to {high:+.1%})")

        model = lookalike.load_model()
        names = [{thing.name} for thing in things]
        by_words = model.embed_texts(thing.stem.partition("_")[2].replace("_", " ") for thing in things)
        by_picture = model.embed_images(things)
        print(f"{'mAP':40}{'whole':>7}{'regions':>8}{'gain':>7}  (95% interval)")
        for area in AREAS:
            compare(f"{area} of the photo, by its name", area, by_words, names)
            compare(f"{area} of the photo, by its picture", area, by_picture, names)
        for title, queries in [("name", by_words), ("picture", by_picture)]:
            holds = _regions_hold_things(with_regions, "2 to 5%", queries, names)
            print(f"By its {title}, {len(holds)} small things are in a top ten, {np.mean(holds):.0%} within the region")
        by_caption = model.embed_texts(captions[f"images/{photo.name}"][-1] for photo in captioned)
        compare("Flickr, a caption's photo", "flickr", by_caption, [{photo.name} for photo in captioned])
        showing = [
            {photo.name for photo in captioned if _mention(captions[f"images/{photo.name}"], word)} for word in WORDS
        ]
        compare("Flickr, a word's photos", "flickr", model.embed_texts(WORDS), showing)
        shown, vectors, _ = whole.sample(len(products), where={"part": "grocery"})
        labels = [{match.metadata["thing"]} for match in shown]
        compare("Grocery, other photos of the product", "grocery", vectors, labels, [match.path for match in shown])
    without, with_them = (_compact_bytes(work / name) for name in ("whole", "with-regions"))
    print(f"Disk for {len(rows):,} pictures: {without / 1e6:.2f} MB, and {with_them / 1e6:.2f} MB with regions")


def costs(data, work):
    """The CPU time of indexing a picture, with and without regions, in alternating rounds."""
    pictures = sorted((data / "imagenet").iterdir())[:TIMED_PICTURES]
    seconds = {False: [], True: []}
    for _ in range(1 + TIMED_ROUNDS):  # the first round builds the graphs
        for regions, times in seconds.items():
            shutil.rmtree(work / "timed", ignore_errors=True)
            with lookalike.Collection(work / "timed", device="cpu") as collection:
                collection.index(pictures[:8], regions=regions)
                started = time.process_time()
                collection.index(pictures, regions=regions)
                times.append((time.process_time() - started) / (len(pictures) - 8))
    whole, with_regions = (statistics.median(times[1:]) for times in seconds.values())
    print(f"CPU time a picture: {1000 * whole:.1f} ms, and {1000 * with_regions:.1f} ms with regions")


def _compact_bytes(folder):
    """The size of a collection, less the pages that SQLite has freed."""
    with closing(sqlite3.connect(folder / "collection.sqlite")) as connection:
        connection.execute("VACUUM")
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _read_rows(table):
    with table.open(newline="") as file:
        return list(csv.DictReader(file))


def _mention(captions, word):
    """Return whether at least two of a photo's captions have the word."""
    return sum(bool(re.search(rf"\b{word}s?\b", caption.lower())) for caption in captions) >= 2


def _product_rows(folder):
    by_product = {}
    for row in _read_rows(folder / "photos.csv"):
        by_product.setdefault(row["label"], []).append(str(folder / row["path"]))
    return [
        {"path": path, "part": "grocery", "thing": product}
        for product, paths in by_product.items()
        for path in paths[:: len(paths) // PHOTOS_PER_PRODUCT][:PHOTOS_PER_PRODUCT]
    ]


def _pasted_rows(things, photos, folder):
    """Paste each thing into some photos of its own, at random places and sizes."""
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for area, shares in AREAS.items():
        for thing in things * PHOTOS_PER_THING[area]:
            background = next(photos)
            photo = Image.open(background).convert("RGB")
            small = Image.open(thing).convert("RGB")
            scale = (rng.uniform(*shares) * photo.width * photo.height / (small.width * small.height)) ** 0.5
            small = small.resize((round(scale * small.width), round(scale * small.height)), Image.Resampling.LANCZOS)
            room = np.maximum(np.subtract(photo.size, small.size), 0)
            left, top = rng.integers(room + 1).tolist()
            photo.paste(small, (left, top))
            centre = {"across": left + small.width // 2, "down": top + small.height // 2}
            photo.save(folder / background.name, quality=92)
            yield {"path": str(folder / background.name), "part": area, "thing": thing.name} | centre


def _regions_hold_things(collection, part, queries, answers):
    """Return for each right result in a top ten whether it has a region, and the thing's centre is in it."""
    holds = []
    for answer, matches in zip(answers, collection.search_many(queries, where={"part": part}), strict=True):
        for match in matches:
            if match.metadata["thing"] in answer:
                x_1, y_1, x_2, y_2 = match.region or (0, 0, 0, 0)
                holds.append(x_1 <= match.metadata["across"] < x_2 and y_1 <= match.metadata["down"] < y_2)
    return holds


def _precisions(collection, part, queries, answers, own_paths):
    """Return each query's average precision among the pictures of one part. An answer is a set of things."""
    precisions = []
    for number, matches in enumerate(collection.search_many(queries, k=1000, where={"part": part})):
        others = [match for match in matches if not own_paths or match.path != own_paths[number]]
        ranks = 1 + np.flatnonzero([match.metadata["thing"] in answers[number] for match in others])
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return np.array(precisions)
