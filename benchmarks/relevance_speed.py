"""What the cut-off, counts, sorts and facets cost, on the million generated items of the benchmark for keywords.

No model runs, so a lowest score stands in for the cut-off, and the search that finds a cut-off is timed alone.
"""

import time

import numpy as np
import pyarrow.parquet as pq

import lookalike
from benchmarks import keywords_speed
from lookalike.search.cutoff import NEIGHBOURS
from lookalike.search.options import Scope
from lookalike.server import limits

_COLUMNS = ("gender", "category", "colour")


def million(data, work):
    if not (work / "keywords-million").exists():
        keywords_speed.million(data, work)
    with lookalike.Collection(work / "keywords-million") as collection:
        _, [vector], _ = collection.sample(1)
        search = collection.search
        _report("A plain search", search, vector)
        _report("The search for a cut-off", search, vector, NEIGHBOURS)
        export = work / "keywords-million.parquet"
        vectors = pq.read_table(export, columns=["vector"])["vector"].combine_chunks().flatten().to_numpy()
        cosines = -np.sort(-(vectors.reshape(-1, len(vector)) @ vector))
        for fitting in (100, 1000, 5000):
            options = {"min_score": float(cosines[fitting]) + 1e-6, "scope": Scope(max_neighbours=limits.NEIGHBOURS)}
            counted = search(vector, 10, relevant=True, **options).total
            _report(
                f"Ten of {fitting:,} that fit, counted as {counted:,}", search, vector, 10, relevant=True, **options
            )
            _report("    sorted by a column", search, vector, sort="colour", **options)
            _report("    the facets of three columns", collection.facets, vector, columns=_COLUMNS, **options)
        _report("Half of all, listed by a column", search, where="gender=Men", sort="colour")
        _report("    the facets of three columns", collection.facets, where="gender=Men", columns=_COLUMNS)


def _report(title, call, *arguments, **options):
    milliseconds = []
    for _ in range(6):
        started = time.process_time()
        call(*arguments, **options)
        milliseconds.append(1000 * (time.process_time() - started))
    print(f"{title:44}the first time {milliseconds[0]:7.1f}, then {np.median(milliseconds[1:]):7.1f} ms", flush=True)
