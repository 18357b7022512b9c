"""Ready vectors as a source. All are checked before any is written, and their items appear in one transaction."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lookalike.errors import SourceError, UsageError
from lookalike.ingest.planning import Scan
from lookalike.models.choices import ModelChoice
from lookalike.models.encoder import Vectors
from lookalike.progress import count, log, progress
from lookalike.sources.entries import Entry
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.layouts import BOX, plain
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.vectors import open_arrays, unit_blocks
from lookalike.store import spaces
from lookalike.store.database import Database
from lookalike.store.listing import ListedEntries
from lookalike.store.staging import Staging

_HASH_BYTES = 12
_BYTES_A_COMMIT = 64 * 1024**2


class Import:
    def __init__(self, scan: Scan) -> None:
        self.scan, self._arrays = scan, open_arrays(scan.target)
        self.name = self._arrays.name
        self.dimensions, stretched = 0, 0
        self._hashes, self._is_named = bytearray(), True
        for block, others in unit_blocks(self._arrays):
            self._hashes += b"".join(map(_hash, block))
            self.dimensions, stretched = block.shape[1], stretched + others
        self.size = len(self._hashes) // _HASH_BYTES
        if not self.size:
            raise SourceError(f"{self.name} has no vectors")
        if stretched:
            log.warning(
                "%s: %s not of unit length, and normalised", self.name, count(stretched, "vector was", "vectors were")
            )

    @property
    def fingerprint(self) -> str | None:
        return self._arrays.scalars.get("fingerprint") or None

    @property
    def model(self) -> ModelChoice | None:
        """The one that Lookalike made them with, if it says so."""
        with suppress(KeyError, ValueError, TypeError, AttributeError, UsageError):
            stored = ModelChoice.from_json(json.loads(self._arrays.scalars["choice"]))
            checked = ModelChoice().changed(stored.name, stored.speed, stored.input_size, stored.resize)
            return replace(checked, revision=stored.revision and str(stored.revision)) if stored.name else None
        return None

    def entries(self) -> Iterator[tuple[Entry, str]]:
        """Each with its vector's hash for a stamp. Without ids or paths, a row's id is its number from 0."""
        scan, options = self.scan, TableOptions(**self.scan.source.options)
        root = options.root or (os.path.dirname(scan.target) if isinstance(scan.target, str) else None)
        options = replace(options, root=root)
        entries = read_table(
            self._records(options), options, scan.findings, str, scan.source.columns, not scan.is_complete, self.name
        )
        for row, group in itertools.groupby(entries, lambda entry: entry.row or 0):
            yield next(group), self._hashes[(row - 1) * _HASH_BYTES : row * _HASH_BYTES].hex()
        if skipped := scan.findings.skipped:
            raise SourceError(f"{self.name}: row {(skipped[0].row or 1) - 1:,}, counting from 0: {skipped[0].reason}")

    def vectors(self) -> Iterator[Vectors]:
        """Yield each row's vector, of unit length."""
        for block, _ in unit_blocks(self._arrays):
            yield from block

    def check_ids(self, listed: ListedEntries, has_items: bool) -> None:
        """Once the entries are staged. No vector may silently take another's place."""
        source = self.scan.source.id
        if row := listed.first_repeated_row(source, self.size):
            raise SourceError(
                f"{self.name}: row {row - 1:,}, counting from 0, repeats an earlier row's id. "
                "Vectors may share an id only if their `paths` or `boxes` differ"
            )
        if not self._is_named and not self.scan.is_complete and has_items:
            raise SourceError(
                f"{self.name}: rows that are added to a source need `ids`, or they would replace its first"
            )

    def write(self, db: Database, staging: Staging, space: spaces.Space, first_key: int) -> None:
        """Vectors that no item uses yet are not seen, so they go in by many short transactions."""
        tasks = staging.changed_rows(self.scan.source.id)
        pending: list[tuple[bytes, str, bytes]] = []
        task, start = next(tasks, None), 0
        with progress("Importing", self.size if task else 0, "vectors") as advance:
            for block, _ in unit_blocks(self._arrays) if task else ():
                while task and task[1] <= start + len(block):
                    number, row, box, stamp = task
                    vector = block[row - 1 - start]
                    if _hash(vector).hex() != stamp:
                        raise SourceError(f"{self.name} changed while it was being read")
                    pending.append((spaces.ready_digest(first_key + number - 1, stamp), box, vector.tobytes()))
                    task = next(tasks, None)
                start += len(block)
                if not task or len(pending) * 4 * self.dimensions > _BYTES_A_COMMIT:
                    with db.writing():
                        spaces.save_vectors(db, space, pending)
                    pending.clear()
                advance(len(block))
        if task:
            raise SourceError(f"{self.name} changed while it was being read")

    def _records(self, options: TableOptions) -> Iterator[dict[str, Any]]:
        naming = ("id", "path", *map(plain, [options.id_column or "", *options.path_column]))
        for number, record in enumerate(self._arrays.records()):
            if not number:
                self._is_named = bool(options.path_template) or any(plain(name) in naming for name in record)
            if box := record.pop("boxes", None):
                record |= zip(BOX, box.split(",") if isinstance(box, str) else np.ravel(box).tolist(), strict=False)
            yield record if self._is_named else record | {"id": number}


def _hash(vector: Any) -> bytes:
    return hashlib.sha256(vector).digest()[:_HASH_BYTES]
