"""Commands that a user waits for at the prompt, each in a new process, on 4,000 pictures."""

import time

import numpy as np

import lookalike
from benchmarks.measuring import LOOKALIKE, measure, peer, report

TEXT = "red running shoes"


def new_process(data, work):
    folder, at = data / "fashion" / "images", ["-c", work / "fashion"]
    measure(*LOOKALIKE, "index", folder, *at)
    measure(*LOOKALIKE, "search", TEXT, *at)
    measure(*LOOKALIKE, "export", "--out", work / "fashion.npz", *at)

    usual = measure(*peer("usual_search"), work / "fashion.npz", TEXT, repeats=5)
    report("The usual script, text", usual)
    ours = measure(*LOOKALIKE, "search", TEXT, *at, "--paths", repeats=9)
    report("lookalike search TEXT", ours, usual)
    print(f"    {len(set(ours.output.splitlines()) & set(usual.output.splitlines()))} of 10 results agree")
    for title, picture in (("indexed", min(folder.iterdir())), ("new", min((data / "imagenet").iterdir()))):
        report(f"lookalike search PICTURE, {title}", measure(*LOOKALIKE, "search", picture, *at, repeats=9))
    again = measure(*LOOKALIKE, "index", folder, *at, "--json", repeats=9)
    report(f"lookalike index, {again.json['unchanged']:,} unchanged", again)
    report("lookalike --help", measure(*LOOKALIKE, "--help", repeats=9))

    with lookalike.Collection(work / "fashion") as collection:
        pictures = sorted((data / "imagenet").iterdir())[:21]
        vectors = list(np.random.default_rng(0).standard_normal((21, 768)))
        for kind, queries in (("text", [one.stem for one in pictures]), ("picture", pictures), ("vector", vectors)):
            median = np.median([_seconds(collection.search, query) for query in queries])
            print(f"Collection.search in a running process, {kind}: {1000 * median:.1f} ms")


def _seconds(call, argument):
    started = time.perf_counter()
    call(argument)
    return time.perf_counter() - started
