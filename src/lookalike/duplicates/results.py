"""What `duplicates` returns, as text, CSV and a page."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from lookalike.files import save_csv, write_whole
from lookalike.progress import count
from lookalike.reports import sheets
from lookalike.results import Skipped

KINDS = {
    "identical": "the same bytes",
    "copy": "the same photograph, edited",
    "similar": "another shot of the same scene",
}
_HEADER = ("group", "kind", "role", "path", "width", "height", "bytes", "reason")
_STYLE = "section { border-top: 1px solid #8886; margin-top: 20px } h2 { font-size: 16px } h2, p { margin: 8px 0 }"
_PAGE_GROUPS, _SHOWN_FILES = 1000, 12


class Duplicate(NamedTuple):
    path: str
    key: int | None  # None for a picture that is not in the collection
    bytes: int
    width: int | None
    height: int | None
    digest: Any
    sources: set[int]
    held_by: str | None  # why it is never moved

    @property
    def described(self) -> str:
        return ", ".join(
            [f"{self.width}×{self.height}"] * bool(self.width) + [sheets.size(self.bytes)] * bool(self.bytes)
        )


@dataclass(frozen=True)
class Group:
    kind: str
    files: list[Duplicate]  # the best first
    reason: str  # why that is the best

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def bytes(self) -> int:
        """Of all but the best."""
        return sum(file.bytes for file in self.files[1:])

    def as_dict(self) -> dict[str, Any]:
        files = [{name: getattr(file, name) for name in Duplicate._fields[:5]} for file in self.files]
        return {"kind": self.kind, "paths": self.paths, "reason": self.reason, "bytes": self.bytes, "files": files}


@dataclass(frozen=True)
class Duplicates:
    groups: list[Group]
    pictures: int  # distinct ones in the collection
    compared: int  # pairs that had no stored verdict
    skipped: list[Skipped]
    against: str | None
    thumbnail: Callable[[bytes, str], bytes | None] = field(repr=False, compare=False)

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, place: int) -> Group:
        return self.groups[place]

    def as_dict(self) -> dict[str, Any]:
        return {
            "groups": [group.as_dict() for group in self.groups],
            "bytes": 0 if self.against else sum(group.bytes for group in self.groups if group.kind != "similar"),
            "pictures": self.pictures,
            "compared": self.compared,
            "skipped": list(map(asdict, self.skipped)),
        }

    def summary(self) -> list[str]:
        if not self.groups:
            return [
                f"No duplicates{f' of {self.against}' * bool(self.against)} among {count(self.pictures, 'picture')}."
            ]
        lines = []
        for kind, meaning in KINDS.items():
            if groups := [group for group in self.groups if group.kind == kind]:
                extras, size = sum(len(group.files) - 1 for group in groups), sum(group.bytes for group in groups)
                found = f"{count(len(groups), 'group')}, {count(extras, 'extra file')}, {sheets.size(size)} to save"
                lines.append(f"{kind} ({meaning}): {count(len(groups), 'picture') if self.against else found}")
        return lines

    def __str__(self) -> str:
        here, rows = os.path.join(os.getcwd(), ""), []
        for number, group in enumerate(self.groups, 1):
            for place, file in enumerate(group.files[:_SHOWN_FILES]):
                lead = (str(number), group.kind) if not place else ("", "")
                why = group.reason if not place and not self.against else ""
                rows.append((*lead, self._role(file, place), file.path.removeprefix(here), file.described, why))
            if len(group.files) > _SHOWN_FILES:
                rows.append(("", "", "", f"and {len(group.files) - _SHOWN_FILES:,} more", "", ""))
        return "\n".join([*sheets.text_table(rows), *[""] * bool(rows), *map(sheets.printable, self.summary())])

    def csv(self) -> str:
        writer = csv.writer(out := io.StringIO())
        writer.writerow(_HEADER)
        for number, group in enumerate(self.groups, 1):
            for place, file in enumerate(group.files):
                sizes = file.width, file.height, file.bytes
                writer.writerow(
                    [
                        number,
                        group.kind,
                        self._role(file, place),
                        sheets.as_cell(file.path),
                        *sizes,
                        group.reason * (not place),
                    ]
                )
        return out.getvalue()

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """A table that is not an earlier list of duplicates is never overwritten."""
        save_csv(path, self.csv(), may_replace=True)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.html().encode())

    def html(self) -> str:
        """A self-contained page with the groups side by side."""
        parts = [f"<p>{sheets.as_html(line)}</p>" for line in self.summary()]
        for number, group in enumerate(self.groups[:_PAGE_GROUPS], 1):
            cards = (
                sheets.Card(
                    self.thumbnail(file.digest, file.path),
                    self._role(file, place),
                    [os.path.basename(file.path), file.described, os.path.basename(os.path.dirname(file.path)) + "/"],
                    file.path,
                )
                for place, file in enumerate(group.files[:_SHOWN_FILES])
            )
            more = f" And {len(group.files) - _SHOWN_FILES:,} more." * (len(group.files) > _SHOWN_FILES)
            why = "" if self.against else f"Keep the first: {group.reason}. Saves {sheets.size(group.bytes)}."
            parts.append(f"<section><h2>{number}. {group.kind}</h2><p>{why}{more}</p>{sheets.grid(cards)}</section>")
        if len(self.groups) > _PAGE_GROUPS:
            parts.append(f"<p>And {len(self.groups) - _PAGE_GROUPS:,} more groups, which the CSV lists.</p>")
        return sheets.document(
            f"Duplicates of {self.against}" if self.against else "Duplicates", "".join(parts), _STYLE
        )

    def _repr_html_(self) -> str:
        return sheets.framed(self.html())

    def _role(self, file: Duplicate, place: int) -> str:
        if self.against:
            return "checked" if file.key is None else "indexed"
        return "extra" if place else "keep"


@dataclass
class Moves:
    moved: list[tuple[str, str]] = field(default_factory=list)  # from and to, sidecars too
    left: list[Skipped] = field(default_factory=list)
    bytes: int = 0

    def as_dict(self) -> dict[str, Any]:
        moved = [{"from": origin, "to": target} for origin, target in self.moved]
        return {"moved": moved, "left": list(map(asdict, self.left)), "moved_bytes": self.bytes}
