"""Finding the pictures that an `Item` or a `Match` stands for."""

import os

from lookalike.errors import MissingItemError
from lookalike.results import Match
from lookalike.search.queries import Item
from lookalike.store.database import Database
from lookalike.store.items import keys_with_id, required_item


def picture_keys(db: Database, item: Item | Match) -> list[int]:
    """Return the item's own key, unchecked, or else those of its product's pictures, if there are any.

    A file that was given no id has its absolute path for one, so a relative path finds it too.
    """
    if item.key:
        return [item.key]
    return keys_with_id(db, item.id) or keys_with_id(db, os.path.abspath(item.id))


def required_keys(db: Database, item: Item | Match) -> list[int]:
    """Return the same keys, all of which exist, or raise."""
    if item.key:
        return [required_item(db, item.key).key]
    if keys := picture_keys(db, item):
        return keys
    raise missing_item(item)


def missing_item(item: Item | Match) -> MissingItemError:
    """Return the error for an item that is not in the collection."""
    return MissingItemError(f"no item has the key {item.key}" if item.key else f"no item has the id {item.id!r}")
