"""Weaviate, through weaviate-client: REST for the schema, and gRPC for the rest."""

import socket
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

import grpc
import httpx
from weaviate import WeaviateClient
from weaviate.classes.config import Configure, DataType, Property, StopwordsPreset, Tokenization, VectorDistances
from weaviate.classes.data import DataObject
from weaviate.classes.init import AdditionalConfig, Auth, Timeout
from weaviate.classes.query import Filter, MetadataQuery
from weaviate.connect import ConnectionParams

from lookalike.indexes.kinds import grpc_address
from lookalike.indexes.remote.client import SEQUENCE, Clauses, Hits, Range, Row, Terms
from lookalike.models.encoder import Vectors

_SIGNS = {"<": "less_than", "<=": "less_or_equal", ">": "greater_than", ">=": "greater_or_equal"}
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_TEXTS = ("item_id", "path", "metadata", "captions")


class Weaviate:
    max_results = 10_000
    max_request = 4_000_000  # of 10 MB, or more on later servers

    def __init__(self, url: str, key: str) -> None:
        parts, self._grpc = urlsplit(url), grpc_address(url)
        is_secure = parts.scheme == "https"
        self._client = WeaviateClient(
            ConnectionParams.from_params(
                parts.netloc.removesuffix(f":{parts.port}"),
                parts.port or (443 if is_secure else 80),
                is_secure,
                *self._grpc,
                is_secure,
            ),
            auth_client_secret=Auth.api_key(key) if key else None,
            additional_config=AdditionalConfig(timeout=Timeout(query=300, insert=300)),
            skip_init_checks=True,  # which would ask the package index for its latest version
        )
        try:
            self._client.connect()
        except Exception:
            self.close()
            raise

    @staticmethod
    def is_passing(error: BaseException) -> bool:
        if isinstance(error, grpc.RpcError):
            return error.code() in _PASSING
        return isinstance(error, httpx.TransportError) or getattr(error, "status_code", None) in (429, 502, 503, 504)

    def ping(self) -> None:
        """Both ports, since the client tries a closed gRPC port for a minute."""
        self._client.get_meta()
        try:
            socket.create_connection((self._grpc[0].strip("[]"), self._grpc[1]), timeout=5).close()
        except OSError:
            pass
        else:
            return
        raise ConnectionError(f"its gRPC port {self._grpc[1]} is closed (the URL names another with ?grpc=HOST:PORT)")

    def close(self) -> None:
        self._client.close()

    def mark(self, name: str) -> str | None:
        if not self._client.collections.exists(name):
            return None
        return str(self._client.collections.use(name).config.get().description or "")

    def create(self, name: str, mark: str, dimensions: int) -> None:
        whole = {"tokenization": Tokenization.FIELD, "index_searchable": False}  # else a text matches by its words
        self._client.collections.create(
            name,
            description=mark,
            properties=[
                *(Property(name=field, data_type=DataType.INT) for field in ("key", SEQUENCE)),
                *(
                    Property(name=field, data_type=DataType.TEXT, index_filterable=field == "item_id", **whole)
                    for field in _TEXTS
                ),
                Property(name="terms", data_type=DataType.TEXT_ARRAY, **whole),
            ],
            vector_config=Configure.Vectors.self_provided(
                name="vector", vector_index_config=Configure.VectorIndex.hnsw(distance_metric=VectorDistances.COSINE)
            ),
            inverted_index_config=Configure.inverted_index(stopwords_preset=StopwordsPreset.NONE),
        )

    def declare(self, name: str, fields: Sequence[str]) -> None:
        config = self._client.collections.use(name).config
        for field in sorted(set(fields) - {one.name for one in config.get().properties}):
            config.add_property(Property(name=field, data_type=DataType.NUMBER, index_range_filters=True))

    def load(self, name: str) -> None:
        """It always is."""

    def drop(self, name: str) -> None:
        self._client.collections.delete(name)

    def upsert(self, name: str, rows: Sequence[Row], vectors: Vectors) -> None:
        objects = [
            DataObject(_properties(row), UUID(int=row.key), {"vector": vector})
            for row, vector in zip(rows, vectors.tolist(), strict=True)
        ]
        if errors := self._client.collections.use(name).data.insert_many(objects).errors:  # it raises none
            raise RuntimeError(next(iter(errors.values())).message)

    def delete(self, name: str, keys: list[int]) -> None:
        data = self._client.collections.use(name).data
        for start in range(0, len(keys), self.max_results):
            ids = [UUID(int=key) for key in keys[start : start + self.max_results]]
            if failed := data.delete_many(Filter.by_id().contains_any(ids)).failed:
                raise RuntimeError(f"{failed} objects were not deleted")

    def settle(self, name: str) -> bool:
        return True  # it indexes as it writes

    def count(self, name: str, where: Clauses) -> int:
        return int(self._client.collections.use(name).aggregate.over_all(filters=_filter(where)).total_count)

    def search(self, name: str, queries: Vectors, k: int, where: Clauses, effort: int) -> list[Hits]:
        """A query has no setting for the effort, but the walk keeps at least as many as are asked for."""
        near = self._client.collections.use(name).query.near_vector
        shared = {"filters": _filter(where), "return_metadata": MetadataQuery(distance=True), "return_properties": []}
        found = (near(query, limit=min(effort, self.max_results), **shared).objects[:k] for query in queries.tolist())
        return [([one.uuid.int for one in own], [1 - one.metadata.distance for one in own]) for own in found]


def _properties(row: Row) -> dict[str, Any]:
    """It cannot filter by what is nested, so each number is a property."""
    return {field: value for field, value in row._asdict().items() if field != "numbers"} | row.numbers


def _filter(where: Clauses) -> Any:
    return Filter.all_of([Filter.any_of(list(map(_test, clause))) for clause in where]) if where else None


def _test(test: Terms | Range) -> Any:
    if isinstance(test, Terms):
        terms = Filter.by_property("terms")
        return terms.contains_any(test.terms) if test.are_wanted else terms.contains_none(test.terms)
    field = Filter.by_property(test.field)
    return Filter.all_of([getattr(field, _SIGNS[sign])(bound) for sign, bound in test.bounds.items()])
