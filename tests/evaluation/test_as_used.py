"""`evaluate`, `tune` and `map` beside a collection and in a notebook."""

import json

import pytest
from click.testing import CliRunner
from samples import draw_classes

import lookalike
from lookalike.cli import main
from lookalike.errors import UsageError


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(*arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_what_the_collection_has_embedded_is_not_embedded_again(tmp_path, tiny, other_tiny, monkeypatch):
    folder = draw_classes(tmp_path / "pictures", noise=0.5, seed=71)
    with lookalike.Collection() as collection:
        collection.index(folder, model=tiny)
    borrowed = lookalike.evaluate(folder, tiny)
    assert borrowed.embedded == 0
    assert [
        lookalike.evaluate(folder, *how[:1], speed=how[1]).embedded for how in ((tiny, "exact"), (other_tiny, None))
    ] == [24, 24]
    monkeypatch.setenv("LOOKALIKE_COLLECTION", "elsewhere")
    own = lookalike.evaluate(folder, tiny)
    assert (own.embedded, own.metrics) == (24, pytest.approx(borrowed.metrics))
    assert not (tmp_path / "elsewhere").exists()


def test_with_no_dataset_the_commands_take_the_collection_and_its_model(tinted, tiny):
    printed("index", tinted, "--model", tiny, "-c", "shop")
    [run] = printed("evaluate", "-c", "shop", "--label-column", "folder")["runs"]
    assert (run["model"], run["queries"]) == (str(tiny), 144)
    tuned = printed("tune", "-c", "shop", "--label-column", "folder", "--depth", "linear", "--out", "mine")
    assert "matching by folder" in tuned["tests"][0]["description"]
    assert printed("map", "shop", "--out", "map.png", "--method", "pca")["items"] == 144


def test_loaded_and_tuned_models_stand_side_by_side(tmp_path, tinted, tiny):
    model = lookalike.load_model(tiny)
    tuned = lookalike.tune(tinted, "mine", model, depth="linear")
    report = lookalike.evaluate(tinted, [model, tuned], report="report.html")
    held_out = tuned.plan.splits["test"]
    assert [(row["model"], row["queries"]) for row in report.table()] == [(str(tiny), held_out), ("mine", held_out)]
    assert f"each of {held_out} pictures against the 143 others" in repr(report)
    assert "Recall against K" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert lookalike.load_model(tuned).dimensions == tuned.dimensions
    with pytest.raises(UsageError, match="was not saved"):
        lookalike.evaluate(tinted, lookalike.tune(tinted, model=model, depth="linear"))


@pytest.mark.parametrize(
    ("function", "slip", "meant"),
    [("evaluate", "models", "model"), ("tune", "los", "loss"), ("draw_map", "color_by", "colour_by")],
)
def test_a_mistyped_keyword_is_told_the_right_one(function, slip, meant):
    with pytest.raises(UsageError, match=f"{function} has no option '{slip}'. Did you mean '{meant}'"):
        getattr(lookalike, function)("absent.csv", **{slip: 1})


@pytest.mark.parametrize("function", ["evaluate", "tune", "draw_map"])
def test_each_takes_a_device(function, tinted, tiny, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_DEVICE", "no such device")
    options = {"tune": {"depth": "linear"}, "draw_map": {"method": "pca"}}.get(function, {})
    with pytest.raises(UsageError, match="no such device"):
        getattr(lookalike, function)(tinted, model=tiny, **options)
    assert getattr(lookalike, function)(tinted, model=tiny, device="cpu", **options)


def test_a_table_without_labels_is_told_its_columns(tinted, tiny, caplog):
    rows = [{"path": path, "kind": path.parent.name} for path in tinted.glob("*/*.png")]
    with pytest.raises(lookalike.LookalikeError, match=r"--label-column.*Its columns are kind"):
        lookalike.evaluate(rows, tiny)
    lookalike.tune(rows, model=tiny, depth="linear", plan=True)
    assert "views of each picture stand in" in caplog.text
    assert "Its columns are kind" in caplog.text
