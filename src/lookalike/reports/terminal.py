"""Tables and reports as plain text for a terminal."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from lookalike.reports.text import printable


def display_width(text: str) -> int:
    """Return how many of a terminal's cells the text takes."""
    return sum(map(_character_width, text))


def text_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield a line for each row, with the columns aligned and users' text made printable."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [cell + " " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        yield "  ".join(padded).rstrip()


def bullets(sentences: Iterable[str]) -> list[str]:
    """Return a line for each sentence, as a list with dashes."""
    return [f"- {sentence}" for sentence in sentences]


def join_paragraphs(paragraphs: Iterable[Iterable[str]]) -> str:
    """Join paragraphs of lines into printable text, with a blank line between them. Empty ones are left out."""
    texts = ["\n".join(map(printable, lines)) for lines in paragraphs]
    return "\n\n".join(text for text in texts if text)


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    is_wide = unicodedata.east_asian_width(character) in ("W", "F")
    return 2 if is_wide else 1
