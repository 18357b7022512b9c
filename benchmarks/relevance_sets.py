"""Queries with their right answers on the sample data. The labels come from each set's own names and captions."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import lookalike

FLICKR_WORDS = """dog, boy, girl, water, ball, grass, beach, snow, street, field, children, bike, rock, mountain, ocean,
hat, pool, sand, crowd, building, climbing, soccer, basketball, car, tennis, skateboard, swing, wave, baby, snowboarder,
surfer, swimming, frisbee, sunglasses, football, bench, playground, boat, motorcycle, river"""
IMAGENETTE_CLASSES = """tench, english springer, cassette player, chain saw, church, french horn, garbage truck,
gas pump, golf ball, parachute"""
ABSENT = """laptop, giraffe, helicopter, piano, microwave, sushi, volcano, tractor, penguin, chess board, submarine,
lawn mower, toothbrush, cactus, wedding cake, printer, violin, lighthouse, octopus, fire extinguisher, sewing machine,
telescope, washing machine, pyramid, keyboard, hamburger, dinosaur, bathtub, windmill, stapler, zebra, x-ray, satellite,
pineapple, sofa, drill, candle, owl, refrigerator, scissors"""
COLOURS = "black, blue, white, grey, brown, red, green, purple, pink, yellow"
FASHION_TYPES = {  # each with the words that a title has for it
    **{name: f"{name}s?" for name in ("wallet", "sweatshirt", "sweater", "belt", "handbag", "backpack", "jacket")},
    **{name: f"{name}s?" for name in ("cap", "tie", "skirt")},
    **{name: f"{name}?" for name in ("shoes", "jeans", "socks", "trousers", "briefs")},
    **{name: f"{name}(es)?" for name in ("watch", "dress")},
    "shirt": "(?<!t-)(?<!t )shirts?",
    "t-shirt": "t-? ?shirts?|tees?",
    "sunglasses": "sunglass(es)?",
    "kurta": "kurt[ai]s?",
    "sandals": "sandals?|floaters?",
    "flip flops": "flops?|slippers?",
    "heels": "heels?|wedges?",
    "shorts": "shorts",
}


class LabelledSet(NamedTuple):
    collection: lookalike.Collection
    items: list[lookalike.Match]
    present: dict[str, set[int]]  # each query, with the keys that fit it
    absent: list[str]


def split(words):
    return [word.strip() for word in words.split(",")]


def imagenet(data, work):
    """Every fourth class, each of which has one picture among 1,000. A file is named after its class."""
    collection, items = _index(data / "imagenet", work / "imagenet.lookalike")
    names = {item.key: Path(item.path).stem[10:].replace("_", " ").lower() for item in items}
    queries = [names[item.key] for item in sorted(items, key=lambda item: item.path)[::4]]
    present = {query: {key for key, name in names.items() if name == query} for query in queries}
    return LabelledSet(collection, items, present, [])


def flickr(data, work):
    """A picture fits a word that two of its five captions have."""
    collection, items = _index(data / "flickr" / "captions.csv", work / "flickr.lookalike")
    present = {word: _having(items, f"{word}(s|es)?", captions=2) for word in split(FLICKR_WORDS)}
    return LabelledSet(collection, items, present, _unnamed(items))


def fashion(data, work):
    collection, items = _index(data / "fashion" / "products.csv", work / "fashion.lookalike")
    present = {name: _having(items, pattern) for name, pattern in FASHION_TYPES.items()}
    return LabelledSet(collection, items, present, _unnamed(items))


def imagenette(data, work):
    collection, items = _index(data / "imagenet-val", work / "imagenet-val.lookalike")
    folders = sorted({Path(item.path).parent for item in items})
    present = {
        name: {item.key for item in items if Path(item.path).parent == folder}
        for name, folder in zip(split(IMAGENETTE_CLASSES), folders, strict=True)
    }
    return LabelledSet(collection, items, present, split(ABSENT))


def grocery(data, work, column="category"):
    """Photos of 43 categories, or with the column `label` of 81 products, many of which look alike."""
    folder = data / "grocery"
    collection, items = _index(folder, work / "grocery.lookalike")
    keys = {item.path: item.key for item in items}
    present = {}
    for table in ("photos.csv", "catalogue.csv"):
        with (folder / table).open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                present.setdefault(row[column].replace("-", " ").lower(), set()).add(keys[str(folder / row["path"])])
    return LabelledSet(collection, items, present, [word for word in split(ABSENT) if word not in present])


def _index(source, folder):
    collection = lookalike.Collection(folder)
    collection.index(source)
    return collection, collection.browse(100_000)[0]


def _having(items, pattern, captions=1):
    word = re.compile(rf"\b({pattern})\b", re.IGNORECASE)
    return {item.key for item in items if sum(bool(word.search(text)) for text in item.captions) >= captions}


def _unnamed(items):
    return [word for word in split(ABSENT) if not _having(items, f"{word}s?")]
