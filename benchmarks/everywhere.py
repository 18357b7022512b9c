"""Every feature through each of its interfaces, on a small input and on one ten times larger.

A command is timed whole. Python's is the call alone, in a new process, so with the loading that it causes. HTTP's is a
request to a running server, and its memory is the most that the server has held during the request.
"""

import shlex
import shutil
import sys
import threading
import time
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from urllib.parse import parse_qsl

import numpy as np
import psutil
import requests

from benchmarks.measuring import LOOKALIKE, Run, measure, peer
from benchmarks.serving import HEADERS, running

PICTURES, VECTORS = (30, 300), (5_000, 50_000)
PROGRAM = """
import time, lookalike
from pathlib import Path
started = time.perf_counter()
with lookalike.Collection("python") as c:
    {}
print(time.perf_counter() - started)
"""


@dataclass(frozen=True)
class Feature:
    name: str
    command: str | None
    python: str | None
    http: str | None = None  # a method and a path; a POST that starts a job is followed to its end
    peer: str | None = None


def _searching(column):
    return [
        Feature("search, text", "search dog", "c.search('dog')", "GET search?text=dog", "usual_search out.npz dog"),
        Feature("search, picture", "search query.jpg", "c.search(Path('query.jpg'))", "POST search"),
        Feature("search, item", "search --item 3", "c.search(lookalike.Item('3'))", "GET search?item=3"),
        Feature(
            "search, filtered",
            f"search --item 3 --where {column}=1",
            f"c.search(lookalike.Item('3'), where='{column}=1')",
            f"GET search?item=3&where={column}=1",
        ),
        Feature(
            "search, 1,000 best",
            "search --item 3 -k 1000",
            "c.search(lookalike.Item('3'), 1000)",
            "GET search?item=3&k=1000",
        ),
        Feature("info", "info", "c.info()", "GET info"),
        Feature("facets", None, "c.facets()", "GET facets"),
    ]


EXPORT = Feature("export", "export --out out.npz", "c.export('out.npz')")
AGAIN = Feature("index, unchanged", "index", "c.index()")
REMOVE = Feature("remove", "remove 5", "c.remove('5')", "DELETE items/6")
ON_PICTURES = [
    Feature("index", "index table.csv", "c.index('table.csv')", None, "usual_index pictures usual.npz"),
    AGAIN,
    Feature("embed", "embed pictures --out embedded.npz", "lookalike.embed('pictures', out='embedded.npz')"),
    EXPORT,
    *_searching("label"),
    Feature(
        "search, re-ranked",
        "search query.jpg --rerank",
        "c.search(Path('query.jpg'), rerank=True)",
        "POST search?rerank=1",
    ),
    Feature("duplicates", "duplicates", "c.duplicates()", "POST duplicates", "imagededup_pairs cnn pictures"),
    Feature("evaluate", "evaluate", "lookalike.evaluate(c)"),
    Feature(
        "tune, linear", "tune --depth linear --out one", "lookalike.tune(c, out='two', depth='linear')", "POST tune"
    ),
    Feature("map", "map --out map.html", "lookalike.draw_map(c, 'map.html')", "POST map"),
    Feature("reindex, tuned", "reindex --model one", "c.reindex('two')"),
    Feature("add", "index query.jpg", "c.add(Path('query.jpg').read_bytes())", "POST items"),
    REMOVE,
]
ON_VECTORS = [
    Feature("index", "index vectors.npz --model siglip2", "c.index('vectors.npz', model='siglip2')"),
    AGAIN,
    EXPORT,
    Feature("export, Parquet", "export --out out.parquet", "c.export('out.parquet')"),
    *_searching("shelf"),
    Feature(
        "search, 100 vectors", "search --queries queries.npy", "import numpy; c.search_many(numpy.load('queries.npy'))"
    ),
    Feature(
        "evaluate", "evaluate vectors.npz", "lookalike.evaluate('vectors.npz')", None, "accuracy_calculator vectors.npz"
    ),
    Feature("tune, linear", None, "lookalike.tune('vectors.npz', depth='linear')"),
    Feature("reindex, ivf", "reindex --kind ivf", "c.reindex(kind='ivf')"),
    REMOVE,
]


def all_features(data, work):
    for title, program in (
        ("lookalike --help", [*LOOKALIKE, "--help"]),
        ("import lookalike", [sys.executable, "-c", "import lookalike"]),
    ):
        print(f"{title}: {measure(*program, repeats=9).seconds:.3f} s")
    for noun, sizes, features, prepare in (
        ("pictures", PICTURES, ON_PICTURES, _pictures),
        ("vectors", VECTORS, ON_VECTORS, _vectors),
    ):
        found = []
        for size in sizes:
            shutil.rmtree(folder := work / "everywhere", ignore_errors=True)
            folder.mkdir()
            with chdir(folder):
                shutil.copyfile(min((data / "flickr").rglob("*.jpg")), "query.jpg")
                prepare(data, folder, size)
                found.append(_run_all(features))
        print(f"\n| {sizes[0]:,} and {sizes[1]:,} {noun} | Command | Python | HTTP | Peer |\n|{' --- |' * 5}")
        for feature, small, large in zip(features, *found, strict=True):
            cells = (
                f"{a.seconds:.3g}, {b.seconds:.3g} s; {b.megabytes:.0f} MB" if a else ""
                for a, b in zip(small, large, strict=True)
            )
            print(f"| {feature.name} | {' | '.join(cells)} |", flush=True)


def _pictures(data, folder, size):
    classes = sorted((data / "imagenet-val").iterdir())
    (folder / "pictures").mkdir()
    rows = ["id,path,label"]
    for number in range(size):
        label = number % len(classes)
        shutil.copyfile(sorted(classes[label].iterdir())[number // len(classes)], f"pictures/{number}.jpg")
        rows.append(f"{number},pictures/{number}.jpg,{label}")
    (folder / "table.csv").write_text("\n".join(rows))


def _vectors(data, folder, size):
    """Classes of five, whose variance falls off from one direction to the next as that of real vectors does."""
    rng, labels = np.random.default_rng(1), np.arange(size) // 5
    vectors = rng.standard_normal((size // 5, 768))[labels] + 0.8 * rng.standard_normal((size, 768))
    vectors = (vectors / np.sqrt(np.arange(1, 769))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.savez("vectors.npz", vectors=vectors, ids=np.arange(size), labels=labels, shelf=labels % 20)
    np.save("queries.npy", vectors[:100])


def _run_all(features):
    """Each interface has a collection of its own, so that none finds another's work done."""
    found, server = [], None
    with ExitStack() as stack:
        for feature in features:
            runs = [None] * 4
            if feature.command:
                words = shlex.split(feature.command)
                runs[0] = measure(*LOOKALIKE, "-c", "command", *words)
            if feature.python:
                run = measure(sys.executable, "-c", PROGRAM.format(feature.python))
                runs[1] = Run(float(run.output), run.megabytes, "", 0)
            if feature.http:
                if not server:
                    shutil.copytree("command", "http")
                    server = stack.enter_context(running(*LOOKALIKE, "serve", "-c", "http", "--port"))
                    _request(*server, "GET health")
                runs[2] = _request(*server, feature.http)
            if feature.peer:
                name, *words = feature.peer.split()
                runs[3] = measure(*peer(name), *words)
            found.append(runs)
    return found


def _request(process, address, request):
    method, path = request.split()
    url, watched, sizes, is_done = f"{address}/api/{path}", psutil.Process(process.pid), [], threading.Event()

    def watch():
        while not sizes or not is_done.wait(0.05):
            sizes.append(watched.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    with open("query.jpg", "rb") as picture:
        files = {"image": picture} if method == "POST" and path.startswith(("search", "items")) else None
        form = parse_qsl(url.partition("?")[2]) if files else None
        started = time.perf_counter()
        answer = requests.request(
            method, url.partition("?")[0] if files else url, data=form, files=files, headers=HEADERS
        )
    is_job = answer.status_code == 202
    while is_job and answer.json()["state"] == "running":
        time.sleep(0.05)
        answer = requests.get(url, headers=HEADERS)
    seconds = time.perf_counter() - started
    is_done.set()
    watcher.join()
    assert answer.ok and (not is_job or answer.json()["state"] == "done"), (request, answer.text)
    return Run(seconds, max(sizes) / 1e6, "", 0)
