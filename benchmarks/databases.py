"""Loading and searching Milvus, beside its bare client doing the same on the same milvus-lite server."""

import itertools
import shutil
import time

import numpy as np

import lookalike
from benchmarks.indexes import _inputs, _truth
from lookalike.indexes.remote import records
from lookalike.store.database import Database
from tests.indexes.servers import MilvusLite

COLOURS = ["Black", "White", "Navy Blue", "Red", "Green"]
STRONG = {"consistency_level": "Strong"}


def _bare_load(client, vectors, metadata):
    """The same index, and the same ids and metadata, from memory. It ends when all can be searched."""
    from pymilvus import DataType

    schema = client.create_schema()
    schema.add_field("key", DataType.INT64, is_primary=True)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=vectors.shape[1])
    schema.add_field("item_id", DataType.VARCHAR, max_length=100)
    schema.add_field("metadata", DataType.JSON)
    index = client.prepare_index_params()
    index.add_index("vector", "HNSW", metric_type="IP", params={"M": 16, "efConstruction": 100})
    client.create_collection("bare", schema=schema, **STRONG)
    client.create_index("bare", index)
    client.release_collection("bare")  # so that loading waits for the graph
    for start in range(0, len(vectors), 2000):
        numbers = range(start, min(start + 2000, len(vectors)))
        client.upsert(
            "bare", [{"key": n, "vector": vectors[n], "item_id": str(n), "metadata": metadata[n]} for n in numbers]
        )
    client.flush("bare")
    client.load_collection("bare")


def _timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def _race(title, searches, vectors, queries, truth):
    """In turns, so that both meet the same noise."""
    seconds, hits = np.zeros((2, len(queries))), np.zeros(2)
    for (number, query), side in itertools.product(enumerate(queries), range(2)):
        seconds[side, number], rows = _timed(lambda: searches[side](query))  # noqa: B023
        hits[side] += (vectors[rows] @ query >= truth[number].min() - 1e-6).sum()
    (bare, ours), recall = 1000 * np.median(seconds, axis=1), hits / truth.size
    print(f"{title:20}bare {bare:8.2f} ms; ours {ours:8.2f} ms; {ours / bare:.2f}x; recall {recall.round(3)}")


def milvus(data, work, size=100_000):
    vectors, queries = _inputs(data, work)
    compare(np.array(vectors[:size]), queries[:100], work)


def compare(vectors, queries, work):
    from pymilvus import MilvusClient

    for folder in ("milvus", "in-milvus"):
        shutil.rmtree(work / folder, ignore_errors=True)
    numbers = np.random.default_rng(0).permutation(len(vectors))
    columns = {"colour": [COLOURS[n % 5] for n in numbers], "price": (numbers % 997).tolist()}
    metadata = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    collection, server = lookalike.Collection(work / "in-milvus"), MilvusLite(work / "milvus")
    collection.index({"ids": range(len(vectors)), "vectors": vectors, **columns})
    server.start()
    try:
        client = MilvusClient(server.url)
        bare = _timed(lambda: _bare_load(client, vectors, metadata))[0]
        ours = _timed(lambda: collection.reindex(kind="milvus", url=server.url))[0]
        print(f"{'Load':20}bare {bare:8.2f} s; reindex {ours:8.2f} s; {ours / bare:.2f}x")
        (record,) = records.read_all(Database(str(collection.folder)))
        print(f"Measured: ef {record.ef_search}, recall {record.recall}")
        for title, where, expression, passes, share, wider in (
            ("Search", None, "", numbers >= 0, 1, 1),
            ("With a filter", "colour=Red", 'metadata["colour"] == "Red"', numbers % 5 == 3, 25, 4),
        ):
            settings = {"params": {"ef": wider * record.ef_search["pictures"]}}

            def by_client(query):
                found = client.search("bare", [query], expression, 10, ["item_id", "metadata"], settings, **STRONG)  # noqa: B023
                return [int(hit["entity"]["item_id"]) for hit in found[0]]

            def by_us(query):
                return [int(match.id) for match in collection.search(query, where=where)]  # noqa: B023

            some = queries[::share]
            truth = _truth(vectors[passes], some)
            _race(title, [by_client, by_us], vectors, some, truth)
    finally:
        collection.close()
        server.stop()
