"""Contact sheets: pictures with their captions as self-contained HTML."""

import base64
from collections.abc import Iterable
from html import escape
from typing import NamedTuple


class Card(NamedTuple):
    thumbnail: bytes | None  # JPEG
    heading: str
    lines: list[str]
    tooltip: str


def printable(text: str) -> str:
    """Users' text with control characters and undecodable bytes spelt out, for a terminal or a page."""
    unsafe = [(0, 0x1F), (0x7F, 0x9F), (0x2028, 0x202E), (0x2066, 0x2069), (0xD800, 0xDFFF)]
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if any(low <= ord(letter) <= high for low, high in unsafe) else letter
        for letter in text
    )


def grid(cards: Iterable[Card]) -> str:
    """Styles are inline, so that a notebook's own are left alone."""
    style = "display:grid;grid-template-columns:repeat(auto-fill,minmax(170px,1fr));gap:16px;font-size:13px"
    return f'<div style="{style}">{"".join(map(_figure, cards)) or "No results."}</div>'


def page(title: str, cards: Iterable[Card]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        f'<title>{_text(title)}</title><body style="font-family:system-ui,sans-serif;margin:24px">'
        f'<h1 dir="auto" style="font-size:20px">{_text(title)}</h1>{grid(cards)}</body></html>'
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _figure(card: Card) -> str:
    frame = "width:100%;aspect-ratio:1;border-radius:6px;background:#8882"
    if card.thumbnail:
        source = f"data:image/jpeg;base64,{base64.b64encode(card.thumbnail).decode()}"
        picture = f'<img src="{source}" alt="" style="{frame};object-fit:contain;display:block">'
    else:
        picture = f'<div style="{frame};display:grid;place-items:center">cannot be read now</div>'
    line = '<div dir="auto" style="overflow:hidden;text-overflow:ellipsis;white-space:nowrap">{}</div>'
    lines = "".join(line.format(_text(text)) for text in card.lines)
    return (
        f'<figure title="{_text(card.tooltip)}" style="margin:0;min-width:0">{picture}'
        f'<figcaption style="margin-top:6px"><b>{_text(card.heading)}</b>{lines}</figcaption></figure>'
    )
