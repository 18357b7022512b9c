"""`lookalike tune` on the test splits, and a race against a plain fine-tuning loop."""

import os
import tempfile
from contextlib import contextmanager
from unittest import mock

from benchmarks.measuring import LOOKALIKE, measure, peer, report

RACE_MINUTES = 20


def _tune(title, table, out, *options):
    run = measure(*LOOKALIKE, "tune", table, "--out", out, "--json", *options)
    report(title, run)
    result = run.json
    timings = ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in result["seconds"].items())
    print(f"    {result['recipe']}; {timings}")
    print(f"    {_figures(result['before'])} to {_figures(result['after'])}", flush=True)


def _figures(metrics):
    return f"{metrics['recall@1']:.3f} / {metrics['map@r']:.3f}"


def _evaluate(table, *options):
    result = measure(*LOOKALIKE, "evaluate", table, "--json", *options).json
    return [run["metrics"] for run in result["runs"]]


@contextmanager
def _empty_cache(work):
    with tempfile.TemporaryDirectory(dir=work) as cache, mock.patch.dict(os.environ, LOOKALIKE_CACHE=cache):
        yield


def default_runs(data, work):
    """Tune with no options on each dataset, once its vectors are cached."""
    for name, table in (("cars", "cars.csv"), ("grocery", "photos.csv"), ("fashion", "products.csv")):
        _evaluate(data / name / table, "--split", "all")  # caches the vectors
        _tune(f"{name}, vectors cached", data / name / table, work / f"{name}-model")
    for table in ("photo-to-photo.csv", "photo-to-catalogue.csv"):
        before, after = _evaluate(data / "grocery" / table, "--model", "siglip2", "--model", work / "grocery-model")
        print(f"grocery {table}: {_figures(before)} to {_figures(after)}")


def blocks(data, work):
    """Fine-tune the last blocks, with nothing cached."""
    with _empty_cache(work):
        options = ["--model", "dinov2", "--depth", "blocks"]
        _tune("cars, DINOv2-S, blocks, nothing cached", data / "cars" / "cars.csv", work / "blocks-model", *options)


def race(data, work):
    """Time `tune` against a plain fine-tuning loop.

    The loop is evaluated on the test split at each quarter, off its clock. `tune` is timed whole, testing included.
    """
    table = data / "cars" / "cars.csv"
    for quarter in measure(*peer("metric_learning_loop"), table, work / "peer", 60 * RACE_MINUTES).json:
        (metrics,) = _evaluate(table, "--model", quarter["folder"], "--no-check-leaks")
        print(
            f"The plain loop at {quarter['seconds']:.0f} s, {quarter['pictures']:,} pictures: {_figures(metrics)}",
            flush=True,
        )
    with _empty_cache(work):
        _tune("lookalike tune, nothing cached", table, work / "race-model", "--model", "dinov2")
