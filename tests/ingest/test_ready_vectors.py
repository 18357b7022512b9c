import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import clustered, counts, everything, picture, run

import lookalike
from lookalike.errors import CollectionError, SourceError

VECTORS, IDS = clustered(4, width=24), ["007", "b", "c", "d"]
COLUMNS = {
    "price": np.float32([19.99, np.nan, 5, 7]),
    "new": [True, False, True, True],
    "day": ["2024-06-30", "", "", ""],
}


def described(collection):
    return {name: (match.metadata, round(match.score, 5)) for name, match in everything(collection).items()}


def test_every_form_gives_the_same_collection(tmp_path):
    frame = pd.DataFrame({"ID": IDS, "Embedding": list(VECTORS), **COLUMNS})
    frame.to_parquet(tmp_path / "v.parquet")
    np.savez(tmp_path / "v.npz", ids=IDS, vectors=VECTORS, **COLUMNS)
    np.savez_compressed(
        tmp_path / "f.npz", ids=np.array(IDS, "S"), vectors=np.asfortranarray(3 * VECTORS, ">f8"), **COLUMNS
    )
    sources = [frame, pa.table(frame), {"ids": IDS, "vectors": VECTORS.tolist(), **COLUMNS}, *tmp_path.glob("?.*")]
    metadata = [
        {"price": 19.99, "new": True, "day": "2024-06-30"},
        {"new": False},
        *({"price": n, "new": True} for n in (5, 7)),
    ]
    scores = (VECTORS.sum(axis=1) / 24**0.5).astype(float).round(5)
    for number, source in enumerate(sources):
        collection = lookalike.Collection(tmp_path / f"c{number}")
        assert collection.index(source).added == 4
        assert described(collection) == dict(zip(IDS, zip(metadata, scores, strict=True), strict=True))


@pytest.mark.parametrize("name", ["out.npz", "out.parquet"])
def test_an_export_imports_whole_with_its_model(collection, photos, tmp_path, name):
    rows = [
        {"id": "a", "path": photos / f"{n}.png", "tags": ["x", "é"], "n": n or None, "text": "hi"} for n in range(3)
    ]
    collection.index([*rows, {"id": "a", "path": photos / "0.png", "x_1": 0, "y_1": 0, "x_2": 9, "y_2": 9}])
    assert collection.export(tmp_path / name) == 4
    copy = lookalike.Collection(tmp_path / "copy")
    copy.index(tmp_path / name)
    for query in ("red", picture(1)):
        assert copy.search(query, group_by="path") == collection.search(query, group_by="path")


def test_updates_replace_and_a_file_is_the_whole_source(tmp_path):
    collection, file = lookalike.Collection(tmp_path / "c"), tmp_path / "v.npz"
    np.savez(file, ids=IDS, vectors=VECTORS)
    collection.index(file)
    key = everything(collection)["b"].key
    np.savez(file, ids=["e", "b", "007"], vectors=VECTORS[[3, 2, 0]])
    assert counts(collection.index()) == (1, 1, 2, 1)
    assert (collection.search(VECTORS[2])[0].key, collection.search(VECTORS[3])[0].id) == (key, "e")


@pytest.mark.parametrize(
    ("row", "message"), [([np.nan] * 24, "holds NaN"), ([0.0] * 24, "is zero"), ([1.0], "has 1 numbers")]
)
def test_a_bad_row_is_named_and_nothing_is_written(tmp_path, row, message):
    collection = lookalike.Collection(tmp_path / "c")
    collection.index({"ids": IDS, "vectors": VECTORS})
    before, rows = described(collection), [*clustered(5000, width=24).tolist(), row]
    pq.write_table(pa.table({"vector": rows}), tmp_path / "v.parquet")
    for source in (tmp_path / "v.parquet", {"vectors": rows}):
        with pytest.raises(SourceError, match=f"row 5,000, counting from 0, {message}"):
            collection.index(source)
    assert (described(collection), len(collection.info().sources)) == (before, 1)


def test_other_faults_name_their_cause(tmp_path, caplog):
    collection = lookalike.Collection(tmp_path / "c")
    collection.index({"ids": IDS, "vectors": 2 * VECTORS})
    assert "4 vectors were not of unit length" in caplog.text
    np.savez(tmp_path / "pickled.npz", ids=np.array(IDS, object), vectors=VECTORS)
    np.savez(tmp_path / "cut.npz", ids=IDS, vectors=VECTORS)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:300])
    for source, message in (
        ({"vectors": VECTORS[:, :9]}, "has 9 numbers, where 24 belong"),
        ({"ids": ["a", "b", "a", "c"], "vectors": VECTORS}, "row 2, counting from 0, repeats"),
        ({"ids": ["a", "", "b", "c"], "vectors": VECTORS}, "row 1, counting from 0: it has neither"),
        ({"ids": ["a"], "vectors": VECTORS}, "1 values for 4 vectors"),
        (tmp_path / "pickled.npz", "Python objects"),
        (tmp_path / "cut.npz", "cut.npz cannot be read"),
    ):
        with pytest.raises(SourceError, match=message):
            collection.index(source)
    assert collection.info().items == 4


def test_width_proves_nothing(collection, photos, tiny, other_tiny, tmp_path):
    bare = lookalike.Collection(tmp_path / "bare")
    bare.index({"ids": IDS, "vectors": VECTORS})
    for call in (lambda: bare.search("red"), lambda: bare.search(picture(0)), lambda: bare.index(photos)):
        with pytest.raises(CollectionError, match="no known model"):
            call()
    bare.index({"ids": IDS, "vectors": VECTORS}, model=tiny)
    assert len(bare.search("red")) == 4

    collection.index(photos)
    lookalike.embed(photos, out=tmp_path / "other.npz", model=other_tiny)
    for source in (tmp_path / "other.npz", {"vectors": VECTORS}):
        with pytest.raises(CollectionError, match="is not known to be"):
            collection.index(source)
    with pytest.raises(SourceError, match="another model"):
        collection.index(tmp_path / "other.npz", model=tiny)
    assert collection.index({"vectors": VECTORS}, model=tiny).added == 4


def test_many_queries_from_a_file(collection, photos, tmp_path):
    collection.index(photos)
    (tmp_path / "q.txt").write_text(f"red\n\n{photos / '2.png'}\n")
    collection.export(tmp_path / "q.npz")

    def tops(*arguments):
        answers = json.loads(run("search", "-c", collection.folder, "--json", "-k", 1, "--queries", *arguments).out)
        return {answer["query"]: answer["results"][0]["id"] for answer in answers["queries"]}

    assert tops(tmp_path / "q.txt") == {
        "red": collection.search("red")[0].id,
        **dict.fromkeys([str(photos / "2.png")], str(photos / "2.png")),
    }
    assert tops(tmp_path / "q.npz") == {name: name for name in everything(collection)}


def test_rows_without_ids_never_replace_earlier_ones(tmp_path):
    collection = lookalike.Collection(tmp_path / "c")
    pq.write_table(pa.table({"vector": VECTORS.tolist()}), tmp_path / "v.parquet")
    assert collection.index(tmp_path / "v.parquet", VECTORS).added == 8
    with pytest.raises(SourceError, match="need `ids`"):
        collection.index(VECTORS[::-1])


def test_a_file_remembers_the_model_that_was_named_for_it(tmp_path, tiny):
    np.savez(tmp_path / "v.npz", ids=IDS, vectors=VECTORS)
    collection = lookalike.Collection(tmp_path / "c")
    collection.index(tmp_path / "v.npz", model=tiny)
    report = collection.index()
    assert (report.unchanged, report.failed) == (4, [])
