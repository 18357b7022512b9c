"""Showing users' text and pictures safely: tables for a terminal, and self-contained HTML."""

import base64
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from lookalike.errors import UsageError

# Readable on white and on black. The first two differ also without red and green.
COLOURS = (
    *("#2f7ed8", "#e8820c", "#2e9e5b", "#d6403f", "#9467bd", "#a0694b"),
    *("#e377c2", "#17becf", "#b5b520", "#6a6fd6", "#00857a", "#b0306e"),
)


class Card(NamedTuple):
    thumbnail: bytes | None  # JPEG
    heading: str
    lines: list[str]
    tooltip: str
    text: str | None = None  # shown where there is no picture


def printable(text: str) -> str:
    """Users' text with control characters and undecodable bytes spelt out, for a terminal or a page."""
    unsafe = [(0, 0x1F), (0x7F, 0x9F), (0x2028, 0x202E), (0x2066, 0x2069), (0xD800, 0xDFFF)]
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if any(low <= ord(letter) <= high for low, high in unsafe) else letter for letter in text
    )


def short_path(path: str) -> str:
    """From the current folder on, if it lies there."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def destination(path: str | os.PathLike[str], *extensions: str) -> str:
    """Checked before the work, so that none is lost to a mistyped folder, and no dataset to a slip."""
    path = os.path.expanduser(path)
    if not path.lower().endswith(extensions):
        raise UsageError(f"cannot write {path}: its name must end in {' or '.join(extensions)}")
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write {path}: it must be a file in a folder that exists")
    return path


def width(text: str) -> int:
    """In a terminal's cells."""
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text
    )


def text_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)).rstrip()


def size(number: int) -> str:
    """Of so many bytes."""
    power = min(4, (len(str(number)) - 1) // 3)
    return f"{number / 1000**power:.{int(power > 1)}f} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"


def as_cell(text: str) -> str:
    """A spreadsheet would run it as a formula if it began with one of these signs."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_html(text: str) -> str:
    return escape(printable(text))


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def document(title: str, body: str, style: str = "") -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        f"<title>{as_html(title)}</title>"
        f"<style>body {{ font-family: system-ui, sans-serif; margin: 24px }} h1 {{ font-size: 22px }}{style}</style>"
        f'<body><h1 dir="auto">{as_html(title)}</h1>{body}</body></html>'
    )


def framed(page: str) -> str:
    """A whole page within a notebook's."""
    return f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts" style="width:100%;height:720px;border:0"></iframe>'


def grid(cards: Iterable[Card]) -> str:
    """Styles are inline, so that a notebook's own are left alone."""
    style = "display:grid;grid-template-columns:repeat(auto-fill,minmax(170px,1fr));gap:16px;font-size:13px"
    return f'<div style="{style}">{"".join(map(figure, cards)) or "No results."}</div>'


def figure(card: Card) -> str:
    frame = "width:100%;aspect-ratio:1;border-radius:6px;background:#8882"
    if card.thumbnail:
        picture = f'<img src="{data_url(card.thumbnail)}" alt="" style="{frame};object-fit:contain;display:block">'
    else:
        style = f"{frame};display:grid;place-items:center;box-sizing:border-box;padding:8px;overflow:auto"
        picture = f'<div dir="auto" style="{style}">{as_html(card.text or "cannot be read now")}</div>'
    line = '<div dir="auto" style="overflow:hidden;text-overflow:ellipsis;white-space:nowrap">{}</div>'
    lines = "".join(line.format(as_html(text)) for text in card.lines)
    return (
        f'<figure title="{as_html(card.tooltip)}" style="margin:0;min-width:0">{picture}'
        f'<figcaption style="margin-top:6px"><b>{as_html(card.heading)}</b>{lines}</figcaption></figure>'
    )
