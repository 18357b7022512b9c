"""Index files and FAISS. Files are written durably, and checked before FAISS, which trusts them, sees them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lookalike import files


def seal(folder: Path) -> dict[str, list[int]]:
    """Flush the folder's files, and give each one's size, time and checksum."""
    seals = {}
    for path in folder.iterdir():
        with path.open("r+b") as file:
            files.flush(file)
        seals[path.name] = [path.stat().st_size, path.stat().st_mtime_ns, files.checksum(path)]
    return seals


def is_intact(folder: Path, seals: Mapping[str, Sequence[int]], thoroughly: bool = False) -> bool:
    """A file with its old size and time is trusted. Any other is read, so a copied collection keeps its index."""
    with suppress(OSError):
        for name, (size, modified, checksum) in seals.items():
            status = (folder / name).stat()
            is_doubted = thoroughly or status.st_mtime_ns != modified
            if status.st_size != size or (is_doubted and files.checksum(folder / name) != checksum):
                return False
            with suppress(OSError):
                if is_doubted:
                    os.utime(folder / name, ns=(status.st_atime_ns, modified))
        return True
    return False


def write_faiss(index: Any, path: Path) -> None:
    """Through Python's file, since FAISS cannot open every name."""
    import faiss

    with path.open("wb") as file:
        try:
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        except RuntimeError:
            raise OSError(0, "it cannot be written: the disk may be full", str(path)) from None


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For one query. FAISS's idle threads would spin against numpy's, which costs ten times the search."""
    import faiss

    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(threads)


def map_faiss(path: Path) -> Any:
    """On Windows, or under a name that is not text, it is read instead."""
    import faiss

    if str(path).isascii() or (os.name != "nt" and str(path).isprintable()):
        return faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_SKIP_PRECOMPUTE_TABLE)
    with path.open("rb") as file:
        return faiss.read_index(faiss.PyCallbackIOReader(file.read))
