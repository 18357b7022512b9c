"""Milvus, through pymilvus."""

import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from unittest.mock import patch

import grpc

from lookalike.indexes.remote.client import (
    MAX_TERM,
    MAX_TERMS,
    MAX_TEXT,
    SEQUENCE,
    Clauses,
    Hits,
    Range,
    Row,
    Terms,
)
from lookalike.models.encoder import Vectors
from lookalike.store.database import to_json

with patch.dict(os.environ, PYTHON_DOTENV_DISABLED="1"):  # it would load any .env that it finds into the environment
    from pymilvus import DataType, MilvusClient, MilvusException

logging.getLogger("pymilvus").setLevel(logging.CRITICAL)  # it logs a traceback for each error that it also raises

_ONCE = {"retry_times": 0}  # its own 75 repeats take minutes
_FRESH = _ONCE | {"consistency_level": "Strong"}
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_RATE_LIMIT = 8
# milvus-lite hangs up on the client's ping every ten seconds.
_QUIET = {"grpc.keepalive_time_ms": 600_000, "grpc.keepalive_permit_without_calls": False}


class Milvus:
    max_results = 16_384
    max_request = 16_000_000  # of 64 MB

    def __init__(self, url: str, key: str) -> None:
        self._client = MilvusClient(url, token=key, dedicated=True, grpc_options=_QUIET)

    @staticmethod
    def is_passing(error: BaseException) -> bool:
        if isinstance(error, grpc.RpcError):
            return error.code() in _PASSING
        return getattr(error, "code", None) == _RATE_LIMIT or "not ready" in str(error)

    def ping(self) -> None:
        self._client.get_server_version(**_ONCE)

    def close(self) -> None:
        self._client.close()

    def mark(self, name: str) -> str | None:
        if not self._client.has_collection(name, **_ONCE):
            return None
        return str(self._client.describe_collection(name, **_ONCE)["properties"].get("lookalike", ""))

    def create(self, name: str, mark: str, dimensions: int) -> None:
        schema = self._client.create_schema(auto_id=False)
        schema.add_field("key", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        schema.add_field(SEQUENCE, DataType.INT64)
        for field in ("item_id", "path"):
            schema.add_field(field, DataType.VARCHAR, max_length=MAX_TEXT)
        for field in ("metadata", "captions", "numbers"):
            schema.add_field(field, DataType.JSON)
        schema.add_field(
            "terms", DataType.ARRAY, element_type=DataType.VARCHAR, max_capacity=MAX_TERMS, max_length=MAX_TERM
        )
        self._client.create_collection(name, schema=schema, properties={"lookalike": mark}, **_FRESH)
        index = self._client.prepare_index_params()
        index.add_index("vector", "HNSW", "vector", metric_type="IP", params={"M": 16, "efConstruction": 100})
        self._client.create_index(name, index, **_ONCE)
        self._client.release_collection(name, **_ONCE)  # milvus-lite starts with it loaded

    def declare(self, name: str, fields: Sequence[str]) -> None:
        """JSON takes any."""

    def load(self, name: str) -> None:
        """Loading what has been flushed waits for its graph, which milvus-lite would otherwise build unannounced."""
        if self._client.get_load_state(name, **_ONCE)["state"].name != "Loaded":
            self._client.flush(name, **_ONCE)
            self._client.load_collection(name, **_ONCE)

    def drop(self, name: str) -> None:
        self._client.drop_collection(name, **_ONCE)

    def upsert(self, name: str, rows: Sequence[Row], vectors: Vectors) -> None:
        data = [
            row._asdict() | {"vector": vector, "numbers": to_json(row.numbers)}  # JSON as text is sent as it is
            for row, vector in zip(rows, vectors, strict=True)
        ]
        self._client.upsert(name, data, **_ONCE)

    def delete(self, name: str, keys: list[int]) -> None:
        self._client.delete(name, ids=keys, **_ONCE)

    def settle(self, name: str) -> bool:
        with suppress(MilvusException):  # it allows one flush in ten seconds, and then there has just been one
            self._client.flush(name, **_ONCE)
        return not self._client.describe_index(name, "vector", **_ONCE).get("pending_index_rows")

    def count(self, name: str, where: Clauses) -> int:
        return int(self._client.query(name, _expression(where), ["count(*)"], **_FRESH)[0]["count(*)"])

    def search(self, name: str, queries: Vectors, k: int, where: Clauses, effort: int) -> list[Hits]:
        settings = {"metric_type": "IP", "params": {"ef": effort}}
        found = self._client.search(name, queries.tolist(), _expression(where), k, ["key"], settings, **_FRESH)
        return [(list(hits.ids), list(hits.distances)) for hits in found]  # the "distance" is the similarity


def _expression(where: Clauses) -> str:
    """Terms and fields hold no quote or backslash. milvus-lite has no templates to pass them in."""
    return " and ".join(f"({' or '.join(map(_test, clause))})" for clause in where)


def _test(test: Terms | Range) -> str:
    if isinstance(test, Terms):
        return f"({'' if test.are_wanted else 'not '}array_contains_any(terms, {json.dumps(test.terms)}))"
    field = SEQUENCE if test.field == SEQUENCE else f"numbers[{json.dumps(test.field)}]"
    return f"({' and '.join(f'{field} {sign} {bound!r}' for sign, bound in test.bounds.items())})"
