import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import PHOTOS, draw, run

import lookalike
from lookalike.cli import main


@pytest.fixture
def here(photos, tiny, monkeypatch):
    """A current folder whose default collection holds `photos`."""
    monkeypatch.chdir(photos.parent)
    lookalike.Collection().index(photos, model=tiny)


def results(*arguments, **options):
    return json.loads(run("search", *arguments, "--json", **options).out)["results"]


def test_the_default_model_finds_photos_by_words_in_several_languages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"]
    assert "4 added" in run("index", *(PHOTOS / name for name in names)).out
    for query, name in zip(["an astronaut", "кошка", "một tách cà phê", "موشک"], names, strict=True):
        assert run("search", query, "-k", 1, "--paths").out == f"{PHOTOS / name}\n"


def test_json_has_the_documented_shapes(here, photos):
    (photos / "bad.jpg").touch()
    report = json.loads(run("index", "photos", "--json").out)
    assert [report[key] for key in ("added", "updated", "removed", "unchanged")] == [0, 0, 0, 6]
    assert report["skipped"][0].items() >= {"path": str(photos / "bad.jpg"), "reason": "the file is empty"}.items()
    best = results("photos/1.png")[0]
    assert (best["id"], best["path"], best["metadata"]["width"]) == (str(photos / "1.png"),) * 2 + (48,)
    assert json.loads(run("remove", "photos/1.png", "--json").out) == {"removed": 1}
    info = json.loads(run("-c", ".lookalike", "info", "--json").out)
    assert (info["items"], info["dimensions"]) == (5, 24)


def test_queries_mean_what_they_do_in_python(here, photos):
    expected = lookalike.Collection().search([("red", 2), photos / "1.png"], unlike=[("blue", 0.5)], k=3)
    found = results("red^2", "-", "--not", "blue^.5", "-k", 3, input=(photos / "1.png").read_bytes())
    assert [(one["path"], pytest.approx(one["score"])) for one in found] == [(m.path, m.score) for m in expected]
    assert results("photos") == results("--text", "photos")


def test_any_file_name_is_safe_in_a_table_and_whole_in_a_pipe(here, photos):
    odd = draw(photos / os.fsdecode(b"\xe9\x1b[31m\n.png"), 9)
    run("index")
    table = run("search", odd, "-k", 1).out
    assert len(table.splitlines()) == 2
    assert "\x1b" not in table
    assert run("search", odd, "-k", 1, "-0").stdout == os.fsencode(odd) + b"\0"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("search absent.JPG", 1, "absent.JPG: not found"),
        ("search red -c absent", 1, "no collection"),
        ("search red --where colour=red", 1, "no column 'colour'"),
        ("search -", 1, "standard input is empty"),
        ("search photos/trip", 2, "is a folder"),
        ("search red -k 0", 2, "-k"),
        ("search", 2, "needs a query"),
        ("index absent", 1, "absent does not exist"),
        ("index photos --model dinov2", 1, "reindex --model dinov2"),
        ("index photos -c photos/0.png", 1, "0.png"),
        ("embed photos --out photos/0.png", 2, ".npz"),
    ],
)
def test_errors_have_a_message_and_a_status(here, arguments, status, message):
    done = run(*arguments.split(), input=b"")
    assert (done.returncode, done.out) == (status, "")
    assert message in done.err


def test_show_opens_a_contact_sheet(here, tmp_path):
    copy = "import shutil, sys; shutil.copy(sys.argv[1].partition('//')[2], 'opened.html')"
    browser = {"BROWSER": f"{shlex.join([sys.executable, '-c', copy])} %s", "TMPDIR": str(tmp_path)}
    run("search", "red", "-k", 4, "--show", env=os.environ | browser)
    assert (tmp_path / "opened.html").read_text().count("<img") == 4


def test_embed_writes_vectors_in_the_order_of_the_source(here, photos, tiny):
    Path("list.csv").write_text("id,path\nzé,photos/3.png\n007,photos/0.png\n", encoding="utf-8")
    assert run("embed", "list.csv", "--out", "v.npz", "--model", tiny).returncode == 0
    saved, model = np.load("v.npz"), lookalike.load_model(tiny)
    assert saved["ids"].tolist() == ["zé", "007"]
    assert np.allclose(saved["vectors"], model.embed_images([photos / "3.png", photos / "0.png"]), atol=1e-3)
    assert saved["fingerprint"] == model.fingerprint


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", "numpy"), ("index photos", "onnxruntime"), ("search photos/0.png", "onnxruntime")],
)
def test_nothing_heavy_is_loaded_without_need(here, arguments, unwanted):
    done = run(*arguments.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "click" in done.err
    assert unwanted not in done.err


def test_the_reference_names_every_command_and_option():
    reference = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    words = set(re.findall(r"[\w-]+", reference))
    for name, command in main.commands.items():
        options = {spelling for option in command.params for spelling in option.opts if spelling[0] == "-"}
        assert ({name} | options) - words == set()
