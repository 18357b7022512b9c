"""What `duplicates` returns, and its forms as text, CSV and a page."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from lookalike.files import save_csv
from lookalike.progress import count
from lookalike.reports.csv_cells import escape_cell
from lookalike.reports.html import Card, HtmlReport, render
from lookalike.reports.terminal import join_paragraphs, text_table
from lookalike.reports.text import format_bytes, short_path
from lookalike.results import Skipped

KINDS = {
    "identical": "the same bytes",
    "copy": "the same photograph, edited",
    "similar": "another shot of the same scene",
}
_CSV_HEADER = ("group", "kind", "role", "path", "width", "height", "bytes", "reason")
_MAX_GROUPS_ON_A_PAGE = 1000
_MAX_FILES_SHOWN = 12


class Duplicate(NamedTuple):
    """A file in a group."""

    path: str
    key: int | None  # None for a picture that is not in the collection
    bytes: int
    width: int | None
    height: int | None
    digest: Any
    sources: set[int]
    unmovable_reason: str | None

    def describe_size(self) -> str:
        """Give its pixels and its bytes, as far as they are known."""
        parts = []
        if self.width:
            parts.append(f"{self.width}×{self.height}")
        if self.bytes:
            parts.append(format_bytes(self.bytes))
        return ", ".join(parts)

    def as_dict(self) -> dict[str, Any]:
        return {"path": self.path, "key": self.key, "bytes": self.bytes, "width": self.width, "height": self.height}


@dataclass(frozen=True)
class Group:
    """Files that are duplicates of one another."""

    kind: str
    files: list[Duplicate]  # the best first
    reason: str  # why that is the best

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def bytes(self) -> int:
        """The size of all files but the best."""
        return sum(file.bytes for file in self.files[1:])

    def as_dict(self) -> dict[str, Any]:
        files = [file.as_dict() for file in self.files]
        return {"kind": self.kind, "paths": self.paths, "reason": self.reason, "bytes": self.bytes, "files": files}


@dataclass(frozen=True)
class Duplicates(HtmlReport):
    """The groups that were found. It is also a sequence of them."""

    groups: list[Group]
    pictures: int  # distinct ones in the collection
    compared: int  # pairs that had no stored verdict
    skipped: list[Skipped]
    against: str | None  # names the pictures that were checked against the collection
    thumbnail: Callable[[bytes, str], bytes | None] = field(repr=False, compare=False)

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, position: int) -> Group:
        return self.groups[position]

    def __str__(self) -> str:
        rows = [row for number, group in enumerate(self.groups, 1) for row in self._text_rows(number, group)]
        return join_paragraphs([list(text_table(rows)), self.summary()])

    def as_dict(self) -> dict[str, Any]:
        return {
            "groups": [group.as_dict() for group in self.groups],
            "bytes": 0 if self.against else sum(group.bytes for group in self.groups if group.kind != "similar"),
            "pictures": self.pictures,
            "compared": self.compared,
            "skipped": list(map(asdict, self.skipped)),
        }

    def summary(self) -> list[str]:
        """Return a line for each kind of group that was found."""
        if not self.groups:
            subject = f"duplicates of {self.against}" if self.against else "duplicates"
            return [f"No {subject} among {count(self.pictures, 'picture')}."]
        lines = []
        for kind, meaning in KINDS.items():
            groups = [group for group in self.groups if group.kind == kind]
            if groups:
                lines.append(f"{kind} ({meaning}): {self._describe_totals(groups)}")
        return lines

    def csv(self) -> str:
        """Return a table with a row for each file."""
        out = io.StringIO()
        writer = csv.writer(out)
        writer.writerow(_CSV_HEADER)
        for number, group in enumerate(self.groups, 1):
            for file in group.files:
                role = self._role(group, file)
                reason = group.reason if file is group.files[0] else ""
                path = escape_cell(file.path)
                writer.writerow([number, group.kind, role, path, file.width, file.height, file.bytes, reason])
        return out.getvalue()

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write that table. A file that is not an earlier list of duplicates is never overwritten."""
        save_csv(path, self.csv(), may_replace=True)

    def html(self) -> str:
        """Return a self-contained page with each group's files side by side."""
        shown = self.groups[:_MAX_GROUPS_ON_A_PAGE]
        return render(
            "duplicates.html",
            title=f"Duplicates of {self.against}" if self.against else "Duplicates",
            summary=self.summary(),
            sections=((group, self._cards(group)) for group in shown),
            gives_advice=not self.against,
            groups_left_out=len(self.groups) - len(shown),
        )

    def _describe_totals(self, groups: list[Group]) -> str:
        if self.against:
            return count(len(groups), "picture")
        extras = sum(len(group.files) - 1 for group in groups)
        size = format_bytes(sum(group.bytes for group in groups))
        return f"{count(len(groups), 'group')}, {count(extras, 'extra file')}, {size} to save"

    def _text_rows(self, number: int, group: Group) -> Iterator[list[str]]:
        def file_cells(file: Duplicate) -> list[str]:
            return [self._role(group, file), short_path(file.path), file.describe_size()]

        best, *extras = group.files[:_MAX_FILES_SHOWN]
        yield [str(number), group.kind, *file_cells(best), "" if self.against else group.reason]
        for file in extras:
            yield ["", "", *file_cells(file), ""]
        if len(group.files) > _MAX_FILES_SHOWN:
            yield ["", "", "", f"and {len(group.files) - _MAX_FILES_SHOWN:,} more", "", ""]

    def _cards(self, group: Group) -> list[Card]:
        cards = []
        for file in group.files[:_MAX_FILES_SHOWN]:
            folder, name = os.path.split(file.path)
            lines = [name, file.describe_size(), os.path.basename(folder) + "/"]
            cards.append(Card(self.thumbnail(file.digest, file.path), self._role(group, file), lines, file.path))
        return cards

    def _role(self, group: Group, file: Duplicate) -> str:
        if self.against:
            return "checked" if file.key is None else "indexed"
        return "keep" if file is group.files[0] else "extra"


@dataclass
class Moves:
    """What moving duplicates aside, or back, has done."""

    moved: list[tuple[str, str]] = field(default_factory=list)  # from and to, sidecars too
    left: list[Skipped] = field(default_factory=list)
    bytes: int = 0

    def as_dict(self) -> dict[str, Any]:
        moved = [{"from": origin, "to": target} for origin, target in self.moved]
        return {"moved": moved, "left": list(map(asdict, self.left)), "moved_bytes": self.bytes}
