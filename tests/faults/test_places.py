"""Read-only folders, two commands at once, and another machine."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest
from samples import draw, picture

import lookalike
from benchmarks import faults
from benchmarks.processes import Child, call, command, run, without_privileges
from lookalike.embedding.pipeline import Pipeline
from lookalike.errors import LookalikeError
from lookalike.files import open_atomic, write_atomic


@pytest.fixture
def home(tiny, other_tiny):
    """Not under pytest's folder, which another user may not enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        faults.set_up(home := Path(folder).resolve() / "home", [tiny, other_tiny], [faults.INDEX, "@mark"])
        yield home


def ranking(folder, query, **options):
    done = run(folder, "search", query, "--json", "-k", 100, **options)
    assert done.status == 0, done.err
    return [(os.path.basename(one["path"]), round(one["score"], 4)) for one in json.loads(done.out)["results"]]


def test_a_read_only_collection_is_searched_and_writes_say_what_to_do(home):
    found, before = ranking(home, "red"), call(home, faults.state)
    for path in [home, *home.rglob("*")]:
        path.chmod(0o555 if path.is_dir() else 0o444)
    assert ranking(home, "red", prepare=without_privileges) == found
    for words, advice in {
        "index classes": "Check its permissions",
        "remove upload": "must be writable",
        "export --out new.npz": "Check its permissions",
        "embed photos --model model --out new.npz": "Check its permissions",
    }.items():
        refused = run(home, *words.split(), prepare=without_privileges)
        assert (refused.status, advice in refused.err) == (1, True), refused.err
    assert call(home, faults.state) == before


def test_a_reader_that_may_not_write_sees_its_owners_writes(collection, photos, monkeypatch):
    def as_reader():
        with monkeypatch.context() as patch:
            patch.setattr(os, "access", lambda *_: False)
            return reader.browse()[1]

    collection.index(photos)
    collection.close()
    with lookalike.Collection(collection.folder) as reader:
        assert as_reader() == 6
        collection.add(picture(9))
        collection.close()
        assert as_reader() == 7
        reader.add(picture(10))  # its folder has become writable
        assert as_reader() == 8


@pytest.mark.parametrize(
    "pair",
    [("index classes", "reindex --model other"), ("reindex --model other", "remove upload"), ("index classes",) * 2],
)
def test_two_commands_at_once_end_as_one_after_the_other(home, pair):
    shutil.copytree(home, saved := home.parent / "saved")
    ended = [child.end() for child in [Child(home, command, *words.split()) for words in pair]]
    for words, one in zip(pair, ended, strict=True):
        if one.status:
            assert "already running" in one.err
            assert run(home, *words.split()).status == 0
    together = call(home, faults.state)
    shutil.rmtree(home)
    saved.rename(home)
    assert [run(home, *words.split()).status for words in pair] == [0] * len(pair)
    assert together == call(home, faults.state)


def test_of_two_writers_of_a_file_one_wins_whole(tmp_path):
    with pytest.raises(LookalikeError, match="another command is writing"), open_atomic(tmp_path / "file") as file:
        write_atomic(tmp_path / "file", b"second")
        file.write(b"first")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"second"]


def test_a_private_file_stays_private_when_it_is_replaced(collection, photos, tmp_path):
    (out := tmp_path / "out.npz").touch(0o600)
    collection.index(photos)
    assert (collection.export(out), stat.S_IMODE(out.stat().st_mode)) == (6, 0o600)


@pytest.mark.parametrize(("speed", "embedded"), [("balanced", 1), ("exact", 6)])
def test_a_stopped_embed_resumes_with_the_same_model(tiny, photos, tmp_path, monkeypatch, speed, embedded):
    def run_and_stop(*arguments, real=Pipeline.run):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pipeline, "run", run_and_stop)
        lookalike.embed(photos, out=tmp_path / "v.npz", model=tiny)
    (photos / "3.png").unlink()
    draw(photos / "00.png", 9)
    assert lookalike.embed(photos, out=tmp_path / "v.npz", model=tiny, speed=speed).embedded == embedded
    assert [Path(path).stem for path in np.load(tmp_path / "v.npz")["paths"]] == ["0", "00", "1", "2", "4", "5"]
    assert sorted(os.listdir(tmp_path)) == ["photos", "v.npz"]


def test_on_another_machine_nothing_is_embedded_again(home):
    found = ranking(home, "red")
    shutil.rmtree(home / "cache")
    other = Path(shutil.copytree(home, home.parent / "an other" / "hôme #1?", copy_function=shutil.copy))
    shutil.rmtree(home)
    assert "reindex --model" in run(other, "search", "red").err
    assert json.loads(run(other, "reindex", "--model", "model", "--json").out)["embedded"] == 0
    assert ranking(other, "red") == found
    assert "lookalike relocate" in run(other, "index").err
    assert run(other, "relocate", home, other).status == 0
    report = json.loads(run(other, "index", "--json").out)
    assert (report["unchanged"], report["embedded"], report["added"], report["removed"]) == (15, 0, 0, 0)
    left = call(other, faults.state)
    assert (left["marks",], [value for key, value in left.items() if key[0] == "mark"]) == (
        {"same": 1, "different": 1},
        [True, True],
    )
    assert ("upload", "upload") in left
