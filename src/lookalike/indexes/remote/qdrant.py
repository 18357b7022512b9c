"""Qdrant, through qdrant-client: a server by REST, or the client's local mode in a folder."""

import json
import threading
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from lookalike.indexes.remote.client import SEQUENCE, Clauses, Hits, Range, Row, Terms
from lookalike.models.encoder import Vectors

warnings.filterwarnings("ignore", "Payload indexes have no effect in the local|Local mode performs exact")

_SIGNS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_TIMEOUT = 300  # its own five seconds are too few for a large write


class Qdrant:
    max_results = 10_000  # it has no limit of its own, unless in strict mode
    max_request = 4_000_000  # of 32 MB, since a number takes over 20 bytes in JSON

    def __init__(self, url: str, key: str) -> None:
        self._is_local = "://" not in url
        self._turn: Any = threading.Lock() if self._is_local else nullcontext()  # local mode is for one thread
        if self._is_local:
            self._client = QdrantClient(path=url, force_disable_check_same_thread=True)
        else:
            self._client = QdrantClient(
                url=url, port=None, api_key=key or None, timeout=_TIMEOUT, check_compatibility=False
            )

    @staticmethod
    def is_passing(error: BaseException) -> bool:
        if isinstance(error, UnexpectedResponse):
            return error.status_code in (408, 429, 502, 503, 504)
        return isinstance(error, ResponseHandlingException | ResourceExhaustedResponse)

    def ping(self) -> None:
        if not self._is_local:
            self._client.info()

    def close(self) -> None:
        self._client.close()

    def mark(self, name: str) -> str | None:
        with self._turn:
            if not self._client.collection_exists(name):
                return None
            return str((self._client.get_collection(name).config.metadata or {}).get("lookalike", ""))

    def create(self, name: str, mark: str, dimensions: int) -> None:
        vectors = models.VectorParams(size=dimensions, distance=models.Distance.DOT)
        with self._turn:
            self._client.create_collection(name, vectors, metadata={"lookalike": mark})
            self._client.create_payload_index(name, "terms", models.PayloadSchemaType.KEYWORD)
            self._client.create_payload_index(name, SEQUENCE, models.PayloadSchemaType.INTEGER)

    def declare(self, name: str, fields: Sequence[str]) -> None:
        with self._turn:
            for field in fields:  # strict mode filters by nothing that lacks an index
                self._client.create_payload_index(name, f"numbers.{field}", models.PayloadSchemaType.FLOAT)

    def load(self, name: str) -> None:
        """It always is."""

    def drop(self, name: str) -> None:
        with self._turn:
            self._client.delete_collection(name)

    def upsert(self, name: str, rows: Sequence[Row], vectors: Vectors) -> None:
        payloads = [
            row._asdict() | {"metadata": json.loads(row.metadata), "captions": json.loads(row.captions)} for row in rows
        ]
        points = models.Batch(ids=[row.key for row in rows], vectors=vectors.tolist(), payloads=payloads)
        with self._turn:
            self._client.upsert(name, points, wait=True)

    def delete(self, name: str, keys: list[int]) -> None:
        with self._turn:
            self._client.delete(name, models.PointIdsList(points=keys), wait=True)

    def settle(self, name: str) -> bool:
        with self._turn:
            return bool(self._client.get_collection(name).status != models.CollectionStatus.YELLOW)

    def count(self, name: str, where: Clauses) -> int:
        with self._turn:
            return int(self._client.count(name, _filter(where), exact=True).count)

    def search(self, name: str, queries: Vectors, k: int, where: Clauses, effort: int) -> list[Hits]:
        shared = {"filter": _filter(where), "limit": k, "params": models.SearchParams(hnsw_ef=effort)}
        requests = [models.QueryRequest(query=query, with_payload=False, **shared) for query in queries.tolist()]
        with self._turn:
            found = self._client.query_batch_points(name, requests)
        return [([point.id for point in own.points], [point.score for point in own.points]) for own in found]


def _filter(where: Clauses) -> Any:
    return models.Filter(must=[models.Filter(should=list(map(_test, clause))) for clause in where]) if where else None


def _test(test: Terms | Range) -> Any:
    if isinstance(test, Terms):
        has = models.FieldCondition(key="terms", match=models.MatchAny(any=test.terms))
        return has if test.are_wanted else models.Filter(must_not=[has])
    bounds = models.Range(**{_SIGNS[sign]: bound for sign, bound in test.bounds.items()})
    return models.FieldCondition(key=SEQUENCE if test.field == SEQUENCE else f"numbers.{test.field}", range=bounds)
