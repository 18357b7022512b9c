"""`embed` writes what `index` and `export` would, with no collection."""

import os

import numpy as np
import pyarrow.parquet
import pytest
from samples import draw

import lookalike


def read_back(path):
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path)
        return table.to_pydict(), table.schema.metadata
    with np.load(path) as arrays:
        return {name: (array.dtype, array.tobytes()) for name, array in arrays.items()}


@pytest.mark.parametrize("extension", [".npz", ".parquet"])
def test_the_file_and_the_report_are_those_of_a_collection(tmp_path, collection, photos, tiny, extension):
    (photos / "broken.jpg").write_bytes(b"no picture")
    (photos / "notes.txt").write_text("no picture")
    draw(tmp_path / "loose.png", 9)
    table = tmp_path / "table.csv"
    table.write_text("id,path,price,tag\nb,photos/2.png,1,x\na,loose.png,2.5,y\nb,photos/2.png,1,z\nc,gone.png,,q\n")
    embedded = tmp_path / f"embedded{extension}"
    exported = tmp_path / f"exported{extension}"

    report = lookalike.embed(table, photos, out=embedded, model=tiny)
    assert (report.added, report.embedded, len(report.skipped)) == (8, 7, 2)
    assert report == collection.index(table, photos)
    collection.export(exported)
    assert read_back(embedded) == read_back(exported)
    assert not [name for name in os.listdir(tmp_path) if name.startswith(".lookalike")]


def test_a_loaded_model_brings_its_settings(tmp_path, photos, tiny):
    model = lookalike.load_model(tiny, speed="exact", input_size="64x32")
    lookalike.embed(photos, out=tmp_path / "v.npz", model=model)
    written = np.load(tmp_path / "v.npz")
    assert written["fingerprint"] == model.fingerprint == lookalike.load_model(model).fingerprint
    np.testing.assert_allclose(written["vectors"], model.embed_images(written["paths"].tolist()), atol=1e-5)


def test_a_tuned_model_is_named_and_its_head_applied(tmp_path, tinted, photos, tiny):
    lookalike.tune(tinted, tmp_path / "tuned", tiny, depth="linear", keep_trained=True)
    model = lookalike.load_model(tmp_path / "tuned")
    assert model.heads.pictures
    lookalike.embed(photos, out=tmp_path / "v.npz", model=model)
    written = np.load(tmp_path / "v.npz")
    assert (written["model"], written["fingerprint"]) == (str(tmp_path / "tuned"), model.fingerprint)
    np.testing.assert_allclose(written["vectors"], model.embed_images(written["paths"].tolist()), atol=1e-5)


def test_ready_vectors_join_pictures_of_their_own_model_only(tmp_path, photos, tiny, other_tiny):
    ready = tmp_path / "ready.npz"
    out = tmp_path / "out.npz"
    lookalike.embed(photos, out=ready, model=tiny)
    new = draw(tmp_path / "new.png", 9)
    report = lookalike.embed(ready, new, out=out)
    assert (report.added, report.embedded) == (7, 1)
    expected = lookalike.load_model(tiny).embed_images([*np.load(ready)["paths"].tolist(), new])
    np.testing.assert_allclose(np.load(out)["vectors"], expected, atol=1e-5)

    with pytest.raises(lookalike.LookalikeError, match="made with another model"):
        lookalike.embed(ready, out=out, model=other_tiny)
    with pytest.raises(lookalike.LookalikeError, match="not known to be of one model"):
        lookalike.embed({"vectors": expected}, new, out=out)
    with pytest.raises(lookalike.LookalikeError, match="has 5 numbers"):
        lookalike.embed({"vectors": np.ones((2, 5), np.float32)}, out=out, model=tiny)
