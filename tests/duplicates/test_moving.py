"""A move leaves the archive whole, and can be undone."""

import errno
import os
import shutil

import pytest
from click.testing import CliRunner
from shots import CLIP, encoded, scene, takeout_json, xmp

from lookalike import Collection, LookalikeError
from lookalike.cli import main


def jpeg(seed=0):
    return encoded(scene(seed, (120, 90)))


def command(drive, *arguments):
    return CliRunner().invoke(main, ["duplicates", "-c", str(drive.collection.folder), *map(str, arguments)])


def test_the_still_beside_its_video_is_kept(drive):
    drive.put({"Sent/a.jpg": jpeg(), "Phone/a.jpg": jpeg(), "Phone/a.MOV": CLIP})
    assert drive.move() == {"Sent/a.jpg"}


def test_a_live_photo_goes_whole_and_only_if_the_other_has_its_video(drive):
    videos = {"a/x.mov": CLIP, "b/x.mov": CLIP, "c/x.mov": CLIP[::-1], "d/x.mov": CLIP + b"more"}
    drive.put({f"{folder}/x.jpg": jpeg() for folder in "abcd"} | videos | {"b/x.AAE": b""})
    assert drive.move() == {"b/x.jpg", "b/x.mov", "b/x.AAE"}


def test_a_live_photo_stays_though_another_folder_is_preferred(drive):
    drive.put({"Sent/a.jpg": jpeg(), "Phone/a.jpg": jpeg(), "Phone/a.MOV": CLIP})
    assert drive.move(drive.collection.duplicates(prefer=drive.folder / "Sent")) == set()


def test_a_still_comes_back_if_its_video_cannot_go(drive, monkeypatch):
    drive.put({"a/x.jpg": jpeg(), "a/x.mov": CLIP, "b/x.jpg": jpeg(), "b/x.mov": CLIP})
    rename = os.rename

    def refusing_videos(origin, target):
        if str(origin).endswith(".mov"):
            raise PermissionError(errno.EACCES, "in use")
        rename(origin, target)

    monkeypatch.setattr(os, "rename", refusing_videos)
    assert (drive.move(), drive.collection.info().items, drive.collection.undo_moves().moved) == (set(), 2, [])


@pytest.mark.parametrize("owner", ["x.psd", "x.avi", "x.cr3"])
def test_the_sidecar_of_another_file_is_never_taken(drive, owner):
    drive.put({"x.png": encoded(scene(), "PNG"), "work/x.png": encoded(scene(), "PNG"), "work/y.jpg": jpeg(1)})
    (drive.folder / "work" / owner).write_bytes(b"work")
    (drive.folder / "work" / "x.xmp").write_bytes(xmp(xmp_Rating=5))
    assert drive.move(drive.collection.duplicates(prefer=drive.folder)) == {"work/x.png"}


@pytest.mark.parametrize("ending", [".jpg{}.json", ".jpg.supplemental-metadata{}.json", ".jpg.suppl{}.json"])
def test_a_numbered_sidecar_of_takeout_goes_with_its_picture(drive, ending):
    sidecars = {"x" + ending.format(counter): takeout_json("x.jpg") for counter in ("", "(1)")}
    drive.put({"x.jpg": jpeg(), "x(1).jpg": jpeg()} | sidecars)
    assert drive.move() == {"x(1).jpg", "x" + ending.format("(1)")}


@pytest.mark.parametrize(
    "files",
    [
        {"b/x.jpg": jpeg(), "b/x.jpg.supplemental-metadata.json": takeout_json("x.jpg")},
        {"b/x.jpg": jpeg(), "b/x.xmp": xmp(crs_Exposure2012="+0.5")},
        {"b/x.jpg": jpeg(), "b/x.txt": b"Granny's story"},
        {"b/x.jpg": jpeg(), "b/x.WAV": b"RIFF"},
        {"b/x.jpg": jpeg(), "b/x.RWL": b"II"},
        {"b/IMG-20210807-WA0001.jpg": jpeg()},
    ],
)
def test_the_file_with_the_only_date_or_edits_is_kept_and_never_moves(drive, files):
    drive.put({"a/x.jpg": jpeg()} | files)
    assert drive.move(drive.collection.duplicates(prefer=drive.folder / "a")) == set()
    assert drive.move() == {"a/x.jpg"}


@pytest.mark.parametrize("told", [lambda name: {"description": name}, lambda name: {"people": [{"name": name}]}])
def test_files_whose_sidecars_tell_different_things_both_stay(drive, told):
    sidecars = {f"{name}/x.jpg.json": takeout_json("x.jpg", **told(name)) for name in "ab"}
    assert drive.put({"a/x.jpg": jpeg(), "b/x.jpg": jpeg()} | sidecars).move() == set()


def test_an_album_is_reported_as_a_folder_and_moves_only_when_asked(drive):
    album = {f"Wedding/{seed}.jpg": jpeg(seed) for seed in (0, 1, 5)}
    years = {f"{2019 + seed // 5}/{seed}.jpg": jpeg(seed) for seed in range(10)}
    drive.put(album | years | {"Wedding/own.jpg": jpeg(11), "2019/0 (1).jpg": jpeg(0)})
    (folder,) = drive.collection.duplicates().as_dict()["folders"]
    assert (drive.name(folder["path"]), folder["pictures"], folder["duplicates"]) == ("Wedding", 4, 3)
    assert list(map(drive.name, folder["kept_in"])) == ["2019", "2020"]
    assert "Wedding may be an album or a backup: 3 of its 4 pictures" in command(drive).output
    assert "Wedding may be an album" in command(drive, "--move-to", drive.aside, "--dry-run").output
    assert drive.move() == {"2019/0 (1).jpg"}
    assert "Moved 3 files" in command(drive, "--move-to", drive.aside, "--move-folder", folder["path"]).output
    assert drive.names() == {*years, "Wedding/own.jpg"}


def test_two_folders_with_the_same_pictures_do_not_each_lose_half(drive):
    drive.put({f"{'ab'[(seed + late) % 2]}/{seed}.jpg": jpeg(seed) for late in (0, 1) for seed in range(4)})
    assert drive.move() == set()
    assert drive.move(folders=drive.folder) == {f"b/{seed}.jpg" for seed in range(4)}


def test_a_backup_with_one_picture_in_each_subfolder_is_one_folder(drive):
    drive.put({name: jpeg(day) for day in range(3) for name in (f"2021/{day}.jpg", f"Backup/{day}/a.jpg")})
    (folder,) = drive.collection.duplicates().folders
    assert (drive.name(folder.path), folder.pictures, folder.duplicates, drive.move()) == ("Backup", 3, 3, set())
    assert len(drive.move(folders=folder.path)) == 3


def test_a_download_folder_is_no_album(drive):
    drive.put({f"{folder}/{seed}.jpg": jpeg(seed) for folder in ("Downloads", "Trip") for seed in range(2)})
    assert drive.move() == {"Downloads/0.jpg", "Downloads/1.jpg"}


def test_the_target_of_a_link_is_never_the_extra(drive):
    drive.put({"a.jpg": jpeg(), "old/a copy.jpg": jpeg()})
    (drive.folder / ".wallpaper").symlink_to(drive.folder / "old" / "a copy.jpg")  # which is never indexed
    assert drive.move() == set()
    (drive.folder / "best.jpg").symlink_to(drive.folder / "old" / "a copy.jpg")
    assert drive.put({}).move() == {"a.jpg"}


def test_a_file_in_a_folder_that_a_link_leads_to_stays(drive):
    drive.put(dict.fromkeys(["a.jpg", "best/a (1).jpg", "old/a (2).jpg"], jpeg()))
    (drive.folder / "Favourites").symlink_to(drive.folder / "best")
    (drive.folder / "old" / "up").symlink_to(drive.folder)
    assert drive.move() == {"old/a (2).jpg"}


def test_nothing_moves_from_a_folder_that_a_lightroom_catalogue_lies_beside(drive):
    catalogued = {"Work/Main.lrcat": b"", "Work/2021/08/a (1).jpg": jpeg(), "Work/2021/08/a (2).jpg": jpeg()}
    (group,) = drive.put({"a.jpg": jpeg()} | catalogued).collection.duplicates()
    assert (list(map(drive.name, (file.path for file in group.extras))), drive.move()) == (["a.jpg"], {"a.jpg"})


@pytest.fixture
def moved(drive):
    drive.put({"a.jpg": jpeg(), "a.mov": CLIP, "b/a.jpg": jpeg(), "b/a.mov": CLIP, "b/a.json": b"{}"})
    assert len(drive.move()) == 3
    return drive


def rebuilt(drive, tiny):
    drive.collection = Collection(drive.folder.parent / "rebuilt")
    drive.collection.index(drive.folder, model=tiny)
    return drive.collection


def test_undo_works_from_the_destination_after_the_collection_was_rebuilt(moved, tiny):
    with rebuilt(moved, tiny) as collection:
        unknown = command(moved, "--undo")
        assert (unknown.exit_code, "--undo FOLDER" in unknown.output) == (1, True)
        assert "Would move 3 files" in command(moved, "--undo", moved.aside, "--dry-run").output
        assert (len(moved.names()), command(moved, "--undo", moved.aside).exit_code) == (2, 0)
        assert (len(moved.names()), collection.info().items) == (5, 2)
        again = command(moved, "--undo", moved.aside)
        assert (again.exit_code, "nothing to undo" in again.output) == (1, True)
        with pytest.raises(LookalikeError, match="has no record"):
            collection.undo_moves(folder=moved.folder)


def test_undo_follows_a_drive_that_has_another_name_and_passes_over_a_torn_line(moved, tiny, tmp_path):
    (tmp_path / "new").mkdir()
    with (moved.aside / ".lookalike-ignore").open("ab") as record:
        record.write(b'[]\n{"destination": "')
    shutil.move(moved.aside, tmp_path / "new")
    moved.folder = moved.folder.rename(tmp_path / "new" / "drive")
    with rebuilt(moved, tiny) as collection:
        collection.undo_moves(folder=moved.aside)
    assert (len(moved.names()), (tmp_path / "drive").exists()) == (5, False)


def test_undo_fails_if_the_files_were_put_back_by_hand(moved):
    shutil.copytree(moved.aside / "drive", moved.folder, dirs_exist_ok=True)
    shutil.rmtree(moved.aside)
    done = command(moved, "--undo")
    assert (done.exit_code, "back already" in done.output, moved.collection.info().items) == (1, True, 2)


def test_moves_that_only_the_journal_has_are_undone(moved):
    (moved.aside / ".lookalike-ignore").write_bytes(b"")
    assert len(moved.collection.undo_moves(dry_run=True, folder=moved.aside).moved) == 3
    assert len(moved.collection.undo_moves().moved) == 3


def test_companions_stay_aside_with_a_picture_whose_place_is_taken(moved):
    (moved.folder / "b" / "a.jpg").write_bytes(jpeg(1))
    assert (command(moved, "--undo").exit_code, moved.names()) == (1, {"a.jpg", "a.mov", "b/a.jpg"})
    (moved.folder / "b" / "a.jpg").unlink()
    assert (command(moved, "--undo").exit_code, len(moved.names())) == (0, 5)


def test_a_sidecar_that_also_dates_an_edit_stays_with_its_picture(drive):
    sidecars = dict.fromkeys(["a/x.jpg.json", "b/x.jpg.json"], takeout_json("x.jpg"))
    assert drive.put({"a/x.jpg": jpeg(), "b/x.jpg": jpeg(), "b/x-edited.jpg": jpeg(1)} | sidecars).move() == set()
