"""`Collection.search` on ready vectors, one query at a time, beside bare FAISS and usearch."""

import csv
import shutil
import sys
import time

import numpy as np

import lookalike
from benchmarks.measuring import LOOKALIKE, measure
from benchmarks.tokens import patch_tokens, sample_pictures

QUERIES = 500
RESIDENT = """import sys, numpy, lookalike
collection = lookalike.Collection(sys.argv[1])
for query in numpy.load(sys.argv[2])[:200]:
    collection.search(query)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmRSS")))"""
SHARES = {"half": 2, "hundredth": 100, "rare": 100_000}  # a column's name: how many values it has


def _truth(vectors, queries, passes=lambda start, end: True):
    """The tenth-best score of each query. `passes` gives a mask for a range of rows."""
    best = np.full((len(queries), 10), -np.inf, np.float32)
    for start in range(0, len(vectors), 50_000):
        block = vectors[start : start + 50_000]
        scores = np.where(passes(start, start + len(block)), queries @ block.T, -np.inf)
        best = np.partition(np.hstack([best, scores]), -10, axis=1)[:, -10:]
    return best


def _trial(search, vectors, queries, truth):
    """Recall@10, by score so that equal vectors count alike, and the mean milliseconds."""
    search(0, queries[0])
    started = time.perf_counter()
    found = [search(number, query) for number, query in enumerate(queries)]
    seconds = time.perf_counter() - started
    floors = np.where(np.isfinite(truth), truth, np.inf).min(axis=1) - 1e-6
    hits = sum(
        (vectors[rows] @ query >= floor).sum() for rows, query, floor in zip(found, queries, floors, strict=True)
    )
    return hits / np.isfinite(truth).sum(), 1000 * seconds / len(queries)


def _show(title, result, against=None):
    ratio = f"{against[1] / result[1]:8.2f}x" if against else ""
    print(f"{title:44}recall {result[0]:.3f}{result[1]:9.3f} ms{ratio}", flush=True)
    return result


def _ours(collection, where=lambda number: None):
    return lambda number, query: [int(match.id) for match in collection.search(query, where=where(number))]


def _cheapest(title, settings, search_with, target, *trial):
    """The first setting that reaches our recall, or 0.99 if ours is higher."""
    for setting in settings:
        result = _trial(search_with(setting), *trial)
        if result[0] >= min(target[0], 0.99) or setting == settings[-1]:
            _show(f"{title} {setting}", result)
            return print(f"    ours is {result[1] / target[1]:.2f}x")
    return None


def _inputs(data, work):
    vectors, queries = patch_tokens(data, work)
    return np.load(vectors, mmap_mode="r"), np.load(queries)[:QUERIES]


def million(data, work):
    (vectors, queries), rng = _inputs(data, work), np.random.default_rng(0)
    columns = {name: rng.permutation(len(vectors)) % values for name, values in SHARES.items()}
    columns["part"] = np.arange(len(vectors)) // 196 % 100  # whole pictures, so this filter goes with the vectors
    folder, file = work / "million", work / "million.npz"
    shutil.rmtree(folder, ignore_errors=True)
    np.savez(file, vectors=vectors, **columns)
    np.save(work / "queries.npy", queries)
    # A child's peak starts from its parent's memory, so a small process stands between.
    between = "import sys; from benchmarks.measuring import *; report('Import and build', measure(*sys.argv[1:]))"
    print(measure(sys.executable, "-c", between, *LOOKALIKE, "index", file, "-c", folder, "--model", "siglip2").output)
    file.unlink()
    collection, trial = lookalike.Collection(folder), (vectors, queries, _truth(vectors, queries))
    info = collection.info()
    print(f"{info.index}; the store takes {info.bytes / 1e6:,.0f} MB")
    resident = int(measure(sys.executable, "-c", RESIDENT, folder, work / "queries.npy").output) / 1000
    print(f"Resident after 200 queries: {resident:,.0f} MB, against {vectors.nbytes / 1e6:,.0f} MB of vectors")
    ours = _show("Collection.search", _trial(_ours(collection), *trial))
    for name, column in columns.items():
        asked = rng.integers(column.max() + 1, size=len(queries))
        truth = _truth(
            vectors, queries, lambda start, end, column=column, asked=asked: column[start:end] == asked[:, None]
        )
        search = _ours(collection, lambda number, name=name, asked=asked: {name: int(asked[number])})
        result = _show(f"    where {name}", _trial(search, vectors, queries, truth))
        print(f"        {result[1] / ours[1]:.1f}x the unfiltered time")
    _new_process(data, work, folder, vectors)
    _bare_faiss(ours, *trial)
    _show("Collection.search again", _trial(_ours(collection), *trial))


def _new_process(data, work, folder, vectors):
    shutil.rmtree(work / "small", ignore_errors=True)
    lookalike.Collection(work / "small").index({"vectors": vectors[:4000]}, model="siglip2")
    for title, query in (
        ("text", ["red shoes"]),
        ("picture", [min((data / "imagenet").iterdir())]),
        ("item", ["--item", "7"]),
    ):
        small, large = (measure(*LOOKALIKE, "search", *query, "-c", at, repeats=7) for at in (work / "small", folder))
        print(
            f"A new process, {title}: {large.seconds:.2f} s, {large.seconds / small.seconds:.2f}x {small.seconds:.2f} s"
        )


def _bare_faiss(ours, vectors, queries, truth):
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    flat = _show(
        "IndexFlatIP", _trial(lambda _, query: index.search(query[None], 10)[1][0], vectors, queries[:30], truth[:30])
    )
    print(f"    ours is {flat[1] / ours[1]:.0f}x")
    for lists in (2048, 4096):
        index = faiss.index_factory(vectors.shape[1], f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[np.sort(np.random.default_rng(0).choice(len(vectors), 39 * lists, replace=False))])
        index.add(vectors)

        def probing(probes, index=index):
            index.nprobe = probes
            return lambda _, query: index.search(query[None], 10)[1][0]

        probes = [16, 24, 32, 40, 48, 56, 64, 80, 96, 128, 192, 256]
        _cheapest(f"IndexIVFFlat, {lists} lists, nprobe", probes, probing, ours, vectors, queries, truth)


def graphs(data, work):
    """On a tenth of the vectors, since a graph of all takes an hour to build on two cores."""
    import faiss
    from usearch.index import Index

    vectors, queries = _inputs(data, work)
    vectors = np.array(vectors[:100_000])
    trial, depths = (vectors, queries, _truth(vectors, queries)), [16, 24, 32, 48, 64, 96, 128, 192, 256, 512]
    shutil.rmtree(work / "graphs", ignore_errors=True)
    collection = lookalike.Collection(work / "graphs")
    collection.index({"vectors": vectors})
    ours = _show("Collection.search", _trial(_ours(collection), *trial))
    graph, other = faiss.index_factory(768, "HNSW32", faiss.METRIC_INNER_PRODUCT), Index(ndim=768, metric="ip")
    graph.add(vectors)
    other.add(np.arange(len(vectors)), vectors)

    def in_faiss(depth):
        graph.hnsw.efSearch = depth
        return lambda _, query: graph.search(query[None], 10)[1][0]

    def in_usearch(depth):
        other.expansion_search = depth
        return lambda _, query: other.search(query, 10).keys

    _cheapest("FAISS HNSW32, efSearch", depths, in_faiss, ours, *trial)
    _cheapest("usearch, expansion", depths, in_usearch, ours, *trial)


def text_queries(data, work):
    """All the sample pictures, with each kind forced. The queries are captions that the index was not tuned on."""
    collection = lookalike.Collection(work / "samples")
    collection.index(sample_pictures(data))
    texts = []
    for table in ("flickr/captions.csv", "fashion/products.csv"):
        texts += [row["text"] for row in csv.DictReader((data / table).open(encoding="utf-8"))][::20][:150]
    collection.reindex(kind="flat")
    truth = [found[-1].score for found in collection.search_many(texts)]
    for kind in ("compressed", "ivfpq", "ivf", "hnsw"):
        collection.reindex(kind=kind)
        found = collection.search_many(texts)
        recall = np.mean(
            [[match.score >= floor - 1e-6 for match in own] for own, floor in zip(found, truth, strict=True)]
        )
        print(f"{kind}: {recall:.3f} for {len(texts)} captions; measured {collection.info().index.recall}")
    collection.reindex(kind="auto")


def sizes(data, work):
    tokens, queries = _inputs(data, work)
    for size in (10_000, 25_000, 100_000):
        _one_size(work, np.array(tokens[:: len(tokens) // size][:size]), queries, ["flat", "compressed"])


def ten_million(data, work):
    """The tokens' first 64 principal components, each ten times with noise of about their usual spacing."""
    tokens, queries = _inputs(data, work)
    centre, rng = tokens[::100].mean(axis=0), np.random.default_rng(0)
    axes = np.linalg.svd(tokens[::100] - centre, full_matrices=False)[2][:64].T

    def unit(rows):
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)

    narrow = unit(
        np.vstack([(tokens[start : start + 50_000] - centre) @ axes for start in range(0, len(tokens), 50_000)])
    )
    queries = unit((queries - centre) @ axes)
    spacing = np.sqrt(2 - 2 * _truth(narrow, queries).min(axis=1)).mean()
    many = np.vstack([unit(narrow + spacing / 12 * rng.standard_normal(narrow.shape, np.float32)) for _ in range(10)])
    _one_size(work, many, queries[:200], ["compressed"])


def _one_size(work, vectors, queries, kinds):
    shutil.rmtree(work / "sized", ignore_errors=True)
    started, collection = time.perf_counter(), lookalike.Collection(work / "sized")
    collection.index({"vectors": vectors})
    print(f"{vectors.shape}: built in {time.perf_counter() - started:.1f} s, {collection.info().bytes / 1e6:,.0f} MB")
    truth = _truth(vectors, queries)
    for kind in kinds:
        if collection.info().index.kind != kind:
            collection.reindex(kind=kind)
        index = collection.info().index
        title = f"    {kind}, {index.memory_bytes / 1e6:,.0f} MB, {index.disk_bytes / 1e6:,.0f} MB on disk"
        _show(title, _trial(_ours(collection), vectors, queries, truth))
    collection.close()
    shutil.rmtree(work / "sized")
