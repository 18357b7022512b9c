"""The master is kept. In each case the other file is the older, which would decide a tie."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from shots import CLIP, deep_tiff, encoded, opened, raw_file, scene, tags, xmp

from benchmarks import documents
from lookalike.duplicates import full_size
from lookalike.images.decoding import read_picture

HEIC = Path(__file__).with_name("scene.heic")  # scene(0, (320, 240)) with tags(), encoded with libheif


def jpeg():
    return encoded(scene(), exif=tags())


def enlarged(content, resample):
    return opened(content).resize((700, 525), resample)


def transparent():
    image = scene().convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 60, 300))
    return encoded(image, "PNG")


CASES = {  # the master's name and bytes, and the other file's name and how it is made of them
    "deep scan": ("a.tif", lambda: deep_tiff(scene()), "b.png", lambda _: encoded(scene(), "PNG")),
    "lossless": ("a.png", lambda: encoded(scene(), "PNG"), "b.jpg", lambda _: encoded(scene(), quality=97)),
    "HEIC": ("a.heic", HEIC.read_bytes, "b.jpg", lambda a: encoded(read_picture(a).image, quality=98, exif=tags())),
    "motion photo": ("a.jpg", lambda: jpeg() + CLIP, "b.jpg", lambda a: encoded(opened(a), quality=99, exif=tags())),
    "enlarged": ("a.jpg", jpeg, "b.jpg", lambda a: encoded(enlarged(a, Image.Resampling.BICUBIC), exif=tags())),
    "enlarged PNG": ("a.jpg", jpeg, "b.png", lambda a: encoded(enlarged(a, Image.Resampling.LANCZOS), "PNG")),
    "PNG of a JPEG": ("a.jpg", jpeg, "b.png", lambda a: encoded(opened(a), "PNG", exif=tags())),
    "BMP of a WebP": ("a.webp", lambda: encoded(scene(), "WEBP"), "b.bmp", lambda a: encoded(opened(a), "BMP")),
    "saved larger": ("a.jpg", jpeg, "b.jpg", lambda a: encoded(opened(a), quality=95, exif=tags())),
    "transparency": ("a.png", transparent, "b.bmp", lambda a: encoded(read_picture(a).image, "BMP")),
}


@pytest.mark.parametrize("case", CASES)
def test_the_master_is_first_and_the_other_moves(drive, case):
    master, make_master, other, make_other = CASES[case]
    drive.put({other: make_other(make_master()), master: make_master()})
    assert (drive.groups(), drive.move()) == ([("copy", master, other)], {other})


def test_a_picture_that_is_stored_turned_is_kept_over_its_upright_export(drive):
    exif = tags()
    exif[0x0112] = 6
    original = encoded(scene(size=(403, 301)), exif=exif)
    drive.put({"b.jpg": encoded(read_picture(original).image, quality=99, exif=tags()), "a.jpg": original})
    assert drive.move() == {"b.jpg"}


@pytest.mark.parametrize("seed", range(4))
def test_a_large_original_never_moves_for_a_smaller_export(drive, seed):
    rng = np.random.default_rng(seed)
    original = documents.slide(scene(), rng)[0].reduce(2) if seed % 2 else scene(seed, (200, 150)).resize((560, 420))
    size = (np.array(original.size) * rng.uniform(0.4, 0.9)).astype(int).tolist()
    export = ImageEnhance.Sharpness(original.resize(size, Image.Resampling.LANCZOS)).enhance(rng.uniform(1, 1.6))
    drive.put({"export.jpg": encoded(export, exif=tags()), "a.png": encoded(original, "PNG")})
    assert drive.groups()[0][1] == "a.png"
    assert "a.png" not in drive.move()


def test_an_enlargement_that_cannot_be_traced_follows_its_original_and_stays(drive):
    large = scene().resize((520, 390), Image.Resampling.BICUBIC).resize((800, 600), Image.Resampling.BILINEAR)
    drive.put({"b.jpg": encoded(large, quality=95), "a.png": encoded(scene(), "PNG")})
    assert (drive.groups(), drive.move()) == ([("copy", "a.png", "b.jpg")], set())


def test_a_scan_is_kept_over_a_small_jpeg_which_stays_for_its_date(drive):
    drive.put({"small.jpg": encoded(scene().reduce(2), exif=tags()), "scan.tif": deep_tiff(scene())})
    assert (drive.groups(), drive.move()) == ([("copy", "scan.tif", "small.jpg")], set())


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("harm", ["shrunk", "WebP"])
def test_an_original_never_moves_for_a_poorer_copy_that_was_saved_more_finely(drive, harm, format):
    original = encoded(scene(), quality=80)
    poorer = opened(encoded(opened(original), "WEBP", 60))
    if harm == "shrunk":
        poorer = opened(original).resize((300, 225), Image.Resampling.LANCZOS).resize((400, 300))
    assert drive.put({f"b.{format}": encoded(poorer, format, 98), "a.jpg": original}).groups()
    assert "a.jpg" not in drive.move()


@pytest.mark.parametrize(
    "note", [{"xmp": xmp("<dc:subject><rdf:Bag><rdf:li>Gran</rdf:li></rdf:Bag></dc:subject>")}, {"comment": "Gran"}]
)
def test_a_copy_with_keywords_or_a_caption_of_its_own_stays(drive, note):
    drive.put({"a.jpg": jpeg(), "b.jpg": encoded(scene().reduce(2), **note)})
    assert (drive.groups(), drive.move()) == ([("copy", "a.jpg", "b.jpg")], set())


def test_a_master_stays_though_another_folder_is_preferred(drive):
    drive.put({"web/a.jpg": encoded(scene().reduce(2), exif=tags()), "a.jpg": jpeg()})
    assert drive.move(drive.collection.duplicates(prefer=drive.folder / "web")) == set()


@pytest.mark.parametrize(("raw", "camera"), [("a.dng", "a.JPG"), ("raw/a.dng", "jpg/a.jpg"), ("a.dng", "holiday.jpg")])
def test_a_raw_file_and_its_jpeg_are_a_pair(drive, raw, camera):
    drive.put({camera: jpeg(), raw: raw_file(scene()), "mail/small.jpg": encoded(scene().reduce(2))})
    assert ("pair", raw, camera) in drive.groups()
    assert drive.move() == {"mail/small.jpg"}


def test_of_identical_jpegs_the_one_beside_its_raw_file_is_kept(drive):
    drive.put({"b.jpg": jpeg(), "shoot/a.jpg": jpeg(), "shoot/a.dng": raw_file(scene())})
    assert drive.move() == {"b.jpg"}


@pytest.mark.parametrize("folder", ["Trash", "Recently Deleted/2020", "Papierkorb", "app/cache", "Downloads", "tmp"])
def test_a_file_in_its_place_is_kept_over_one_in_a_passing_folder(drive, folder):
    drive.put({f"{folder}/a.jpg": jpeg(), "Holidays/Binz in the summer/a.jpg": jpeg()})
    assert drive.move() == {f"{folder}/a.jpg"}


def test_a_copy_stays_if_its_master_is_in_the_trash(drive):
    drive.put({"Trash/a.jpg": jpeg(), "Holidays/a.jpg": encoded(scene().reduce(2))})
    assert drive.move() == set()


@pytest.mark.parametrize(
    ("on_disk", "typed"), [("E\u0301te\u0301", "\u00c9t\u00e9"), ("\u00c9t\u00e9", "E\u0301te\u0301")]
)
def test_a_preferred_folder_may_be_typed_with_either_kind_of_accent(drive, on_disk, typed):
    drive.put({"a.jpg": jpeg(), f"{on_disk}/a.jpg": jpeg()})
    assert drive.groups(prefer=drive.folder / typed) == [("identical", f"{on_disk}/a.jpg", "a.jpg")]


def test_the_source_is_told_among_pictures_too_large_to_compare_whole(drive, monkeypatch):
    monkeypatch.setattr(full_size, "MAX_PIXELS", 20_000)
    monkeypatch.setattr(full_size, "_PATCH_SIDE", 250)
    original = opened(jpeg())
    drive.put({"b.png": encoded(original, "PNG"), "c.jpg": encoded(original, quality=98), "a.jpg": jpeg()})
    assert drive.move() == {"b.png", "c.jpg"}


def test_two_deep_scans_that_may_differ_past_eight_bits_both_stay(drive):
    drive.put({"a.tif": deep_tiff(scene()), "b.tif": deep_tiff(scene())[:-2] + b"\0" + deep_tiff(scene())[-1:]})
    assert (len(drive.groups()), drive.move()) == (1, set())
