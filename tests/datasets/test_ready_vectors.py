"""`evaluate`, `tune` and `map` read the ready vectors that `index` reads, and read them alike."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import bucket, s3_server  # noqa: F401
from samples import draw, everything

import lookalike
from lookalike.datasets.dataset import read_dataset
from lookalike.errors import SourceError
from lookalike.sources.tables.options import TableOptions

# ruff: noqa: F811  (the fixtures are imported)

# By angle, each vector's nearest has the other label. By distance, it has its own.
VECTORS = np.float32([[1, 0], [0, 1], [1000, 1001], [1001, 1000]])
IDS = ["007", "b", "c", "d"]
LABELS = ["near", "near", "far", "far"]


def dataset(source, **options):
    return read_dataset(source, TableOptions(**options), str)


def frame(column, vectors, **columns):
    return pd.DataFrame({column: list(vectors), **columns})


def save_npz(folder, arrays, save=np.savez):
    save(folder / "v.npz", **arrays)
    return folder / "v.npz"


def save_parquet(folder, table):
    table.to_parquet(folder / "v.parquet")
    return folder / "v.parquet"


FORMS = {  # each makes a source in a folder, with the vectors under a given name
    "npz": lambda folder, name, vectors, **columns: save_npz(folder, {name: vectors, **columns}),
    "packed npz": lambda folder, name, vectors, **columns: save_npz(
        folder, {name: np.asfortranarray(vectors, ">f8"), **columns}, np.savez_compressed
    ),
    "parquet": lambda folder, name, vectors, **columns: save_parquet(folder, frame(name, vectors, **columns)),
    "arrow": lambda _, name, vectors, **columns: pa.table(frame(name, vectors, **columns)),
    "data frame": lambda _, name, vectors, **columns: frame(name, vectors, **columns),
    "dict": lambda _, name, vectors, **columns: {name: vectors, **columns},
    "dict of lists": lambda _, name, vectors, **columns: {name: vectors.tolist(), **columns},
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@every_form
@pytest.mark.parametrize("name", ["vectors", "vector", "embeddings", "Embedding"])
def test_every_form_and_name_gives_the_vectors_as_they_were_stored(tmp_path, form, name):
    data = dataset(form(tmp_path, name, VECTORS, ids=IDS, labels=LABELS))
    assert data.vectors.tolist() == VECTORS.tolist()
    assert data.ids.tolist() == IDS
    assert {column: values.tolist() for column, values in data.columns.items()} == {"label": LABELS}


@every_form
def test_evaluate_tune_and_map_take_every_form(tmp_path, form):
    source = form(tmp_path, "embeddings", VECTORS, label=LABELS)
    assert lookalike.evaluate(source, distance="euclidean").metrics["recall@1"] == 1
    assert lookalike.evaluate(source).metrics["recall@1"] == 0.5  # only the far ones point the same way
    assert lookalike.draw_map(source, method="pca").columns == {"label": LABELS}

    labels = np.arange(240) // 6
    noise = np.random.default_rng(0).standard_normal((240, 8), np.float32)
    tuned = lookalike.tune(form(tmp_path, "embeddings", noise, label=labels), depth="linear")
    assert tuned.head(noise).shape[0] == 240


def test_bare_vectors_are_numbered_and_never_copied(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    for source in (VECTORS, tmp_path / "v.npy"):
        assert lookalike.draw_map(source, method="pca").names == [f"vector {number}" for number in range(4)]
        assert dataset(source).vectors.tolist() == VECTORS.tolist()
    assert np.shares_memory(dataset(VECTORS).vectors, VECTORS)
    assert not dataset(tmp_path / "v.npy").vectors.flags.owndata


@pytest.mark.parametrize("form", ["npz", "parquet"])
def test_vectors_in_a_bucket_have_their_paths_there(tmp_path, bucket, form):
    file = FORMS[form](tmp_path, "embedding", VECTORS, labels=LABELS, paths=[f"{name}.jpg" for name in IDS])
    url = bucket.put(f"set/{file.name}", file.read_bytes())
    assert lookalike.evaluate(url, distance="euclidean").metrics["recall@1"] == 1
    assert dataset(url).locations.tolist() == [f"{bucket.url}/set/{name}.jpg" for name in IDS]


@every_form
@pytest.mark.parametrize(
    "boxes",
    [["0,0,5,5", "", "1,2,3,4.5", ""], list(np.float32([[0, 0, 5, 5], [np.nan] * 4, [1, 2, 3, 4.5], [np.nan] * 4]))],
)
def test_a_dataset_has_the_ids_paths_boxes_and_values_that_index_stores(tmp_path, form, boxes):
    source = form(
        tmp_path,
        "vectors",
        VECTORS,
        SKU=["007", "b", "", "d"],
        paths=["a.png", "sub\\b.png", "c.png", ""],
        boxes=boxes,
        price=["1,200.5", "N/A", "3", "4.50"],
        weight=np.float32([19.99, np.nan, 5, 7]),
        day=["25/12/2024", "01/02/2024", "", ""],
    )
    options = {"id_column": "sku", "root": str(tmp_path)}
    ids = ["007", "b", str(tmp_path / "c.png"), "d"]
    paths = [str(tmp_path / "a.png"), str(tmp_path / "sub" / "b.png"), str(tmp_path / "c.png"), ""]
    columns = {
        "price": ["1200.5", "", "3", "4.5"],
        "weight": ["19.99", "", "5", "7"],
        "day": ["2024-12-25", "2024-02-01", "", ""],
    }

    data = dataset(source, **options)
    assert (data.ids.tolist(), data.locations.tolist()) == (ids, paths)
    assert data.boxes.tolist() == ["0,0,5,5", "", "1,2,3,5", ""]
    assert {name: values.tolist() for name, values in data.columns.items()} == columns

    with lookalike.Collection(tmp_path / "collection") as collection:
        collection.index(source, **options)
        stored = everything(collection)
    matches = [stored[name] for name in ids]
    assert [match.path or "" for match in matches] == paths
    assert [match.box and tuple(match.box) for match in matches] == [(0, 0, 5, 5), None, (1, 2, 3, 5), None]
    assert {name: [str(match.metadata.get(name, "")) for match in matches] for name in columns} == columns


@pytest.fixture
def table_with_both(tmp_path):
    """Its pictures match within each label, and its vectors never do."""
    for number in range(4):
        draw(tmp_path / f"{number}.png", number // 2)
    paths = [str(tmp_path / f"{number}.png") for number in range(4)]
    return frame("embedding", np.float32([[1, 0], [0, 1], [1, 0.1], [0.1, 1]]), path=paths, label=LABELS, n=range(4))


@pytest.mark.parametrize("kind", ["parquet", "data frame", "arrow"])
def test_a_tables_pictures_are_embedded_only_if_an_option_names_them(tmp_path, tiny, table_with_both, kind):
    source = {
        "parquet": save_parquet(tmp_path, table_with_both),
        "data frame": table_with_both,
        "arrow": pa.table(table_with_both),
    }[kind]
    assert lookalike.evaluate(source).metrics["recall@1"] == 0
    for options in ({"path_column": "path"}, {"path_template": f"{tmp_path}/{{n}}.png"}):
        assert lookalike.evaluate(source, model=tiny, count_identical=True, **options).metrics["recall@1"] == 1
    assert list(dataset(source, path_column=["path"]).columns) == ["label", "n"]


@pytest.mark.parametrize("name", ["out.npz", "out.parquet"])
def test_what_export_and_embed_write_is_a_dataset(collection, photos, tiny, tmp_path, name):
    rows = [
        {"id": f"{n:03}", "path": photos / f"{n}.png", "label": n // 2, "tags": ["x", "é"], "text": f"caption {n}"}
        for n in range(4)
    ]
    rows[3] |= {"x_1": 0, "y_1": 0, "x_2": 20, "y_2": 20}
    collection.index(rows)
    collection.export(tmp_path / name)
    lookalike.embed(rows, out=tmp_path / f"embedded {name}", model=tiny)
    from_pictures = lookalike.evaluate(rows, model=tiny, task="image-to-image").metrics

    for file in (tmp_path / name, tmp_path / f"embedded {name}"):
        data = dataset(file)
        order = np.argsort(data.ids)
        assert data.ids[order].tolist() == ["000", "001", "002", "003"]
        assert data.locations[order].tolist() == [str(row["path"]) for row in rows]
        assert data.boxes[order].tolist() == ["", "", "", "0,0,20,20"]
        assert data.require_column("tags").tolist() == ["x, é"] * 4
        assert data.fingerprint == collection.model.fingerprint
        (run,) = lookalike.evaluate(file).runs  # and none on the captions
        assert run.metrics == pytest.approx(from_pictures)


def test_labels_may_be_any_sequence():
    import torch

    numbers = [0, 0, 1, 1]
    for labels in (
        torch.tensor(numbers),
        pd.Series(numbers, [9, 8, 7, 6]),
        pa.array(numbers),
        [b"0", b"0", b"1", b"1"],
    ):
        assert dataset({"vectors": VECTORS, "labels": labels}).require_column("label").tolist() == ["0", "0", "1", "1"]


def test_fractions_survive_a_first_block_of_whole_numbers():
    rows = [[1] * 4096] * 1024 + [[0.5] * 4096]
    assert dataset({"vectors": rows}).vectors[-1, 0] == 0.5


def test_other_embeddings_and_pictures_bytes_are_not_metadata(tmp_path, caplog):
    pictures = [{"bytes": b"\x89PNG", "path": None}] * 4
    table = frame("vector", VECTORS, label=LABELS, text_embedding=list(np.ones((4, 64))), image=pictures)
    assert {name: set(values) for name, values in dataset(table).columns.items()} == {
        "label": {"near", "far"},
        "image": {""},
    }
    assert "left out text_embedding" in caplog.text
    with lookalike.Collection(tmp_path / "collection") as collection:
        collection.index(table)
        assert everything(collection)["0"].metadata == {"label": "near"}


@pytest.mark.parametrize("form", ["npz", "parquet"])
def test_a_large_gallery_is_held_once_and_in_its_own_type(tmp_path, form):
    vectors = np.ones((40_000, 1024), np.float16 if form == "npz" else np.float32)
    file = FORMS[form](tmp_path, "vectors", vectors, labels=np.arange(len(vectors)) // 5)
    tracemalloc.start()
    try:
        data = dataset(file)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert data.vectors.dtype == vectors.dtype
    assert peak < 1.6 * vectors.nbytes


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"vectors": [[1, 2], [1]]}, "row 1, counting from 0, has 1 numbers"),
        ({"vectors": np.empty((0, 3))}, "has no vectors"),
        ({"vectors": np.ones(3)}, "must be rows of"),
        ({"features": VECTORS}, "no array `vectors`, only features"),
        ({"vectors": VECTORS, "boxes": ["", "5,5,1,1", "", ""]}, "row 1, counting from 0: the box"),
        (pa.table({"vector": ["yes"], "path": ["a.svg"]}), "must hold lists of numbers.*--path-column"),
    ],
)
def test_bad_vectors_are_named(source, message):
    with pytest.raises(SourceError, match=message):
        dataset(source)


def test_a_parquet_file_is_read_across_its_row_groups(tmp_path):
    vectors = np.arange(20_000, dtype=np.float32).reshape(-1, 2)
    pq.write_table(
        pa.table({"vector": list(vectors), "id": range(10_000)}), tmp_path / "v.parquet", row_group_size=3000
    )
    data = dataset(tmp_path / "v.parquet")
    assert (data.vectors == vectors).all()
    assert data.ids.tolist() == [str(number) for number in range(10_000)]
