"""Write and map FAISS's files, and keep its search on the calling thread."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import faiss


def write_index(index: Any, path: Path) -> None:
    """Write an index through Python's file, since FAISS cannot open every name."""
    with path.open("wb") as file:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        except RuntimeError:
            raise OSError(0, "it cannot be written: the disk may be full", str(path)) from None


def map_index(path: Path) -> Any:
    """Map an index into memory. Under a name that FAISS cannot open, it is read instead."""
    name = str(path)
    if name.isascii() or (os.name != "nt" and name.isprintable()):
        return faiss.read_index(name, faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)
    with path.open("rb") as file:
        return faiss.read_index(faiss.PyCallbackIOReader(file.read))


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Search one query without FAISS's threads, whose spinning against numpy's costs ten times the search.

    OpenMP keeps this setting for each calling thread, so it touches no search or build beside it.
    """
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)
