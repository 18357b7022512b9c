"""`Collection.search` on ready vectors, one query at a time, beside bare FAISS and usearch."""

import csv
import shutil
import sys
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import lookalike
from benchmarks.measuring import LOOKALIKE, measure
from benchmarks.tokens import patch_tokens, sample_pictures

QUERIES = 500
K = 10
BLOCK = 50_000  # vectors
TOKENS_PER_PICTURE = 196
DISTINCT_VALUES = {"half": 2, "hundredth": 100, "rare": 100_000}  # of each column to filter by
RESIDENT = """import sys, numpy, lookalike
collection = lookalike.Collection(sys.argv[1])
for query in numpy.load(sys.argv[2])[:200]:
    collection.search(query)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmRSS")))"""
# A child's peak starts from its parent's memory, so this small process stands between.
BETWEEN = "import sys; from benchmarks.measuring import *; report('Import and build', measure(*sys.argv[1:]))"


class Result(NamedTuple):
    recall: float  # at 10
    milliseconds: float  # for a query, on average

    def show(self, title):
        print(f"{title:44}recall {self.recall:.3f}{self.milliseconds:9.3f} ms", flush=True)
        return self


@dataclass(frozen=True)
class Task:
    """Vectors, queries, and the queries' ground truth."""

    vectors: np.ndarray
    queries: np.ndarray
    truth: np.ndarray

    @classmethod
    def unfiltered(cls, vectors, queries):
        return cls(vectors, queries, ground_truth(vectors, queries))

    def run(self, search):
        """Time `search(number, query)`, which gives rows. Recall goes by score, so that equal vectors count alike."""
        search(0, self.queries[0])
        started = time.perf_counter()
        found = [search(number, query) for number, query in enumerate(self.queries)]
        seconds = time.perf_counter() - started
        exists = np.isfinite(self.truth)
        kth_scores = np.where(exists, self.truth, np.inf).min(axis=1)
        hits = 0
        for rows, query, kth_score in zip(found, self.queries, kth_scores, strict=True):
            hits += (self.vectors[rows] @ query >= kth_score - 1e-6).sum()
        return Result(hits / exists.sum(), 1000 * seconds / len(self.queries))


def ground_truth(vectors, queries, column=None, wanted=None):
    """Return each query's ten best scores: among all rows, or those whose `column` has the query's `wanted` value."""
    best = np.full((len(queries), K), -np.inf, np.float32)
    for start in range(0, len(vectors), BLOCK):
        block = slice(start, start + BLOCK)
        scores = queries @ vectors[block].T
        if column is not None:
            scores[column[block] != wanted[:, None]] = -np.inf
        best = np.partition(np.hstack([best, scores]), -K, axis=1)[:, -K:]
    return best


def load_tokens(data, work):
    """Return a million vectors, mapped, and the queries."""
    vectors, queries = patch_tokens(data, work)
    return np.load(vectors, mmap_mode="r"), np.load(queries)[:QUERIES]


def _searching(collection, column=None, wanted=None):
    """Return the collection's search as `Task.run` takes it."""

    def search(number, query):
        where = {column: int(wanted[number])} if column else None
        return [int(match.id) for match in collection.search(query, where=where)]

    return search


def _compare_at_our_recall(title, settings, search_with, ours, task):
    """Show a peer at its first setting that reaches our recall, or 0.99 if ours is higher."""
    for setting in settings:
        result = task.run(search_with(setting))
        if result.recall >= min(ours.recall, 0.99):
            break
    result.show(f"{title} {setting}")
    print(f"    ours is {result.milliseconds / ours.milliseconds:.2f}x")


def million(data, work):
    """Build, memory, search with and without filters, a new process, and bare FAISS."""
    vectors, queries = load_tokens(data, work)
    rng = np.random.default_rng(0)
    columns = {name: rng.permutation(len(vectors)) % values for name, values in DISTINCT_VALUES.items()}
    columns["part"] = np.arange(len(vectors)) // TOKENS_PER_PICTURE % 100  # this filter goes with the vectors
    folder = work / "million"
    file = work / "million.npz"
    shutil.rmtree(folder, ignore_errors=True)
    np.savez(file, vectors=vectors, **columns)
    np.save(work / "queries.npy", queries)
    print(measure(sys.executable, "-c", BETWEEN, *LOOKALIKE, "index", file, "-c", folder, "--model", "siglip2").output)
    file.unlink()

    collection = lookalike.Collection(folder)
    info = collection.info()
    print(f"{info.index}; the store takes {info.bytes / 1e6:,.0f} MB")
    resident = int(measure(sys.executable, "-c", RESIDENT, folder, work / "queries.npy").output) / 1000
    print(f"Resident after 200 queries: {resident:,.0f} MB, against {vectors.nbytes / 1e6:,.0f} MB of vectors")

    task = Task.unfiltered(vectors, queries)
    ours = task.run(_searching(collection)).show("Collection.search")
    for name, column in columns.items():
        wanted = rng.integers(column.max() + 1, size=len(queries))
        filtered = replace(task, truth=ground_truth(vectors, queries, column, wanted))
        result = filtered.run(_searching(collection, name, wanted)).show(f"    where {name}")
        print(f"        {result.milliseconds / ours.milliseconds:.1f}x the unfiltered time")
    _new_process(data, work, folder, vectors)
    _bare_faiss(ours, task)
    task.run(_searching(collection)).show("Collection.search again")


def _new_process(data, work, folder, vectors):
    shutil.rmtree(work / "small", ignore_errors=True)
    lookalike.Collection(work / "small").index({"vectors": vectors[:4000]}, model="siglip2")
    queries = {"text": ["red shoes"], "picture": [min((data / "imagenet").iterdir())], "item": ["--item", "7"]}
    for title, query in queries.items():
        small = measure(*LOOKALIKE, "search", *query, "-c", work / "small", repeats=7).seconds
        large = measure(*LOOKALIKE, "search", *query, "-c", folder, repeats=7).seconds
        print(f"A new process, {title}: {large:.2f} s, {large / small:.2f}x {small:.2f} s")


def _searching_faiss(index):
    def search(_, query):
        _, rows = index.search(query[None], K)
        return rows[0]

    return search


def _bare_faiss(ours, task):
    import faiss

    vectors = task.vectors
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    flat = Task(vectors, task.queries[:30], task.truth[:30]).run(_searching_faiss(index)).show("IndexFlatIP")
    print(f"    ours is {flat.milliseconds / ours.milliseconds:.0f}x")
    for nlist in (2048, 4096):
        index = faiss.index_factory(vectors.shape[1], f"IVF{nlist},Flat", faiss.METRIC_INNER_PRODUCT)
        sample = np.random.default_rng(0).choice(len(vectors), 39 * nlist, replace=False)
        index.train(vectors[np.sort(sample)])
        index.add(vectors)

        def with_nprobe(nprobe, index=index):
            index.nprobe = nprobe
            return _searching_faiss(index)

        nprobes = [16, 24, 32, 40, 48, 56, 64, 80, 96, 128, 192, 256]
        _compare_at_our_recall(f"IndexIVFFlat, {nlist} lists, nprobe", nprobes, with_nprobe, ours, task)


def graphs(data, work):
    """On a tenth of the vectors, since a graph of all takes an hour to build on two cores."""
    import faiss
    from usearch.index import Index

    vectors, queries = load_tokens(data, work)
    vectors = np.array(vectors[:100_000])
    task = Task.unfiltered(vectors, queries)
    shutil.rmtree(work / "graphs", ignore_errors=True)
    collection = lookalike.Collection(work / "graphs")
    collection.index({"vectors": vectors})
    ours = task.run(_searching(collection)).show("Collection.search")
    faiss_graph = faiss.index_factory(768, "HNSW32", faiss.METRIC_INNER_PRODUCT)
    faiss_graph.add(vectors)
    usearch_graph = Index(ndim=768, metric="ip")
    usearch_graph.add(np.arange(len(vectors)), vectors)

    def in_faiss(ef_search):
        faiss_graph.hnsw.efSearch = ef_search
        return _searching_faiss(faiss_graph)

    def in_usearch(ef_search):
        usearch_graph.expansion_search = ef_search
        return lambda _, query: usearch_graph.search(query, K).keys

    ef_searches = [16, 24, 32, 48, 64, 96, 128, 192, 256, 512]
    _compare_at_our_recall("FAISS HNSW32, efSearch", ef_searches, in_faiss, ours, task)
    _compare_at_our_recall("usearch, expansion", ef_searches, in_usearch, ours, task)


def text_queries(data, work):
    """All the sample pictures, with each kind forced. The queries are captions that the index was not tuned on."""
    collection = lookalike.Collection(work / "samples")
    collection.index(sample_pictures(data))
    texts = []
    for table in ("flickr/captions.csv", "fashion/products.csv"):
        with (data / table).open(encoding="utf-8") as file:
            captions = [row["text"] for row in csv.DictReader(file)]
        texts += captions[::20][:150]
    collection.reindex(kind="flat")
    kth_scores = np.array([found[-1].score for found in collection.search_many(texts)])
    for kind in ("compressed", "ivfpq", "ivf", "hnsw"):
        collection.reindex(kind=kind)
        scores = np.array([[match.score for match in found] for found in collection.search_many(texts)])
        recall = np.mean(scores >= kth_scores[:, None] - 1e-6)
        print(f"{kind}: {recall:.3f} for {len(texts)} captions; measured {collection.info().index.recall}")
    collection.reindex(kind="auto")


def sizes(data, work):
    """Exact and compressed search on either side of the size at which `auto` switches."""
    tokens, queries = load_tokens(data, work)
    for size in (10_000, 25_000, 100_000):
        step = len(tokens) // size
        _one_size(work, np.array(tokens[::step][:size]), queries, ["flat", "compressed"])


def ten_million(data, work):
    """The tokens' first 64 principal components, each ten times with noise of about their usual spacing."""
    tokens, queries = load_tokens(data, work)
    rng = np.random.default_rng(0)
    centre = tokens[::100].mean(axis=0)
    axes = np.linalg.svd(tokens[::100] - centre, full_matrices=False).Vh[:64].T

    def normalise(rows):
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)

    projected = [(tokens[start : start + BLOCK] - centre) @ axes for start in range(0, len(tokens), BLOCK)]
    narrow = normalise(np.vstack(projected))
    queries = normalise((queries - centre) @ axes)
    spacing = np.sqrt(2 - 2 * ground_truth(narrow, queries).min(axis=1)).mean()
    copies = [normalise(narrow + spacing / 12 * rng.standard_normal(narrow.shape, np.float32)) for _ in range(10)]
    vectors = np.vstack(copies)
    del projected, copies  # gigabytes
    _one_size(work, vectors, queries[:200], ["compressed"])


def _one_size(work, vectors, queries, kinds):
    shutil.rmtree(work / "sized", ignore_errors=True)
    started = time.perf_counter()
    collection = lookalike.Collection(work / "sized")
    collection.index({"vectors": vectors})
    print(f"{vectors.shape}: built in {time.perf_counter() - started:.1f} s, {collection.info().bytes / 1e6:,.0f} MB")
    task = Task.unfiltered(vectors, queries)
    for kind in kinds:
        if collection.info().index.kind != kind:
            collection.reindex(kind=kind)
        index = collection.info().index
        title = f"    {kind}, {index.memory_bytes / 1e6:,.0f} MB, {index.disk_bytes / 1e6:,.0f} MB on disk"
        task.run(_searching(collection)).show(title)
    collection.close()
    shutil.rmtree(work / "sized")
