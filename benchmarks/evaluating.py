"""Time `evaluate` on ready vectors."""

import sys

import numpy as np

from benchmarks.measuring import LOOKALIKE, measure, peer, report

WIDTH = 384
OURS = """import json, sys, time
from lookalike import evaluate
started = time.perf_counter()
figures = evaluate(sys.argv[1]).metrics
print(json.dumps([time.perf_counter() - started, figures["recall@1"], figures["map@r"]]))"""
MAKE = "import sys; from benchmarks.evaluating import make_vectors; make_vectors(sys.argv[1], *map(int, sys.argv[2:]))"


def make_vectors(path, size, classes, queries):
    """Save classes within twelve broad kinds, and pictures of varying noise, so that some matches rank very low."""
    rng = np.random.default_rng(0)
    two_of_each = np.repeat(np.arange(classes), 2)
    labels = rng.permutation(np.concatenate([two_of_each, rng.integers(classes, size=size - len(two_of_each))]))
    kinds = rng.standard_normal((12, WIDTH))
    centres = kinds[rng.integers(len(kinds), size=classes)] + rng.standard_normal((classes, WIDTH))
    vectors = rng.standard_normal((size, WIDTH), np.float32)
    vectors *= rng.uniform(1, 3.5, (size, 1)).astype(np.float32)
    vectors += centres.astype(np.float32)[labels]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    arrays = {"vectors": vectors, "labels": labels}
    if queries:
        arrays["role"] = np.where(np.arange(size) < queries, "query", "gallery")
    np.savez(path, **arrays)


def ready_vectors(data, work):
    """Time 60,000 vectors against pytorch-metric-learning, and then a gallery of 600,000."""
    measure(sys.executable, "-c", MAKE, work / "small.npz", 60_000, 11_000, 0)
    theirs = measure(*peer("accuracy_calculator"), work / "small.npz")
    ours = measure(sys.executable, "-c", OURS, work / "small.npz")
    for title, run in (("AccuracyCalculator", theirs), ("lookalike.evaluate", ours)):
        report(f"{title}, whole process", run, theirs)
        print("    the call alone {:.2f} s, recall@1 {:.5f}, MAP@R {:.5f}".format(*run.json))
    print(f"The calls alone: {theirs.json[0] / ours.json[0]:.2f}x")

    measure(sys.executable, "-c", MAKE, work / "large.npz", 606_000, 110_000, 6_000)
    report("6,000 queries against 600,000", measure(*LOOKALIKE, "evaluate", work / "large.npz"))
    print(f"    the vectors take {606_000 * WIDTH * 4 / 1e6:.0f} MB")
