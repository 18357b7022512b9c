"""What keywords add to a search and to an import, at a million items.

The titles are those of `fashion`, repeated, so a brand has tens of thousands of items and "men" half a million.
The vectors are generated, 128 wide, in one cluster for each title. So no model runs. Each query is timed with the
vector of its best match, and with an unrelated one, for which the index must search long among the keyword hits.
"""

import csv
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lookalike
from lookalike.filtering.tree import NO_FILTER
from lookalike.search.fusion import Target
from lookalike.search.grouping import search_groups
from lookalike.search.queries import Query

ITEMS = 1_000_000
WIDTH = 128
TEXTS = (
    "SKU-731204",
    "laptop stand",
    "Reebok shoes",
    "Rebok shoes",
    "Wrang",
    "black shirt",
    "trainers for men",
    "Turtle Check Men Navy Blue Shirt",
)


def million(data, work):
    centres = np.random.default_rng(0).standard_normal((4000, WIDTH), np.float32)
    with lookalike.Collection(work / "keywords-million") as collection:
        if not collection.exists():
            table = _write_table(data, centres, work / "keywords-million.parquet")
            started = time.process_time()
            collection.index(table)
            print(f"Import and build: {time.process_time() - started:.1f} s of processor time")
        vector = centres[0] / np.linalg.norm(centres[0])
        for where in (None, "gender=Men"):
            plain = np.median([_milliseconds(collection, None, vector, where) for _ in range(9)])
            print(f"Where {where}: {plain:.1f} ms without keywords. Added the first time, then, and unrelated:")
            for text in TEXTS:
                first, *unrelated = (_milliseconds(collection, text, vector, where) - plain for _ in range(6))
                own = _vector_of(collection, collection.search(text, 1)[0])
                related = [
                    _milliseconds(collection, text, own, where) - _milliseconds(collection, None, own, where)
                    for _ in range(5)
                ]
                print(f"    {text:36}{first:7.1f}{np.median(related):7.1f}{np.median(unrelated):7.1f} ms", flush=True)


def _vector_of(collection, match):
    with collection._db.reading():
        return collection._searcher.gallery().read_vectors(collection._db, np.array([match.key]))[0]


def _write_table(data, centres, path):
    with (data / "fashion" / "products.csv").open(newline="") as file:
        products = pa.Table.from_pylist(list(csv.DictReader(file)))
    rng = np.random.default_rng(1)
    rows = rng.integers(len(products), size=ITEMS)
    vectors = centres[rows] + rng.standard_normal((ITEMS, WIDTH), np.float32) / 2
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    table = products.select(["text", "gender", "category", "colour"]).rename_columns({"text": "title"}).take(rows)
    table = table.append_column("id", pa.array(f"SKU-{number}" for number in range(ITEMS)))
    pq.write_table(table.append_column("vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), WIDTH)), path)
    return path


def _milliseconds(collection, text, vector, where):
    searcher = collection._searcher

    def search(snapshot, _):
        bound = snapshot.bind(where) if where else NO_FILTER
        hits = searcher.keywords.find(snapshot, [Query(text)], bound) if text else None
        options = {"where": bound, "group_by": snapshot.schema.group_field(None), "min_score": None, "by_text": False}
        return search_groups(snapshot.db, snapshot.index, snapshot.gallery, [Target(vector, hits)], k=10, **options)

    started = time.perf_counter()
    searcher.read(False, lambda *_: None, search)
    return 1000 * (time.perf_counter() - started)
