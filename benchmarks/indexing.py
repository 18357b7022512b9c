"""`lookalike index` as a whole command, with the graph cached and no vector cached."""

import shutil
import sys

import numpy as np
from PIL import Image, ImageChops, JpegImagePlugin

import lookalike
from benchmarks.measuring import LOOKALIKE, fresh_index, measure, peer, report

CAMERA_PICTURES = 200
BARE = "import sys, pathlib, lookalike; lookalike.load_model().embed_images(pathlib.Path(sys.argv[1]).iterdir())"


def some_pictures(data, work):
    shutil.rmtree(folder := work / "some", ignore_errors=True)
    folder.mkdir()
    for path in sorted((data / "imagenet").iterdir())[::3]:
        shutil.copyfile(path, folder / path.name)
    return folder


def small_pictures(data, work):
    folder = some_pictures(data, work)
    usual, count = _usual(folder, work)
    runs = {speed: _ours(folder, work, speed, usual, count) for speed in ("balanced", "fast", "exact")}
    print(f"fast against balanced: {runs['balanced'].seconds / runs['fast'].seconds:.2f}x")


def runtimes(data, work):
    """Ours runs before and after each, since a shared machine's speed drifts."""
    folder, one, out = some_pictures(data, work), _one_picture(data / "imagenet", work), work / "other.npz"
    count = len(list(folder.iterdir()))
    others = {
        "OpenVINO": (peer("openvino_index"), work / "openvino.xml"),
        "fastembed": ([*peer("onnx_index"), "fastembed"], work / "exported"),
        "rclip's runtime": ([*peer("onnx_index"), "rclip"], work / "exported"),
    }
    fresh_index(one, work / "indexed", expect=1)
    after = fresh_index(folder, work / "indexed", expect=count)
    for name, (command, converted) in others.items():
        measure(*command, one, out, converted)
        before, run = after, measure(*command, folder, out, converted)
        after = fresh_index(folder, work / "indexed", expect=count)
        report(name, run, count=count)
        rates = " and ".join(f"{count / ours.seconds:.2f}" for ours in (before, after))
        print(f"    lookalike index: {rates} a second, {2 * run.seconds / (before.seconds + after.seconds):.2f}x")
        _print_cosines(out, work / "indexed")


def camera_pictures(data, work):
    folder = work / "camera"
    if not folder.exists():
        _make_distinct(sorted((data / "camera").iterdir()), folder)
    usual, count = _usual(folder, work)
    indexed = _ours(folder, work, "balanced", usual, count)
    _ours(folder, work, "exact", usual, count)
    bare = measure(sys.executable, "-c", BARE, folder)
    report("embed_images alone", bare, usual, count)
    print(f"Hash, metadata, thumbnails and store take {1 - bare.seconds / indexed.seconds:.1%} off the rate")


def _make_distinct(originals, folder):
    """Each is an original rolled by another offset, and saved with its quantisation tables and EXIF."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(CAMERA_PICTURES):
        with Image.open(originals[number % len(originals)]) as original:
            rolled = ImageChops.offset(original, *(int(rng.integers(side)) for side in original.size))
            like_original = {
                "qtables": original.quantization,
                "subsampling": JpegImagePlugin.get_sampling(original),
                "exif": original.info.get("exif", b""),
            }
            rolled.save(folder / f"{number:03}.jpg", **like_original)


def _one_picture(folder, work):
    """A folder for warm-up runs, which build graphs and bring the programs into the page cache."""
    shutil.rmtree(work / "one", ignore_errors=True)
    (work / "one").mkdir()
    shutil.copyfile(min(folder.iterdir()), work / "one" / "one.jpg")
    return work / "one"


def _usual(folder, work):
    measure(*LOOKALIKE, "embed", _one_picture(folder, work), "--out", work / "one.npz")  # downloads the model
    measure(*peer("usual_index"), work / "one", work / "usual.npz")
    count = len([path.read_bytes()[0] for path in folder.iterdir()])  # into the page cache, for all alike
    run = measure(*peer("usual_index"), folder, work / "usual.npz")
    report("The usual script", run, count=count)
    return run, count


def _ours(folder, work, speed, usual, count):
    fresh_index(work / "one", work / "indexed", "--speed", speed, expect=1)
    run = fresh_index(folder, work / "indexed", "--speed", speed, expect=count)
    report(f"lookalike index --speed {speed}", run, usual, count)
    _print_cosines(work / "usual.npz", work / "indexed")
    return run


def _print_cosines(theirs, ours):
    with np.load(theirs) as reference, lookalike.Collection(ours) as collection:
        pairs = zip(reference["ids"], reference["vectors"], strict=True)
        cosines = [collection.search(vector, where={"id": path})[0].score for path, vector in pairs]
    print(f"    cosine of our vectors to theirs: mean {np.mean(cosines):.4f}, lowest {np.min(cosines):.4f}")
