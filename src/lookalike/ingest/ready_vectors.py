"""Import vectors that were made elsewhere. They are read twice: first to check and hash them, then to store them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lookalike.errors import SourceError, UsageError
from lookalike.ingest.planning import Scan
from lookalike.models.arrays import Vectors
from lookalike.models.choices import ModelChoice
from lookalike.progress import count, log, progress
from lookalike.sources.entries import Entry
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.vectors import has_ids, list_vectors, open_vectors, unit_blocks
from lookalike.store import vectors
from lookalike.store.database import Database
from lookalike.store.listing import ListedEntries
from lookalike.store.spaces import Space
from lookalike.store.staging import Staging

_HASH_BYTES = 12
_BYTES_PER_COMMIT = 64 * 1024**2


class ReadyVectors:
    """The scan of a source of vectors. Making one reads and checks every vector."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self._reader = open_vectors(scan.target)
        self._options = TableOptions(**scan.source.options)
        self._hashes = bytearray()  # of each row in turn
        self.name = self._reader.name
        self.dimensions = 0
        rescaled = 0
        for block, rescaled_in_block in unit_blocks(self._reader):
            self._hashes += b"".join(map(_hash, block))
            self.dimensions = block.shape[1]
            rescaled += rescaled_in_block
        self.size = len(self._hashes) // _HASH_BYTES
        if not self.size:
            raise SourceError(f"{self.name} has no vectors")
        if rescaled:
            subject = count(rescaled, "vector was", "vectors were")
            log.warning("%s: %s not of unit length, and normalised", self.name, subject)

    @property
    def fingerprint(self) -> str | None:
        """The fingerprint of their space, which a file from `embed` or `export` has."""
        return self._reader.scalars.get("fingerprint") or None

    @property
    def model(self) -> ModelChoice | None:
        """The model that made them, if the file names one and its settings are valid."""
        try:
            stored = ModelChoice.from_json(json.loads(self._reader.scalars["choice"]))
            checked = ModelChoice().changed(stored.name, stored.speed, stored.input_size, stored.resize)
        except (KeyError, ValueError, TypeError, AttributeError, UsageError):
            return None
        if not stored.name:
            return None
        return replace(checked, revision=str(stored.revision) if stored.revision else None)

    def add_to(self, listed: ListedEntries, *, source_has_items: bool = False) -> None:
        """List an entry for each vector, with its hash for a stamp. No vector may silently take another's place."""
        source = self.scan.source.id
        listed.add(source, self._stamped_entries())
        if row := listed.first_repeated_row(source, self.size):
            raise SourceError(
                f"{self.name}: row {row - 1:,}, counting from 0, repeats an earlier row's id. "
                "Vectors may share an id only if their `paths` or `boxes` differ"
            )
        if source_has_items and not self.scan.is_complete and not has_ids(self._reader, self._options):
            raise SourceError(
                f"{self.name}: rows that are added to a source need `ids`, or they would replace its first"
            )

    def read_rows(self) -> Iterator[Vectors]:
        """Yield each row's vector, of unit length."""
        for block, _ in unit_blocks(self._reader):
            yield from block

    def save_vectors(self, db: Database, staging: Staging, space: Space) -> None:
        """Store the new and changed vectors. Until their items come nobody sees them, so transactions can be short."""
        pending = staging.pending_vectors(self.scan.source.id)
        wanted = next(pending, None)
        if wanted is None:
            return
        unsaved: list[tuple[bytes, str, bytes]] = []
        rows_before = 0
        with progress("Importing", self.size, "vectors") as advance:
            for block, _ in unit_blocks(self._reader):
                while wanted and wanted.row <= rows_before + len(block):
                    vector = block[wanted.row - 1 - rows_before]
                    if _hash(vector).hex() != wanted.stamp:
                        raise self._changed_meanwhile()
                    digest = vectors.ready_digest(staging.reserved_key(wanted.number), wanted.stamp)
                    unsaved.append((digest, wanted.box, vector.tobytes()))
                    wanted = next(pending, None)
                rows_before += len(block)
                if unsaved and (wanted is None or len(unsaved) * 4 * self.dimensions > _BYTES_PER_COMMIT):
                    with db.writing():
                        vectors.save_vectors(db, space, unsaved)
                    unsaved.clear()
                advance(len(block))
        if wanted:
            raise self._changed_meanwhile()

    def _stamped_entries(self) -> Iterator[tuple[Entry, str]]:
        scan = self.scan
        entries = list_vectors(
            self._reader, self._options, scan.report, known_columns=scan.source.columns, is_delta=not scan.is_complete
        )
        for position, entry in enumerate(entries):
            start = position * _HASH_BYTES
            yield entry, self._hashes[start : start + _HASH_BYTES].hex()

    def _changed_meanwhile(self) -> SourceError:
        return SourceError(f"{self.name} changed while it was being read")


def _hash(vector: Any) -> bytes:
    return hashlib.sha256(vector).digest()[:_HASH_BYTES]
