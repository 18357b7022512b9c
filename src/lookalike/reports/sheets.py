"""Showing users' text and pictures safely."""

from collections.abc import Iterable
from html import escape

from lookalike.reports.csv_cells import escape_cell as as_cell  # noqa: F401  # MOVED
from lookalike.reports.html import Card as Card  # MOVED
from lookalike.reports.html import data_url as data_url  # MOVED
from lookalike.reports.output_paths import check_output_path as destination  # noqa: F401  # MOVED
from lookalike.reports.terminal import display_width as width  # noqa: F401  # MOVED
from lookalike.reports.terminal import text_table as text_table  # MOVED
from lookalike.reports.text import format_bytes as size  # noqa: F401  # MOVED
from lookalike.reports.text import printable as printable  # MOVED
from lookalike.reports.text import short_path as short_path  # MOVED


def as_html(text: str) -> str:  # OBSOLETE
    return escape(printable(text))


def document(title: str, body: str, style: str = "") -> str:  # OBSOLETE
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        f"<title>{as_html(title)}</title>"
        f"<style>body {{ font-family: system-ui, sans-serif; margin: 24px }} h1 {{ font-size: 22px }}{style}</style>"
        f'<body><h1 dir="auto">{as_html(title)}</h1>{body}</body></html>'
    )


def framed(page: str) -> str:  # OBSOLETE
    """A whole page within a notebook's."""
    return f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts" style="width:100%;height:720px;border:0"></iframe>'


def grid(cards: Iterable[Card]) -> str:  # OBSOLETE
    """Styles are inline, so that a notebook's own are left alone."""
    style = "display:grid;grid-template-columns:repeat(auto-fill,minmax(170px,1fr));gap:16px;font-size:13px"
    return f'<div style="{style}">{"".join(map(figure, cards)) or "No results."}</div>'


def figure(card: Card) -> str:  # OBSOLETE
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
