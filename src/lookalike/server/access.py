"""Who may do what. The owner may do all. The public may search, and sees only what the shop has listed."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lookalike.errors import LookalikeError, UsageError
from lookalike.filtering.conditions import fold, parse_filter
from lookalike.images.formats import is_url
from lookalike.results import Match
from lookalike.store.schema import KEPT_PICTURES


class ForbiddenError(LookalikeError):
    """The token is good, but not for this."""


@dataclass(frozen=True)
class Access:
    token: str | None = None
    search_token: str | None = None
    columns: Sequence[str] = ()  # that the search token sees and filters by
    where: Sequence[str] = ()  # that it is held to
    origins: Sequence[str] = ()
    link: str = field(default_factory=lambda: secrets.token_urlsafe(24))  # the owner's too, until the server stops

    def __post_init__(self) -> None:
        if self.token and self.token == self.search_token:
            raise UsageError("LOOKALIKE_SEARCH_TOKEN is public, so it must differ from LOOKALIKE_TOKEN")
        if (self.columns or self.where) and not self.search_token:
            raise UsageError(
                "--public-column and --public-where are for the token in LOOKALIKE_SEARCH_TOKEN, which is not set"
            )
        if "path" in map(fold, self.columns) or "source" in map(fold, self.columns):
            raise UsageError("paths and sources are never public")

    def role_of(self, token: str) -> str | None:
        given = token.encode(errors="replace")
        for role, own in (("owner", self.link), ("owner", self.token), ("public", self.search_token)):
            if own and hmac.compare_digest(given, own.encode(errors="replace")):
                return role
        return None

    def signature(self, key: int | str) -> str:
        """An <img> sends no token, so a public thumbnail's address proves by itself that it was handed out."""
        secret = (self.search_token or self.link).encode(errors="replace")
        return hmac.new(secret, f"thumbnail {key}".encode(errors="replace"), hashlib.sha256).hexdigest()[:24]

    def public_filter(self, where: Sequence[str], group_by: str | None) -> list[Any]:
        """Conditions go on as mappings, so that none is read anew against the columns that are not listed."""
        conditions = parse_filter(where, self.columns)
        for name in [*(condition.column for condition in conditions), *filter(None, [group_by])]:
            if fold(name) not in map(fold, self.columns):
                raise ForbiddenError(f"this token filters and groups only by: {', '.join(self.columns) or 'nothing'}")
        if any(one.operator == "under" and is_a_place(one.operands[0]) for one in conditions):
            raise ForbiddenError("this token cannot filter by a path")
        return [*self.where, *({one.column: {one.operator: one.operands}} for one in conditions)]

    def shown(self, match: Match, is_public: bool) -> dict[str, Any]:
        thumbnail = f"/api/items/{match.key}/thumbnail"
        if not is_public:
            return vars(match) | {"thumbnail": thumbnail}
        listed = set(map(fold, self.columns))
        return {
            "id": str(match.key) if is_a_place(match.id) else match.id,
            "key": match.key,
            "score": match.score,
            "metadata": {name: value for name, value in match.metadata.items() if fold(name) in listed},
            "thumbnail": f"{thumbnail}?signature={self.signature(match.key)}",
        }


def is_a_place(name: str) -> bool:
    """An item that was given no id has its path for one."""
    return os.path.isabs(name) or is_url(name) or name.startswith(KEPT_PICTURES)
