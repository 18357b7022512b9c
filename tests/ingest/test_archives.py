"""A family's drive: dates from sidecars and names, and what is left out of a scan."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from buckets import bucket, jpeg, s3_server  # noqa: F401
from click.testing import CliRunner
from PIL import ExifTags, Image, PngImagePlugin
from samples import counts, draw, everything

from lookalike.cli.index import command
from lookalike.errors import UsageError
from lookalike.sources import sidecar_facts, sidecars

# ruff: noqa: F811  (the fixtures are imported)


def xmp(year, more=""):
    return f"""<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:DateTimeOriginal="{year}-04-05T06:07:08" {more}/>
    </rdf:RDF>""".encode()


def takeout(year, **more):
    taken = {"timestamp": str(int(datetime(year, 4, 5, 6, 7, 8, tzinfo=UTC).timestamp()))}
    return json.dumps({"creationTime": {"timestamp": "1700000000"}, "photoTakenTime": taken, **more}).encode()


def names(collection, **options):
    return sorted(os.path.basename(path) for path in everything(collection, **options))


def years(collection):
    found = everything(collection).items()
    return {os.path.basename(path): match.metadata["taken"][:4] for path, match in found if "taken" in match.metadata}


def test_the_date_comes_from_exif_then_xmp_then_takeout_then_the_name(collection, tmp_path):
    folder = tmp_path / "drive"
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2001:04:05 06:07:08"
    pictures = [folder / f"IMG-20050405-WA000{number}.jpg" for number in range(5)]
    for number, path in enumerate(pictures):
        draw(path, number, **[{"exif": exif, "xmp": xmp(2002)}, {"xmp": xmp(2002)}, {}, {}, {}][number])
    for path in pictures[:3]:
        path.with_suffix(".xmp").write_bytes(xmp(2003))
    for path in pictures[:4]:
        path.with_suffix(".jpg.supplemental-metadata.json").write_bytes(takeout(2004))
    draw(folder / "undated.jpg", 9)
    assert collection.index(folder).passed_over == {}
    assert years(collection) == {path.name: str(2001 + number) for number, path in enumerate(pictures)}
    assert names(collection, where="taken=2005") == [pictures[4].name]
    assert names(collection, where="taken>=2003-04-05") == [path.name for path in pictures[2:]]


def test_a_changed_sidecar_is_noticed_and_an_unchanged_one_is_not_read(collection, photos, monkeypatch):
    sidecar = photos / "0.png.json"
    collection.index(photos)
    place = {"latitude": 51.5, "longitude": -0.125}
    sidecar.write_bytes(takeout(1965, description="Gran\nat sea", geoData=dict.fromkeys(place, 0.0), geoDataExif=place))
    report = collection.index()
    assert (*counts(report), report.embedded) == (0, 1, 0, 5, 0)
    [found] = everything(collection, where="latitude>51").values()
    assert (
        found.metadata
        == {"width": 48, "height": 40, "taken": "1965-04-05T06:07:08", "description": "Gran at sea"} | place
    )

    assert collection.search("gran", k=1)[0].matched == ["description"]

    with monkeypatch.context() as patch:
        patch.delattr(sidecar_facts, "read_start")
        assert counts(collection.index()) == (0, 0, 0, 6)
    sidecar.write_bytes(takeout(1966))
    assert counts(collection.index(photos / "0.png")) == (0, 1, 0, 0) and years(collection) == {"0.png": "1966"}
    sidecar.unlink()
    assert counts(collection.index()) == (0, 1, 0, 5) and years(collection) == {}


def test_a_sidecar_that_cannot_be_opened_keeps_what_it_told(collection, photos, monkeypatch):
    (photos / "0.xmp").write_bytes(xmp(2003))
    collection.index(photos)
    (photos / "0.xmp").write_bytes(xmp(2004))
    with monkeypatch.context() as patch:
        patch.setattr(sidecars, "is_placeholder", lambda status: True)
        collection.index()
    assert years(collection) == {"0.png": "2003"}
    collection.index()
    assert years(collection) == {"0.png": "2004"}


def test_bad_sidecars_are_named_and_stop_nothing(collection, photos, caplog):
    (photos / "0.png.json").write_text("[" * 100_000)
    (photos / "1.png.json").write_bytes(takeout(2004) + b" " * 2**20)
    (photos / "2.json").write_text('{"description": "another program\'s", "timestamp": 5}')
    (photos / "3.json").write_text(
        '{"photoTakenTime": {"timestamp": 1e99}, "geoData": {"latitude": NaN, "longitude": 1}}'
    )
    (photos / "trip" / "4.json").write_bytes(takeout(2004, description="a\0\ud800" + "b" * 9000, geoData=[]))
    os.mkfifo(photos / "trip" / "5.xmp")
    assert counts(collection.index(photos)) == (6, 0, 0, 0)
    described = {path: match.metadata.get("description") for path, match in everything(collection).items()}
    assert set(described.values()) == {None, "a ?" + "b" * 1997} and years(collection) == {"4.png": "2004"}
    assert f"{photos / '0.png.json'}: not JSON" in caplog.text and "(and 1 more sidecar there)" in caplog.text


def test_sidecars_and_patterns_work_in_a_bucket(collection, bucket):
    for number, key in enumerate(("a.jpg", "private/b.jpg", "thumbs/c.jpg")):
        bucket.put(f"drive/{key}", jpeg(number))
    bucket.put("drive/a.jpg.json", takeout(2004))
    report = collection.index(f"{bucket.url}/drive", exclude=f"{bucket.url}/drive/private")
    assert (report.added, report.passed_over_folders) == (1, [f"{bucket.url}/drive/thumbs"])
    bucket.take_reads()
    collection.index()
    assert years(collection) == {"a.jpg": "2004"} and not bucket.take_reads()


def test_an_older_collection_gains_its_dates_and_embeds_only_what_had_wrong_colours(collection, photos, tmp_path):
    """The store is put in the state in which the migration leaves that of an earlier release."""
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    dated = draw(photos / "dated.jpg", 7, xmp=xmp(2002))
    away = draw(photos / "away" / "late.jpg", 8, xmp=xmp(2003))
    wide = draw(photos / "wide.png", 0, pnginfo=chunks)  # the pixels of 0.png
    collection.index(photos)
    query = np.ones(collection.info().dimensions)
    expected = {match.id: match.score for match in collection.search(query, k=99)}
    assert expected[str(wide)] != pytest.approx(expected[str(photos / "0.png")], abs=1e-4)
    collection.close()
    with closing(sqlite3.connect(collection.folder / "collection.sqlite")) as database, database:
        digest_of = "(SELECT digest FROM items WHERE location = ?)"
        database.execute(
            f"""UPDATE vectors SET vector = (SELECT vector FROM vectors WHERE digest = {digest_of})
            WHERE digest = {digest_of}""",
            (bytes(photos / "0.png"), bytes(wide)),
        )
        database.execute("UPDATE pictures SET facts = json_remove(facts, '$.taken')")
        database.execute("INSERT INTO outdated SELECT digest FROM pictures")
        database.execute("UPDATE state SET sequence = sequence + 1")
        database.execute("UPDATE changes SET sequence = (SELECT sequence FROM state)")
    assert names(collection, where="taken>2000") == []
    assert everything(collection)[str(wide)].score == pytest.approx(expected[str(photos / "0.png")], abs=1e-5)

    shutil.move(away, tmp_path)
    assert collection.index().embedded == 1
    assert names(collection, where="taken>2000") == [dated.name]
    assert everything(collection)[str(wide)].score == pytest.approx(expected[str(wide)], abs=1e-5)
    shutil.move(tmp_path / away.name, away)
    assert collection.index().embedded == 0
    assert names(collection, where="taken>2000") == [dated.name, away.name]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("trip", "0123"),
        ("TRIP/", "0123"),
        ("[0-4].png", "5"),
        ("trip/4.*", "01235"),
        ("/*.png", "45"),
        ("/4.png", "012345"),
        ("**/trip/**", "0123"),
        ("*/trip/*", "0123"),
        ("photos/trip", "0123"),
        ("./trip", "0123"),
        ("{photos}/trip/5.png", "01234"),
        ("rip", "012345"),
    ],
)
def test_a_pattern_is_remembered_by_its_source(collection, photos, monkeypatch, pattern, left):
    monkeypatch.chdir(photos.parent)
    collection.index(photos, exclude=pattern.format(photos=photos))
    assert counts(collection.index()) == (0, 0, 0, len(left))
    assert names(collection) == [f"{number}.png" for number in left]


def test_patterns_add_up_remove_at_once_and_can_be_forgotten(collection, photos):
    for number in range(60):
        draw(photos / "Cafe\u0301 [old]" / f"{number}.png", 0)
    collection.index(photos)
    report = collection.index(exclude=["caf\u00e9 [old]"])
    assert (report.removed, report.excluded, report.held) == (60, 1, [])
    assert collection.index(photos / "trip", exclude=["[04].png"]).removed == 1  # only in that subfolder
    assert counts(collection.index(photos)) == (0, 0, 0, 5)
    assert counts(collection.index(photos, exclude="0.png", forget_excludes=True)) == (60, 0, 1, 4)
    for arguments, pattern in (([photos / "1.png"], "a"), ([photos], ""), ([photos], [3])):
        with pytest.raises(UsageError, match="exclude"):
            collection.index(*arguments, exclude=pattern)


def test_a_parent_takes_over_the_patterns_and_removals_of_a_source(collection, photos):
    draw(photos / "4.png", 7)
    collection.index(photos / "trip", exclude="4.png")
    collection.remove(photos / "trip" / "5.png")
    collection.index(photos)
    assert sorted(everything(collection)) == [str(photos / f"{number}.png") for number in range(5)]


def test_a_removed_picture_stays_out_until_it_is_named(collection, photos, tmp_path):
    collection.index(photos)
    collection.remove(everything(collection)[str(photos / "trip" / "4.png")])
    for arguments in ([], [photos], [photos / "trip"]):
        report = collection.index(*arguments)
        assert (report.added, report.removed_earlier) == (0, 1)
    moved = photos.rename(tmp_path / "moved")
    collection.relocate(photos, moved)
    assert collection.index().added == 0
    assert collection.index(moved / "trip" / "4.png").added == 1
    assert counts(collection.index()) == (0, 0, 0, 6)


def test_a_removed_folder_comes_back_when_it_is_named_but_not_with_its_drive(collection, photos, tmp_path):
    collection.index(photos)
    collection.remove(photos / "trip")
    (photos / "trip").rename(tmp_path / "unmounted")
    (photos / "trip").mkdir()
    collection.index()
    (tmp_path / "unmounted").replace(photos / "trip")
    assert collection.index(photos).added == 0
    assert collection.index(photos / "trip").added == 2


def test_a_removal_ends_with_its_file_or_its_source(collection, photos):
    collection.index(photos)
    collection.remove(photos / "0.png", photos / "1.png")
    (photos / "0.png").unlink()
    collection.index()
    draw(photos / "0.png", 9)
    assert collection.index().added == 1
    collection.remove(photos)
    assert collection.index(photos).added == 6


def test_folders_that_are_passed_over_are_named_and_can_be_indexed(collection, photos, monkeypatch):
    passed_over = [photos / name for name in (".git", "Thumbs", "trip")]
    draw(photos / ".git" / "a.png", 7)
    draw(photos / "Thumbs" / "b.png", 8)
    (photos / "trip" / ".lookalike-ignore").touch()
    assert collection.index(photos).passed_over_folders == list(map(str, passed_over))
    monkeypatch.setenv("LOOKALIKE_COLLECTION", str(collection.folder))
    printed = CliRunner().invoke(command, ["--exclude", "0.png"]).output
    assert f"Passed over 3 folders; name one to index it:\n  {photos / 'Thumbs'}\n" in printed
    assert "Excluded 1 file or folder" in printed
    assert collection.index(photos / "Thumbs").added == 1
    assert len(collection.index().passed_over_folders) == 2


@pytest.mark.parametrize("typed", ["Caf\u00e9/\u00c9t\u00e9", "Cafe\u0301/E\u0301te\u0301"])
def test_composed_and_decomposed_accents_are_one_name(collection, photos, typed):
    draw(photos / "Cafe\u0301" / "\u00c9t\u00e9" / "a.png", 7)
    collection.index(photos)
    assert names(collection, where=f"folder under {typed}") == ["a.png"]
    assert names(collection, where=f"path under {photos / typed}") == ["a.png"]
    assert collection.remove(photos / typed) == 1
    assert collection.index(photos / typed).added == 1
