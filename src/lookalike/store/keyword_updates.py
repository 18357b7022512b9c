"""Keep the keyword index in step with the items, from the change log, in the transaction that changed them."""

import itertools
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from lookalike.images.formats import is_url
from lookalike.store.encoding import to_blob, to_json, to_text
from lookalike.store.keyword_terms import (
    CAPTIONS,
    ID,
    PATH,
    KeywordField,
    Origin,
    cells,
    column_field,
    is_searched_id,
    path_names,
    term,
    value_words,
)
from lookalike.store.products import assign_pictures
from lookalike.store.words import has_digit

_BATCH = 10_000  # items
_CACHED_VALUES = 4096  # such as a category or a brand, which many items share
_MAX_COPIES = 2000  # of variants' values, for the further pictures that show them. One is enough to find a product
_AMONG_KEYS = "IN (SELECT value FROM json_each(?))"


def update_keywords(connection: sqlite3.Connection) -> None:
    """Index the words of the items that have changed since the last call. Call it within a transaction."""
    indexed, latest = connection.execute(
        "SELECT sequence, (SELECT coalesce(max(sequence), 0) FROM changes) FROM keyword_state"
    ).fetchone()
    if indexed == latest:
        return
    writer = _Writer(connection)
    changed = connection.execute("SELECT key FROM changes WHERE sequence > ? ORDER BY +key", (indexed,))
    while rows := changed.fetchmany(_BATCH):
        writer.update([key for (key,) in rows])
    connection.execute(
        "UPDATE keyword_state SET sequence = ?, version = iif(?, random(), version)", (latest, writer.has_changed)
    )


def read_fields(connection: sqlite3.Connection) -> dict[int, KeywordField]:
    """Return the fields that have ever had a word, by their numbers."""
    rows = connection.execute("SELECT number, name, kind, of_variants FROM keyword_fields")
    return {number: KeywordField(to_text(name), kind, bool(of_variants)) for number, name, kind, of_variants in rows}


class _Writer:
    """One update. An item whose words are as they were, as after a change of price, is not written again."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._origins = _read_origins(connection)
        self._numbers = {field: number for number, field in read_fields(connection).items()}
        self._words: defaultdict[int, set[str]] = defaultdict(set)  # by field, for the vocabulary
        self._cell_terms = lru_cache(_CACHED_VALUES)(self._uncached_cell_terms)
        last = connection.execute("SELECT rowid FROM keywords ORDER BY rowid DESC LIMIT 1").fetchone()
        self._last_key = last[0] if last else 0
        self.has_changed = False  # whether any words have, or the set of keys may have

    def update(self, keys: list[int]) -> None:
        """Bring some items' terms up to date. The keys are sorted."""
        old = self._stored_terms(keys)
        new = dict(self._current_terms(keys))
        stale = [key for key in keys if old.get(key, "") != new.get(key)]
        self.has_changed |= bool(stale) or len(old) < len(keys)
        self._connection.executemany("DELETE FROM keywords WHERE rowid = ?", ((key,) for key in stale if key in old))
        self._connection.executemany(
            "INSERT INTO keywords (rowid, terms) VALUES (?, ?)", ((key, new[key]) for key in stale if new.get(key))
        )
        if stale:  # else all the words are there already
            self._connection.executemany(
                "INSERT OR IGNORE INTO keyword_vocabulary VALUES (?, ?)",
                sorted((word, field) for field, words in self._words.items() for word in words if not has_digit(word)),
            )
        self._words.clear()

    def _stored_terms(self, keys: list[int]) -> dict[int, str]:
        if keys[0] > self._last_key:
            return {}
        return dict(
            self._connection.execute(f"SELECT rowid, terms FROM keywords WHERE rowid {_AMONG_KEYS}", (to_json(keys),))
        )

    def _current_terms(self, keys: list[int]) -> Iterator[tuple[int, str]]:
        of_variants = self._variant_terms(keys)
        rows = self._connection.execute(
            f"SELECT key, source, id, location, metadata, captions FROM catalogue WHERE key {_AMONG_KEYS}",
            (to_json(keys),),
        ).fetchall()
        for key, source, item_id, location, metadata, captions in rows:
            terms = self._item_terms(self._origins[source], to_text(item_id), to_text(location), metadata, captions)
            yield key, terms + of_variants.get(key, "")

    def _item_terms(self, origin: Origin, item_id: str, location: str, metadata: str, captions: str) -> str:
        values = [] if metadata == "{}" else list(cells(json.loads(metadata)))
        terms = [self._cell_terms(name, text, origin.is_folder, False) for name, text in values]
        if captions != "[]":
            in_columns = {text for _, text in values}
            terms += [self._terms(CAPTIONS, text) for text in json.loads(captions) if text not in in_columns]
        if item_id != location and is_searched_id(item_id):
            terms.append(self._terms(ID, item_id))
        terms += [self._terms(PATH, name) for name in path_names(location, origin.root)]
        return "".join(terms)

    def _variant_terms(self, keys: list[int]) -> dict[int, str]:
        """Return, for the items of these items' products, the terms of the variants that each one shows."""
        if not self._connection.execute("SELECT 1 FROM variants").fetchone():
            return {}
        rows = self._connection.execute(
            f"""SELECT id, source, metadata, pictures FROM variants
            WHERE (id, source) IN (SELECT id, source FROM items WHERE key {_AMONG_KEYS}) ORDER BY id, source, number""",
            (to_json(keys),),
        )
        terms: dict[int, str] = {}
        for product, variants in itertools.groupby(rows, lambda row: row[:2]):
            _, _, metadata, own_pictures = zip(*variants, strict=True)
            for key, values in _shown_values(self._connection, product, metadata, own_pictures):
                own = "".join(self._cell_terms(name, text, False, True) for name, text in values)
                terms[key] = terms.get(key, "") + own
        return terms

    def _uncached_cell_terms(self, name: str, text: str, is_folder: bool, of_variants: bool) -> str:
        field = column_field(name, text, is_folder=is_folder, of_variants=of_variants)
        return self._terms(field, text) if field else ""

    def _terms(self, field: KeywordField, text: str) -> str:
        """Return a value's terms, each with a space after it."""
        words, whole = value_words(text)
        if not words:
            return ""
        number = self._numbers.get(field) or self._add_field(field)
        self._words[number].update(words)
        start = term(number, "")
        terms = start + f" {start}".join(dict.fromkeys(words))
        return f"{terms} {term(number, whole, is_whole=True)} " if whole else f"{terms} "

    def _add_field(self, field: KeywordField) -> int:
        number = len(self._numbers) + 1
        self._connection.execute(
            "INSERT INTO keyword_fields VALUES (?, ?, ?, ?)",
            (number, to_blob(field.name), field.kind, field.of_variants),
        )
        self._numbers[field] = number
        return number


def _shown_values(
    connection: sqlite3.Connection, product: tuple[bytes, int], metadata: Sequence[str], own_pictures: Sequence[str]
) -> Iterator[tuple[int, Iterable[tuple[str, str]]]]:
    """Yield the key of each of a product's items with the values of a group of variants that it shows."""
    rows = connection.execute("SELECT location, box, key FROM items WHERE (id, source) = (?, ?) ORDER BY key", product)
    pictures = {(to_text(location), box): key for location, box, key in rows}
    keys = list(pictures.values())
    assignment = assign_pictures(pictures, own_pictures)
    groups: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
    for group, columns in zip(assignment.variant_groups, metadata, strict=True):
        groups[group] += cells(json.loads(columns))
    for group, values in groups.items():
        distinct = dict.fromkeys(values)
        for picture in assignment.group_pictures[group][: 1 + _MAX_COPIES // (1 + len(distinct))]:
            yield keys[picture], distinct


def _read_origins(connection: sqlite3.Connection) -> dict[int, Origin]:
    origins = {}
    for source, kind, stored, settings in connection.execute("SELECT id, kind, location, settings FROM sources"):
        location = to_text(stored) if stored else ""
        folder = os.path.dirname(location) if kind in ("table", "vectors") else location
        root = json.loads(settings)["options"].get("root") or folder
        separator = "/" if is_url(root) else os.sep
        origins[source] = Origin(root and root.rstrip(separator) + separator, is_folder=kind in ("folder", "files"))
    return origins
