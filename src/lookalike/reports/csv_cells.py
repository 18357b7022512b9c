"""Users' text as the cells of a CSV file that a spreadsheet may open."""

from lookalike.reports.text import printable

_FORMULA_SIGNS = ("=", "+", "-", "@")


def escape_cell(text: str) -> str:
    """Return the text made printable, with an apostrophe in front if a spreadsheet would run it as a formula."""
    text = printable(text)
    if text.lstrip().startswith(_FORMULA_SIGNS):
        return f"'{text}"
    return text
