"""How well words find a shop's products and an archive's photos, with keywords and without.

The queries and their right answers are generated from the titles and columns of `fashion`, which favours keywords.
The SKUs are generated too. Settings were chosen with seed 0, so seed 1 is reported.
"""

import csv
import random
import re
import shutil
import string
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

import lookalike

SEED = 1
QUERIES = 100  # of each kind that there are so many of
TYPES = {  # what is typed: what a title of that type has in it
    "shoes": r"shoes?",
    "shirt": r"(?<!\bt[- ])shirts?",
    "t-shirt": r"t[- ]?shirts?",
    "sunglasses": r"sunglass(es)?",
    "kurta": r"kurtas?",
    "sandals": r"sandals?",
    "wallet": r"wallets?",
    "jeans": r"jeans?$",
    "socks": r"socks?",
    "sweater": r"sweaters?",
    "sweatshirt": r"sweatshirts?",
    "belt": r"belts?",
    "handbag": r"handbags?",
    "watch": r"watch(es)?",
    "trousers": r"trousers?",
    "backpack": r"backpacks?",
    "shorts": r"shorts",
    "jacket": r"jackets?",
    "heels": r"heels?",
    "cap": r"caps?",
}
OTHER_WORDS = {  # for a category, in few titles or none
    "Shoes": ["trainers", "footwear with laces", "kicks", "chaussures", "zapatos", "Schuhe"],
    "Watches": ["timepiece", "wristwatch", "montre", "reloj", "Armbanduhr"],
    "Eyewear": ["shades", "spectacles", "lunettes de soleil", "gafas de sol"],
    "Bags": ["rucksack", "satchel", "sac à main", "bolso"],
    "Wallets": ["billfold", "portefeuille", "cartera"],
    "Belts": ["ceinture", "cinturón"],
    "Headwear": ["baseball hat", "casquette", "gorra"],
    "Ties": ["necktie", "cravate"],
}
# Ordinary and foreign words that are one letter from a brand, or are the start of one.
NO_BRANDS = """
bike hike like pike nuke mike pump puna duma pluma file film fill villa fils filo motto lotte loto arrows narrow
barrow cans fans vase vins vent rosy foxy proxy guest guests hands lanes canes spike spice space slice palms calm
idea peer pater mask park murcielago kiwi pepper pipe pope cat rock timber play high sky falda gorra bolsa robe jupe
tasche hose kleid scarpe gonna borsa buty torba kurtka saia meia luva rok jas tas
"""
SCENES = {  # what is searched for, and ImageNet's folder of it
    "fish": "n01440764",
    "tench": "n01440764",
    "dog": "n02102040",
    "cassette player": "n02979186",
    "chainsaw": "n03000684",
    "church": "n03028079",
    "garbage truck": "n03417042",
    "golf": "n03445777",
    "parachute": "n03888257",
}
TARGETS = {"exact title": 0.97, "SKU": 1, "brand and type": 0.95, "typo in the brand": 0.9}


class Case(NamedTuple):
    text: str
    right: set[str]  # ids
    k: int  # results that are judged


def quality(data, work):
    """Print the table, and fail if a figure is under its target."""
    products = read_products(data)
    with lookalike.Collection(work / "keywords") as shop:
        shop.index(write_shop(products, work / "keywords.csv"), id_column="sku")
        print(f"{'':24}{'queries':>8}{'without':>9}{'with':>7}{'target':>8}")
        missed = []
        for kind, cases in generate_cases(products, SEED).items():
            without, with_keywords = (precision(shop, cases, keywords) for keywords in (False, True))
            target = TARGETS.get(kind, without)
            print(f"{kind:24}{len(cases):8}{without:9.3f}{with_keywords:7.3f}{target:8.3f}", flush=True)
            missed += [kind] if with_keywords < target - 0.005 else []
        print("Taken for another word:", *corrected_words(shop, products), f"(of {len(NO_BRANDS.split())})")
    named_folders(data, work)
    if missed:
        sys.exit(f"Under the target: {', '.join(missed)}")


def read_products(data):
    rng = random.Random(0)
    with (data / "fashion" / "products.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    numbers = rng.sample(range(1000, 10_000), len(rows))
    return [
        {
            "sku": f"{''.join(rng.choices(string.ascii_uppercase, k=2))}-{number}-{row['colour'][:2].upper()}",
            "path": data / "fashion" / row["path"],
            "title": row["text"],
            **{column: row[column] for column in ("gender", "category", "colour")},
        }
        for row, number in zip(rows, numbers, strict=True)
    ]


def write_shop(products, path):
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, products[0])
        table.writeheader()
        table.writerows(products)
    return path


def generate_cases(products, seed):
    rng = random.Random(seed)

    def skus(**columns):
        return {one["sku"] for one in products if all(one[name].lower() == columns[name].lower() for name in columns)}

    pairs = _brands_and_types(products)
    pairs = rng.sample(pairs, min(QUERIES, len(pairs)))
    unseen = [Case(text, skus(category=category), 10) for category, texts in OTHER_WORDS.items() for text in texts]
    return {
        "exact title": [Case(one["title"], skus(title=one["title"]), 1) for one in rng.sample(products, QUERIES)],
        "SKU": [Case(one["sku"], {one["sku"]}, 1) for one in rng.sample(products, QUERIES // 2)],
        "part of a SKU": [Case(one["sku"].split("-")[1], {one["sku"]}, 1) for one in rng.sample(products, 25)],
        "brand and type": [Case(f"{brand} {kind}", right, 10) for brand, kind, right in pairs],
        "typo in the brand": [Case(f"{_mistype(brand, rng)} {kind}", right, 10) for brand, kind, right in pairs],
        "words in no title": unseen,
        "one word in titles": [
            case._replace(text=f"{case.text} for {rng.choice(['men', 'women'])}") for case in unseen
        ],
    }


def _brands_and_types(products):
    """Return the pairs that ten products or more have. A brand is a title's first word, if that is no colour."""
    colours = {one["colour"].lower() for one in products}
    found = {}
    for one in products:
        brand, _, rest = one["title"].lower().partition(" ")
        for kind, pattern in TYPES.items():
            if brand.isalpha() and len(brand) >= 3 and brand not in colours and re.search(rf"\b{pattern}\b", rest):
                found.setdefault((brand, kind), set()).add(one["sku"])
    return [(brand, kind, right) for (brand, kind), right in found.items() if len(right) >= 10]


def _mistype(word, rng):
    """Leave out, add or replace a letter, or swap two, anywhere in the word."""
    while True:
        place = rng.randrange(len(word))
        start, end = word[:place], word[place:]
        letter = rng.choice(string.ascii_lowercase)
        typos = [start + end[1:], start + letter + end, start + letter + end[1:], start + end[1:2] + end[0] + end[2:]]
        if (typo := rng.choice(typos)) != word:
            return typo


def precision(collection, cases, keywords):
    found = collection.search_many([case.text for case in cases], 10, keywords=keywords)
    return np.mean(
        [[match.id in case.right for match in matches[: case.k]] for case, matches in zip(cases, found, strict=True)]
    )


def corrected_words(shop, products):
    """Return those of NO_BRANDS that are in no title, and are relevant by a keyword all the same."""
    known = Counter(word for one in products for word in re.findall(r"\w+", " ".join(map(str, one.values())).lower()))
    absent = [
        word for word in NO_BRANDS.split() if not any(known[form] for form in (word, word + "s", word.rstrip("s")))
    ]
    found = shop.search_many(absent, 1)
    return [word for word, [best] in zip(absent, found, strict=True) if best.matched and best.relevant]


def named_folders(data, work):
    """Put 5 pictures of a thing and 45 of others in a folder named after it, and the other 45 of it elsewhere."""
    pictures = sorted((data / "imagenet-val").glob("*/*.JPEG"))
    rows = []
    for text, wanted in SCENES.items():
        rng = random.Random(SEED)
        inside = rng.sample([one for one in pictures if one.parent.name == wanted], 5)
        inside += rng.sample([one for one in pictures if one.parent.name != wanted], 45)
        archive = work / "archive"
        shutil.rmtree(archive, ignore_errors=True)
        for picture in pictures:
            folder = archive / (f"{text} 2019" if picture in inside else "other")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(picture, folder / picture.name)
        right = {one.name for one in pictures if one.parent.name == wanted}
        with lookalike.Collection(work / "archive.lookalike") as collection:
            collection.index(archive, allow_removals=True)
            rows.append([_judge_archive(collection.search(text, 40, keywords=on), right) for on in (False, True)])
    (precision_off, helped_off), (precision_on, helped_on) = np.mean(rows, axis=0)
    print(f"A folder named after the query: precision@40 {precision_off:.3f} without, {precision_on:.3f} with")
    print(f"    Of its 5 right pictures, in the first ten: {helped_off:.1f} without, {helped_on:.1f} with")


def _judge_archive(matches, right):
    are_right = [match.path.rpartition("/")[2] in right for match in matches]
    are_inside = [match.metadata["folder"] != "other" for match in matches]
    return np.mean(are_right), np.logical_and(are_right, are_inside)[:10].sum()
