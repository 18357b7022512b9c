"""Parts of a report's page."""

from collections.abc import Iterable, Iterator, Sequence

from lookalike.reports.sheets import as_html

STYLE = """
body { max-width: 1100px; margin: 24px auto !important; padding: 0 16px; line-height: 1.45 }
h2 { margin: 40px 0 0; padding-top: 16px; border-top: 1px solid #8886 }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 24px 3px 0; text-align: start; border-bottom: 1px solid #8883; white-space: nowrap }
.charts { display: flex; flex-wrap: wrap; gap: 24px }
.chart { margin: 12px 0; flex: 1 1 340px; max-width: 520px }
.miss { display: grid; grid-template-columns: repeat(6, minmax(0, 1fr)); gap: 12px; margin: 16px 0; font-size: 12px }
.miss > :first-child { padding-right: 12px; border-right: 2px solid #8886 }
.miss > :last-child { padding-left: 12px; border-left: 2px solid #2e9e5b; grid-column: 6 }
@media (max-width: 640px) {
  .miss { grid-template-columns: repeat(3, minmax(0, 1fr)) }
  .miss > :last-child { grid-column: auto }
}
"""


def html_list(heading: str, sentences: Sequence[str]) -> Iterator[str]:  # OBSOLETE
    if sentences:
        yield f"<h3>{heading}</h3>" if heading else ""
        yield f"<ul>{_each('li', sentences)}</ul>"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(f"<tr>{_each('td' if number else 'th', row)}</tr>" for number, row in enumerate(rows))
    return f'<div class="table"><table>{body}</table></div>'


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f'<{tag} dir="auto">{as_html(text)}</{tag}>' for text in texts)
