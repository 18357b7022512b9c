"""What a user may say about a table. A source remembers it."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from lookalike.errors import UsageError, suggestion

DECIMALS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")


class TableArguments(TypedDict, total=False):
    path_column: str | Sequence[str] | None
    path_template: str | None
    root: str | os.PathLike[str] | None
    id_column: str | None
    label_column: str | Sequence[str] | None  # several only for `evaluate`
    text_column: str | None
    list_column: str | Sequence[str] | None
    encoding: str | None
    sheet: str | None
    decimal: str | None
    date_order: str | None


@dataclass(frozen=True)
class TableOptions:
    path_column: Sequence[str] = ()
    path_template: str | None = None
    root: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    text_column: str | None = None
    list_column: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None


def given_options(arguments: TableArguments) -> dict[str, Any]:
    """The arguments that were given, checked and fit for JSON. An empty text clears a remembered one."""
    known = [option.name for option in fields(TableOptions)]
    given: dict[str, Any] = {}
    for name, value in arguments.items():
        if name not in known:
            raise UsageError(f"there is no option {name!r}.{suggestion(name, known)}")
        if value is not None and value != ():
            given[name] = value
    for name in given.keys() & {"path_column", "list_column"}:
        given[name] = list(filter(None, [given[name]] if isinstance(given[name], str) else given[name]))
    if given.get("root"):
        from lookalike.sources.locations import resolved  # which brings numpy, and `--help` loads this module

        given["root"] = resolved(given["root"])
    for name, allowed in (("decimal", DECIMALS), ("date_order", DATE_ORDERS)):
        if given.get(name) and given[name] not in allowed:
            raise UsageError(f"{name} is {' or '.join(allowed)}, not {given[name]!r}")
    try:
        codecs.lookup(given.get("encoding") or "utf-8")
    except LookupError:
        raise UsageError(f"there is no encoding {given['encoding']!r}: try cp1252 or utf-16") from None
    if given.get("path_column") and given.get("path_template"):
        raise UsageError("give --path-column or --path-template, not both")
    if given.keys() & {"path_column", "path_template"}:
        given = {"path_column": [], "path_template": None} | given  # each replaces a remembered other
    return given
