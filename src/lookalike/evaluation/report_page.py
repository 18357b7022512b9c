"""A report as one self-contained HTML page."""

from collections.abc import Iterable, Iterator, Sequence

from lookalike.evaluation import charts
from lookalike.evaluation.advice import best_of, by_task
from lookalike.evaluation.reports import Report, breakdown_table, figures_table
from lookalike.evaluation.runs import Miss, Run
from lookalike.reports.sheets import as_html, document, figure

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


def page(report: Report) -> str:
    parts = [*html_list("Advice", report.advice), *html_list("The data", report.notes)]
    for rivals in by_task(report.runs):
        parts += _section(report, rivals)
    return document(f"Retrieval on {report.title}", "".join(parts), STYLE)


def _section(report: Report, rivals: Sequence[Run]) -> Iterator[str]:
    best = best_of(rivals)
    yield f"<h2>{best.task}</h2><p>{as_html(best.description)}. In brackets: 95% intervals.</p>"
    yield html_table(figures_table(rivals))
    yield from html_list("", list(report.remarks(rivals)))
    yield '<div class="charts">' + charts.recall_curves({run.model: run.evidence.curve for run in rivals})
    for run in rivals:
        scores, threshold = (
            (run.evidence.best_correct, run.evidence.best_wrong),
            run.threshold.score if run.threshold else None,
        )
        yield charts.score_distributions(f"Share of queries by score: {run.model}", *scores, threshold)
    yield "</div>"

    of_best = f": {as_html(best.model)}"
    for column in best.breakdown:
        yield f"<h3>By {as_html(column)}, weakest first{of_best}</h3>{html_table(breakdown_table(best, column))}"
    if best.evidence.confused:
        rows = [[asked, found, f"{times:,}"] for asked, found, times in best.evidence.confused]
        yield f"<h3>Most confused{of_best}</h3>{html_table([['query', 'top result', 'times'], *rows])}"
    if best.evidence.worst:
        yield f"<h3>Worst queries{of_best}</h3><p>The query, what it found, and what it should have found.</p>"
        yield from (_miss(report, best.task, miss) for miss in best.evidence.worst)


def _miss(report: Report, task: str, miss: Miss) -> str:
    def shown(row: int, side: str, heading: str) -> str:
        return figure(report.card(row, side == "text")._replace(heading=heading))

    asks, answers = task.split("-to-")
    cards = [shown(miss.query, asks, "query")]
    cards += (shown(hit.row, answers, f"{'✓' if hit.is_correct else '✗'} {hit.score:.3f}") for hit in miss.found)
    cards.append(shown(miss.wanted.row, answers, f"✓ {miss.wanted.score:.3f}, rank {miss.rank:,}"))
    return f'<div class="miss">{"".join(cards)}</div>'


def html_list(heading: str, sentences: Sequence[str]) -> Iterator[str]:
    if sentences:
        yield f"<h3>{heading}</h3>" if heading else ""
        yield f"<ul>{_each('li', sentences)}</ul>"


def html_table(rows: Sequence[Sequence[str]]) -> str:
    body = "".join(f"<tr>{_each('td' if number else 'th', row)}</tr>" for number, row in enumerate(rows))
    return f'<div class="table"><table>{body}</table></div>'


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f'<{tag} dir="auto">{as_html(text)}</{tag}>' for text in texts)
