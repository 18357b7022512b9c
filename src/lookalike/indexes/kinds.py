"""The kinds of index, and which one `auto` takes. Light to import, since `--help` needs it."""

import os
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from lookalike.errors import CollectionError, UsageError


class VectorDatabase(NamedTuple):
    title: str
    package: str
    variable: str  # of the environment, that holds its key
    example: str


DATABASES = {
    "milvus": VectorDatabase("Milvus", "pymilvus", "MILVUS_TOKEN", "http://localhost:19530"),
    "qdrant": VectorDatabase("Qdrant", "qdrant-client", "QDRANT_API_KEY", "http://localhost:6333"),
    "weaviate": VectorDatabase(
        "Weaviate", "weaviate-client", "WEAVIATE_API_KEY", "'http://localhost:8080?grpc=localhost:50051'"
    ),
}
KINDS = ("auto", "flat", "compressed", "ivf", "hnsw", "ivfpq", *DATABASES)
EXACT_NUMBERS = 20_000_000  # up to this many, which is 26,000 vectors of 768, exact search takes a few milliseconds
_FEWEST = {"flat": 0, "hnsw": 100, "compressed": 200, "ivf": 200, "ivfpq": 1000}  # vectors that training needs


@dataclass(frozen=True)
class IndexChoice:
    kind: str = "auto"
    recall: float = 0.98  # at 10, against exact search
    url: str | None = None  # of a database

    def changed(self, kind: str | None, recall: float | None, url: str | None) -> "IndexChoice":
        if kind is not None and kind not in KINDS:
            raise UsageError(f"the kind is one of {', '.join(KINDS)}, not {kind!r}")
        if recall is not None and not 0.5 <= recall <= 1:
            raise UsageError(f"the recall is a share from 0.5 to 1, not {recall}")
        kind = kind or self.kind
        if url is not None and kind not in DATABASES:
            raise UsageError(f"a URL goes with one of the kinds {', '.join(DATABASES)}")
        if kind in DATABASES and (url is not None or kind != self.kind):
            return IndexChoice(kind, recall or self.recall, _checked_url(kind, url or ""))
        return IndexChoice(kind, recall or self.recall, self.url if kind == self.kind else None)

    def kind_for(self, size: int, dimensions: int) -> str:
        """A collection that has shrunk below its kind's needs is searched exactly."""
        if self.kind == "auto":
            return "flat" if size * dimensions <= EXACT_NUMBERS or self.recall == 1 else "compressed"
        return self.kind if size >= _FEWEST[self.kind] else "flat"

    def require_trainable(self, size: int) -> None:
        if size < _FEWEST.get(self.kind, 0):
            raise CollectionError(
                f"the kind {self.kind} needs at least {_FEWEST[self.kind]:,} vectors to train on, and the collection "
                f"has {size:,}. So few are searched exactly in no time: leave the kind at auto"
            )


def grpc_address(url: str) -> tuple[str, int]:
    """Weaviate's second port, which `?grpc=HOST:PORT` names if it is not the usual one of the same host."""
    parts = urlsplit(url)
    named = urlsplit("//" + parts.query.removeprefix("grpc="))
    if parts.query and not (parts.query == f"grpc={named.netloc}" and named.port):
        raise ValueError(url)
    host = named.hostname or parts.hostname or ""
    return f"[{host}]" if ":" in host else host, named.port or 50051


def _checked_url(kind: str, url: str) -> str:
    """It is stored and shown, so it may hold no secret. A wrong one is not quoted, since it might."""
    database, url = DATABASES[kind], url.strip()
    if kind == "qdrant" and (os.path.isabs(url) or url.startswith((".", "~"))) and "://" not in url:
        return os.path.realpath(os.path.expanduser(url))
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        is_sound = is_sound and not url.rstrip("/").endswith(".db")  # pymilvus would start a server of its own
        if kind == "weaviate":
            is_sound = is_sound and grpc_address(url) != (parts.hostname, parts.port) and not parts.path.strip("/")
    except ValueError:
        is_sound = False
    if "@" in url or "#" in url or ("?" in url and not (kind == "weaviate" and "?grpc=" in url)):
        raise UsageError(f"the URL is stored, so it takes no user, password or key. Put the key in {database.variable}")
    if not is_sound:
        raise UsageError(f"the kind {kind} needs the server's address, such as --url {database.example}")
    return url.rstrip("/")
