"""The GPU check: agreement with the CPU, speed beside other scripts, and one `lora` tune. It needs no network.

python -m benchmarks.gpu MODEL_FOLDER [--device cuda] [--pictures 30000]
"""

import argparse
import itertools
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import lookalike
from benchmarks.measuring import LOOKALIKE, fresh_index, machine, measure, peer, report
from lookalike.models.devices import TORCH_CPU

PHOTOS = ("astronaut", "chelsea", "coffee", "motorcycle_left", "camera", "brick", "grass", "gravel")


def check(model, device, count, work):
    """Run every check, and return the names of those that failed."""
    os.environ |= {"HF_HUB_OFFLINE": "1", "LOOKALIKE_DEVICE": device, "LOOKALIKE_CACHE": str(work / "cache")}
    photos = [Image.open(files("skimage") / "data" / f"{name}.png").convert("RGB") for name in PHOTOS]
    paths = _write_views(photos, [work / "pictures" / f"{number:06}.jpg" for number in range(count)])
    failed = list(_check_agreement(model, device, paths[:64]))
    failed += _check_speed(model, device, paths, work)
    failed += _check_tuning(model, photos, work)
    return failed


def _write_views(photos, paths):
    """Distinct JPEGs of 500x375, about ImageNet's size. Every eighth is of the same photograph."""

    def write(number):
        rng = np.random.default_rng(number)
        photo = photos[number % len(photos)]
        box = np.concatenate([rng.uniform(0, 0.3, 2), rng.uniform(0.7, 1, 2)]) * (photo.size * 2)
        view = ImageEnhance.Brightness(photo.resize((500, 375), box=tuple(box))).enhance(rng.uniform(0.7, 1.3))
        paths[number].parent.mkdir(parents=True, exist_ok=True)
        view.save(paths[number], quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(len(paths))))
    return paths


def _lowest_cosine(vectors, others):
    return (vectors * others).sum(axis=1).min()


def _check_agreement(model, device, paths):
    expected = lookalike.load_model(model, speed="exact", device="cpu").embed_images(paths)
    for speed, least in (("exact", 0.9999), ("balanced", 0.998)):
        ours = lookalike.load_model(model, speed=speed, device=device)
        lowest = _lowest_cosine(ours.embed_images(paths), expected)
        runner = ours.backbone.runner(1)
        print(f"{speed}: {runner.precision}, batches of {runner.batch}, lowest cosine to the CPU's fp32 {lowest:.5f}")
        if not lowest > least:
            yield f"agreement at {speed}"


def _check_speed(model, device, paths, work):
    folder = paths[0].parent
    count = len(paths)
    peer_device = "cpu" if device == TORCH_CPU else device
    ways = ["usual", "loader", "nvjpeg"] if device == "cuda" else ["usual", "loader"]
    runs = {}
    for way in ways:
        run = measure(*peer("gpu_index"), way, model, folder, work / f"{way}.npz", peer_device)
        runs[way] = run
        report(f"transformers, {way}", run, runs["usual"], count)
        print(f"    {count / float(run.output):,.0f} a second once the model is loaded")
    run = fresh_index(folder, work / "indexed", "--model", model, expect=count)
    report("lookalike index", run, runs["usual"], count)
    print(f"    {runs['loader'].seconds / run.seconds:.2f}x the DataLoader")
    with lookalike.Collection(work / "indexed", device="cpu") as collection:
        matches, vectors, _ = collection.sample(count)
        theirs = np.load(work / "usual.npz")["vectors"][[int(Path(match.path).stem) for match in matches]]
        lowest = _lowest_cosine(vectors, theirs)
        print(f"    lowest cosine to the usual script {lowest:.5f}")
        if not lowest > 0.995:
            yield "agreement of the indexed vectors"
        if collection.search(Image.open(paths[3]))[0].path != str(paths[3]):
            yield "a query on the CPU among the GPU's vectors"


def _check_tuning(model, photos, work):
    corners = itertools.product(photos, (0, 0.5), (0, 0.5))
    parts = [p.crop((x * p.width, y * p.height, (x + 0.5) * p.width, (y + 0.5) * p.height)) for p, x, y in corners]
    _write_views(parts, [work / "classes" / str(n % len(parts)) / f"{n}.jpg" for n in range(8 * len(parts))])
    options = "--depth", "lora", "--steps", 30, "--keep-trained", "--json"
    run = measure(*LOOKALIKE, "tune", work / "classes", "--model", model, "--out", work / "tuned", *options)
    before, after = (run.json[when]["map@r"] for when in ("before", "after"))
    report(f"tune: MAP@R from {before:.3f} to {after:.3f}", run)
    tuned = lookalike.load_model(work / "tuned", speed="exact", device="cpu")
    on_gpu = lookalike.load_model(work / "tuned")
    if not tuned.backbone.blocks:
        yield "the tune, which kept no trained blocks"
    elif not _lowest_cosine(tuned.embed_images(parts), on_gpu.embed_images(parts)) > 0.99:
        yield "agreement of the tuned model"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="A folder with DINOv2, SigLIP or CLIP as transformers saves it.")
    parser.add_argument("--device", default="cuda", choices=["cuda", "mps", TORCH_CPU])
    parser.add_argument("--pictures", type=int, default=30_000)
    arguments = parser.parse_args()
    import torch

    print(machine(), torch.cuda.get_device_name() if torch.cuda.is_available() else arguments.device, sep="; ")
    with tempfile.TemporaryDirectory() as scratch:
        failed = check(arguments.model.resolve(), arguments.device, arguments.pictures, Path(scratch).resolve())
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")
    print("Passed")
