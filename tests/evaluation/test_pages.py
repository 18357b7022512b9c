"""Reports and maps, in Chromium."""

import numpy as np
import pytest
from PIL import Image
from samples import draw_classes, run

import lookalike
from lookalike.errors import UsageError

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def page(browser):
    """Fails if the page throws, or asks for anything outside itself."""
    page, faults = browser.new_page(viewport={"width": 1000, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("data:") or faults.append(request.url))
    yield page
    assert (faults, page.title() == "run") == ([], False)
    page.close()


@pytest.fixture
def rows(tmp_path):
    paths = sorted(draw_classes(tmp_path / "classes", noise=0.6).rglob("*.png"))
    return [
        {"path": path, "label": f"{path.parent.name}{HOSTILE}", "text": f"{n} {HOSTILE}", HOSTILE: HOSTILE, "price": n}
        for n, path in enumerate(paths)
    ]


def test_a_report_shows_its_charts_and_worst_queries(page, rows, tiny):
    report = lookalike.evaluate(rows, tiny, by=HOSTILE)
    page.set_content(report.html())
    assert page.locator("h2").all_inner_texts() == ["image-to-image", "text-to-image", "image-to-text"]
    assert page.locator("svg").count() == 6
    assert page.locator(".miss").count() == sum(len(one.evidence.worst) for one in report.runs) > 24
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert f"{report.metrics['recall@1']:.3f}" in page.inner_text("table")
    assert HOSTILE in page.inner_text("body")


def test_a_map_answers_the_pointer(page, rows, tiny):
    drawn = lookalike.draw_map(rows, model=tiny, captions=True)
    page.set_content(drawn.html())
    assert page.locator("#legend button").count() == 6
    page.click("#closer")
    page.click("#whole")
    page.mouse.move(*page.evaluate("onScreen(data.points[5])"))
    assert rows[5]["text"] in page.inner_text("#details")
    page.select_option("#column", "price")
    assert "0 to 4" in page.inner_text("#legend")


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_a_map_keeps_clusters_apart(method):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    vectors = 4 * rng.standard_normal((3, 20))[labels] + rng.standard_normal((90, 20))
    points = lookalike.draw_map({"vectors": vectors, "labels": labels}, method=method).points
    distances = np.linalg.norm(points[:, None] - points, axis=-1) + np.eye(90)
    assert (labels[distances.argmin(axis=1)] == labels).all()


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_map_of_very_few_items(size):
    points = lookalike.draw_map({"vectors": np.eye(5)[:size]}).points
    assert points.shape == (size, 2)
    assert ((points >= 0) & (points <= 1)).all()


def test_ready_vectors_are_drawn_with_no_model(tiny):
    with pytest.raises(UsageError, match="as they are"):
        lookalike.draw_map({"vectors": np.eye(5)}, model=tiny)


def test_a_collection_is_drawn_as_a_png_but_never_over_a_picture(collection, photos, tmp_path):
    collection.index(photos)
    draw = ["map", "-c", collection.folder, "--colour-by", "folder", "--limit", 5, "--out"]
    assert ["Drew 5 items" in run(*draw, tmp_path / "map.png").out for _ in range(2)] == [True, True]
    assert Image.open(tmp_path / "map.png").height == 1600
    before = (photos / "0.png").read_bytes()
    assert run(*draw, photos / "0.png").returncode == 1
    assert (photos / "0.png").read_bytes() == before
