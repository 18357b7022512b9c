"""Errors that a user can act on. Each message names the thing, the cause and the way out."""

import difflib
from collections.abc import Iterable


class LookalikeError(Exception):
    """The job could not be done."""


class UsageError(LookalikeError, ValueError):
    """The call itself is wrong, whatever the data."""


class PictureError(LookalikeError):
    """One picture cannot be read. Bulk jobs skip it and go on."""


class SourceError(LookalikeError):
    """A folder or table cannot be read."""


class ModelError(LookalikeError):
    """A model cannot be had, or cannot do what was asked."""


class CollectionError(LookalikeError):
    """A collection is missing, busy, damaged or made with another model."""


class MissingItemError(CollectionError):
    """No item has that id, key or path."""


class ConflictError(CollectionError):
    """The collection is sound, but its present state does not allow this."""


class TooLargeError(LookalikeError):
    """An input is past a stated limit."""


class FilterError(LookalikeError):
    """A filter does not fit the collection's columns."""


def cause(error: BaseException) -> str:
    """Another library's error as one line."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or nothing."""
    spellings = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""
