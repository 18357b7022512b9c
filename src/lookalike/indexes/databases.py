"""The table of vector databases, and the check of their addresses. It loads no client, since `--help` needs it."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from lookalike.errors import UsageError

_USUAL_GRPC_PORT = 50051


@dataclass(frozen=True)
class VectorDatabase:
    """A kind of database. Its client is the class named `title`, in the file of `remote/` named after its kind."""

    title: str
    package: str  # to install
    key_variable: str  # of the environment
    example_url: str
    takes_folder: bool = False  # its client also runs without a server, in a folder
    has_grpc_port: bool = False  # a second port, which `?grpc=HOST:PORT` may name


DATABASES = {
    "milvus": VectorDatabase("Milvus", "pymilvus", "MILVUS_TOKEN", "http://localhost:19530"),
    "qdrant": VectorDatabase("Qdrant", "qdrant-client", "QDRANT_API_KEY", "http://localhost:6333", takes_folder=True),
    "weaviate": VectorDatabase(
        "Weaviate",
        "weaviate-client",
        "WEAVIATE_API_KEY",
        "'http://localhost:8080?grpc=localhost:50051'",
        has_grpc_port=True,
    ),
}


def check_address(kind: str, url: str) -> str:
    """Return a database's address as it is stored, or refuse it.

    It is stored and shown, so it may hold no secret. A wrong one is not quoted, since it might.
    """
    database = DATABASES[kind]
    url = url.strip()
    if database.takes_folder and _is_folder(url):
        return os.path.realpath(os.path.expanduser(url))
    names_grpc_port = database.has_grpc_port and "?grpc=" in url
    if "@" in url or "#" in url or ("?" in url and not names_grpc_port):
        raise UsageError(
            f"the URL is stored, so it takes no user, password or key. Put the key in {database.key_variable}"
        )
    if not _is_server(database, url):
        raise UsageError(f"the kind {kind} needs the server's address, such as --url {database.example_url}")
    return url.rstrip("/")


def grpc_address(url: str) -> tuple[str, int]:
    """Return the host and port that `?grpc=HOST:PORT` names, or else the usual port of the URL's host."""
    parts = urlsplit(url)
    named = urlsplit("//" + parts.query.removeprefix("grpc="))
    if parts.query and not (parts.query == f"grpc={named.netloc}" and named.port):
        raise ValueError(url)
    host = named.hostname or parts.hostname or ""
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return host, named.port or _USUAL_GRPC_PORT


def _is_folder(url: str) -> bool:
    return "://" not in url and (os.path.isabs(url) or url.startswith((".", "~")))


def _is_server(database: VectorDatabase, url: str) -> bool:
    if not url.isprintable() or url.rstrip("/").endswith(".db"):  # for such a name, pymilvus starts its own server
        return False
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return False
        if database.has_grpc_port:
            return grpc_address(url) != (parts.hostname, parts.port) and not parts.path.strip("/")
    except ValueError:
        return False
    return True
