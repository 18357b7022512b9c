"""Indexing a family's drive again: 4,000 unchanged pictures, with and without Google Takeout's JSON beside each."""

import json
import shutil

from benchmarks.measuring import LOOKALIKE, measure, report

FOLDERS = 20
PICTURES_IN_A_FOLDER = 200


def sidecars(data, work):
    """All the files hold one picture, so only one is embedded."""
    picture = min((data / "fashion" / "images").iterdir())
    drive, at = work / "drive", ["-c", work / "drive.lookalike", "--json"]
    shutil.rmtree(drive, ignore_errors=True)
    paths = [
        drive / f"Album {folder}" / f"IMG_20190615_10{number // 60:02}{number % 60:02}.jpg"
        for folder in range(FOLDERS)
        for number in range(PICTURES_IN_A_FOLDER)
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(picture, path)
    measure(*LOOKALIKE, "index", drive, *at)
    report("Unchanged, with dates in names", measure(*LOOKALIKE, "index", *at, repeats=5))

    for number, path in enumerate(paths):
        record = {"title": path.name, "description": f"Day {number}", "photoTakenTime": {"timestamp": 10**9 + number}}
        path.with_name(f"{path.name}.supplemental-metadata.json").write_text(json.dumps(record))
    first = measure(*LOOKALIKE, "index", *at)
    assert (first.json["updated"], first.json["embedded"]) == (len(paths), 0)
    report("A new sidecar beside each", first)
    report("Unchanged, with sidecars", measure(*LOOKALIKE, "index", *at, repeats=5))
