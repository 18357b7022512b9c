"""Ray against a local run, and the one writer that all workers feed."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from unittest.mock import patch

import numpy as np

import lookalike
from benchmarks.indexing import some_pictures
from benchmarks.measuring import LOOKALIKE
from lookalike.embedding.pipeline import Pipeline
from lookalike.embedding.records import EmbeddedPicture, Result

THUMBNAIL_BYTES = 10_000


def ray_locally(data, work):
    """Compare `index --ray local` with a plain `index`: start-up, rate and vectors."""
    folder = some_pictures(data, work)
    rates = []
    vectors = []
    for options in ([], ["--ray", "local"]):
        first, rate, whole = _watch_index(folder, work / "indexed", options)
        print(
            f"{' '.join(['index', *options]):20} first vector at {first:.1f} s, then {rate:.2f} a second; {whole:.1f} s"
        )
        rates.append(rate)
        with lookalike.Collection(work / "indexed") as collection:
            vectors.append(collection.sample(1000)[1])
    print(f"Ray after start-up: {rates[1] / rates[0]:.2f} of the local rate. Equal vectors: {np.array_equal(*vectors)}")


def _watch_index(folder, collection, options):
    """When the first vectors were stored, the rate from then to the last, and the whole time."""
    shutil.rmtree(collection, ignore_errors=True)
    started = time.perf_counter()
    seen = {}  # when each number of stored vectors was first seen
    with subprocess.Popen([*LOOKALIKE, "index", folder, "-c", collection, "-q", *options]) as process:
        while process.poll() is None:
            time.sleep(0.2)
            try:
                with closing(sqlite3.connect(f"{(collection / 'collection.sqlite').as_uri()}?mode=ro", uri=True)) as db:
                    seen.setdefault(db.execute("SELECT count(*) FROM vectors").fetchone()[0], time.perf_counter())
            except sqlite3.OperationalError:
                continue
    assert process.returncode == 0
    first = min(count for count in seen if count > 0)
    last = max(seen)
    rate = (last - first) / (seen[last] - seen[first])
    return seen[first] - started, rate, time.perf_counter() - started


def writer(data, work):
    """`index` on a table of URLs, with workers that take no time: random hashes, vectors and thumbnails."""
    vector = np.random.default_rng(0).standard_normal(768, np.float32)
    for size, thumbnail in ((100_000, 0), (100_000, THUMBNAIL_BYTES), (500_000, THUMBNAIL_BYTES)):
        picture = EmbeddedPicture(
            {"width": 500, "height": 375}, os.urandom(thumbnail) or None, vector / np.linalg.norm(vector), 1
        )
        times = []

        def embed_at_once(_, requests, picture=picture, times=times):
            times.append(time.perf_counter())
            yield from (Result(request, digest=os.urandom(32), stamp="{}", picture=picture) for request in requests)

        shutil.rmtree(work / "written", ignore_errors=True)
        rows = ({"id": n, "path": f"https://pictures.invalid/{n}.jpg", "label": n % 100} for n in range(size))
        with (
            patch.object(Pipeline, "_embed_locally", embed_at_once),
            patch.object(lookalike.Collection, "_refresh_index"),
            lookalike.Collection(work / "written") as collection,
        ):
            started = time.perf_counter()
            assert collection.index(rows).added == size
            times.append(time.perf_counter())
            whole = times[1] - started
            stored = collection.info().bytes
        print(
            f"{size:>9,} vectors, thumbnails of {thumbnail:>6,} bytes: {size / (times[1] - times[0]):6,.0f} a second, "
            f"{size / whole:6,.0f} with listing them; {stored / size:,.0f} bytes each"
        )
    shutil.rmtree(work / "written")
