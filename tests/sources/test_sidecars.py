import json
import random

import pytest

from lookalike.sources.sidecars import Companions, FolderSidecars, SidecarFinder

LONG = "A long weekend in the north with the whole family"


def takeout_name(picture: str, counter: str = "", suffix: str = ".supplemental-metadata") -> str:
    return f"{(picture + suffix)[:46]}{counter}.json"


@pytest.mark.parametrize(
    ("picture", "sidecar"),
    [
        *[("a.jpg", name) for name in ("a.xmp", "a.jpg.xmp", "A.JPG.XMP", "a.AAE", "a.json", "a.jpg.pp3")],
        *[("a.jpg", f"a.jpg{end}.json") for end in ("", ".", ".s", ".supplemental-me", ".supplemental-metadata")],
        *[("a(1).jpg", f"{name}.json") for name in ("a.jpg(1)", "a(1).jpg", "a(1)", "a.jpg.supplemental-metadata(1)")],
        ("a.b.jpg", "a.b.xmp"),
        ("IMG_0001.HEIC", "IMG_O0001.AAE"),
        ("Cafe\u0301.jpg", "Caf\u00e9.jpg.json"),
        (f"{LONG}.jpg", takeout_name(LONG)),
        (f"{LONG[:47]}(2).jpg", takeout_name(LONG, "(2)")),
    ],
)
def test_a_sidecar_is_found_in_each_spelling(picture, sidecar):
    assert FolderSidecars([picture, sidecar, "b.jpg", "b.xmp"]).companions(picture) == Companions(own=(sidecar,))


@pytest.mark.parametrize(
    "others",
    [
        ["a(1).jpg", "a.jpg(1).json"],
        ["a.jpg(1).json"],
        ["a.png", "a.png.xmp", "a.png.json"],
        ["a.b.jpg", "a.b.xmp"],
        ["A.jpg", "A.jpg.xmp"],
        ["a.jpg.png", "a.jpg.png.json"],
        ["ab.xmp", "a.s.json", "metadata.json"],
    ],
)
def test_the_sidecar_of_another_file_is_not_taken(others):
    folder = FolderSidecars(["a.jpg", *others])
    assert folder.companions("a.jpg") == Companions()
    assert folder.describing("a.jpg") == []


@pytest.mark.parametrize(
    ("other", "describes"), [("a.psd", False), ("a.avi", False), ("a.png", False), ("a.NEF", True)]
)
def test_a_sidecar_named_by_a_shared_stem_is_shared_and_describes_only_the_same_shot(other, describes):
    folder = FolderSidecars(["a.jpg", other, "a.xmp"])
    assert folder.companions("a.jpg") == Companions(shared=("a.xmp",))
    assert folder.describing("a.jpg") == ["a.xmp"] * describes


def test_a_live_photo_has_its_video_and_the_sidecars_of_both():
    names = ["a.HEIC", "a.MOV", "a.AAE", "a.HEIC.json", "a.MOV.json"]
    assert FolderSidecars(names).companions("a.HEIC") == Companions(("a.HEIC.json",), ("a.MOV", "a.AAE", "a.MOV.json"))
    assert FolderSidecars([*names, "a.jpg"]).companions("a.jpg") == Companions(shared=("a.MOV", "a.AAE"))


@pytest.mark.parametrize("stem", ["a", LONG])
def test_an_edit_in_a_takeout_is_described_by_the_sidecar_that_its_original_owns(stem):
    sidecar = takeout_name(f"{stem}.jpg")
    folder = FolderSidecars([f"{stem}.jpg", f"{stem}-edited.jpg", sidecar])
    assert folder.companions(f"{stem}.jpg").own == (sidecar,)
    assert folder.companions(f"{stem}-edited.jpg") == Companions()
    assert folder.describing(f"{stem}-edited.jpg") == [sidecar]


def test_names_that_are_cut_off_alike_are_told_apart_by_their_titles(tmp_path):
    owners = {takeout_name(LONG): f"{LONG} 2.jpg", takeout_name(LONG, "(1)"): f"{LONG} 1.jpg"}
    for sidecar, picture in owners.items():
        (tmp_path / picture).touch()
        (tmp_path / sidecar).write_text(json.dumps({"title": picture}))
    for sidecar, picture in owners.items():
        assert SidecarFinder().companions(str(tmp_path / picture)) == Companions(own=(str(tmp_path / sidecar),))
    assert FolderSidecars([*owners, *owners.values()]).describing(f"{LONG} 1.jpg") == []


def test_a_long_name_that_only_starts_like_a_sidecars_does_not_own_it(tmp_path):
    assert FolderSidecars([f"{LONG}.jpg", f"{LONG} 2.jpg", f"{LONG}.json"]).companions(f"{LONG} 2.jpg") == Companions()
    (tmp_path / takeout_name(LONG)).write_text(json.dumps({"title": f"{LONG} 1.jpg"}))
    for name, owns in ((f"{LONG} 2.jpg", False), (f"{LONG[:47]}.jpg", True)):
        (tmp_path / name).touch()
        assert bool(SidecarFinder().companions(str(tmp_path / name)).own) == owns


@pytest.mark.parametrize("suffix", ["", ".supplemental-metadata"])
def test_every_picture_of_a_generated_takeout_gets_its_own_sidecar(suffix):
    generator = random.Random(0)
    sidecars = {}
    for number in range(300):
        stem = f"{number:03}" + "".join(generator.choices("ab .-_", k=generator.randrange(60))) + "x"
        for counter in ("", "(1)", "(12)")[: generator.randint(1, 3)]:
            sidecars[f"{stem}{counter}.jpg"] = takeout_name(f"{stem}.jpg", counter, suffix)
    folder = FolderSidecars([*sidecars, *sidecars.values()])
    assert {picture: folder.companions(picture).own for picture in sidecars} == {
        picture: (sidecar,) for picture, sidecar in sidecars.items()
    }
