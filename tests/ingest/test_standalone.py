"""Sources are listed with no collection just as `index` lists them."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from samples import picture

from lookalike.errors import SourceError
from lookalike.ingest.standalone import list_sources
from lookalike.results import IndexReport


def test_every_kind_of_source_gives_the_entries_that_index_stores(collection, photos, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("id,path,size,text\nA,photos/0.png,S,cap\nA,photos/0.png,M,hat\nB,,L,\nC,photos/1.png,L,\n")
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(photos / "2.png", "sample.png")
    (photos / "notes.txt").write_text("no picture")
    sources = [table, [{"id": "D", "path": photos / "3.png"}], photos, photos / "0.png", tmp_path / "shard.tar"]

    report = collection.index(*sources)
    with list_sources(sources, tmp_path / "kept") as listing:
        listed = [one.entry for one in listing]
        of_listing = IndexReport()
        listing.add_to(of_listing)
        assert (len(listing), of_listing.skipped, of_listing.passed_over) == (10, report.skipped, {".txt": 1})
        assert listing.columns["size"].type == "text"
    assert [(entry.id, entry.location) for entry in listed] == [(one.id, one.path) for one in collection.browse()[0]]
    assert (listed[0].metadata["size"], listed[0].captions) == (["S", "M"], ("cap", "hat"))


def test_pictures_in_memory_are_kept_in_the_given_folder(tmp_path):
    with list_sources([picture(1), picture(2)], tmp_path) as listing:
        paths = [Path(one.entry.location) for one in listing]
    assert len(paths) == 2
    assert all(path.is_file() and path.is_relative_to(tmp_path) for path in paths)


def test_ready_vectors_come_with_their_entries(tmp_path):
    np.savez(tmp_path / "ready.npz", vectors=np.eye(3, dtype=np.float32), ids=["a", "b", "c"])
    with list_sources([tmp_path / "ready.npz"], tmp_path) as listing:
        assert [(one.entry.id, one.vector.argmax()) for one in listing] == [("a", 0), ("b", 1), ("c", 2)]


def test_a_source_that_does_not_exist_is_refused(tmp_path):
    with pytest.raises(SourceError, match="does not exist"), list_sources([tmp_path / "nowhere"], tmp_path):
        pass
