"""`lookalike search`."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_json, print_notice, print_table
from lookalike.errors import UsageError
from lookalike.progress import log
from lookalike.reports.terminal import display_width
from lookalike.reports.text import short_path

if TYPE_CHECKING:
    from lookalike.results import Results

_MAX_CELL_LENGTH = 40  # characters of a value that the table shows


@click.command("search")
@click.argument("terms", nargs=-1, metavar="QUERY...")
@options.collection_option
@click.option("-k", default=10, type=click.IntRange(1), metavar="N", help="How many results. Default: 10.")
@click.option("--not", "unlike", multiple=True, metavar="QUERY", help="Less like this. May repeat.")
@click.option("--text", "texts", multiple=True, help="Words, even if they look like a file name or a weight.")
@click.option("--item", "items", multiple=True, metavar="ID", help="Something in the collection, as a query.")
@click.option(
    "--queries", "batch", metavar="FILE", help="Search by each line of a text, each `query` of a table, or each vector."
)
@click.option("--box", metavar="X1,Y1,X2,Y2", help="Use only this part of the query's picture, in pixels.")
@click.option(
    "--where",
    multiple=True,
    metavar="FILTER",
    help="colour=Black, 'price<100', 'size in S,M', 'taken>=2024-06', 'path under photos/trip'. May repeat.",
)
@click.option("--group-by", metavar="COLUMN", help="One result for each value. Default: id.")
@click.option("--min-score", type=float, help="Leave out results with a lower cosine.")
@click.option("--rerank", is_flag=True, help="Re-order the top 10 by their patches. For one picture; slower.")
@click.option("--paths", is_flag=True, help="Print bare paths, one a line.")
@click.option("-0", "--null", is_flag=True, help="Print bare paths that end in NUL, for xargs -0.")
@click.option("--show", is_flag=True, help="Open the results as a contact sheet in the browser.")
@options.device_option
@options.output_options
def command(
    terms: tuple[str, ...],
    texts: tuple[str, ...],
    items: tuple[str, ...],
    batch: str | None,
    unlike: tuple[str, ...],
    paths: bool,
    null: bool,
    show: bool,
    box: Any,
    rerank: bool,
    device: str | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Rank the collection by words or by a picture.

    A QUERY is text, a picture's path or URL, or - for a picture on standard input. Several are combined,
    and ^ gives one a weight:

    \b
      lookalike search shoe.jpg "red^2" --not sandals
    """
    from lookalike.cli.query_arguments import parse_term, read_queries
    from lookalike.search.queries import Item, Query

    if as_json and (paths or null):
        raise UsageError("give --json or --paths, not both")
    queries = [*map(parse_term, terms), *map(Query, texts), *(Query(Item(name)) for name in items)]
    unlike_queries = list(map(parse_term, unlike))
    collection = options.open_collection(device)
    if batch:
        if any([queries, paths, null, show, box, rerank]):
            raise UsageError("--queries goes with no other query, and not with --paths, --show, --box or --rerank")
        names, many = read_queries(batch)
        _print_many(names, collection.search_many(many, unlike=unlike_queries, **arguments), as_json)
        return
    if len(terms) > 1 and all(term.isalpha() and not os.path.isfile(term) for term in terms):
        log.warning('Each word is a query of its own. For one phrase, quote it: "%s"', " ".join(terms))
    results = collection.search(queries, unlike=unlike_queries, box=box, rerank=rerank, **arguments)
    if as_json:
        print_json(results.as_dict())
    elif paths or null:
        ending = b"\0" if null else b"\n"
        sys.stdout.buffer.writelines(os.fsencode(match.path) + ending for match in results)
        sys.stdout.buffer.flush()
    elif results:
        _print_results(results)
    else:
        print_notice("No results")
    if show:
        _show(results, " + ".join(terms + texts + items) + "".join(f" − {term}" for term in unlike))


def _print_many(names: list[str], found: list["Results"], as_json: bool) -> None:
    answers = list(zip(names, found, strict=True))
    if as_json:
        print_json({"queries": [{"query": name, **results.as_dict()} for name, results in answers]})
        return
    rows = [(_cell(name), f"{match.score:.3f}", short_path(match.id)) for name, results in answers for match in results]
    print_table([("query", "score", "id"), *rows])


def _print_results(results: "Results") -> None:
    """Print scores and paths, then as many other columns as the terminal has room for."""
    columns = [["score", *(f"{match.score:.3f}" for match in results)]]
    if any(match.id != match.path for match in results):
        columns.append(["id", *(short_path(match.id) for match in results)])
    if any(match.path for match in results):
        columns.append(["path", *(short_path(match.path) for match in results)])
    if any(match.box for match in results):
        columns.append(["box", *(str(match.box or "") for match in results)])
    room = shutil.get_terminal_size((160, 24)).columns - sum(map(_column_width, columns))
    for name in dict.fromkeys(name for match in results for name in match.metadata):
        column = [_cell(name), *(_cell(match.metadata.get(name, "")) for match in results)]
        needed = _column_width(column)
        if needed <= room:
            columns.append(column)
            room -= needed
    print_table(list(zip(*columns, strict=True)))


def _column_width(column: list[str]) -> int:
    return max(map(display_width, column)) + 2  # with the gap after it


def _cell(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"


def _show(results: "Results", title: str) -> None:
    import tempfile
    import webbrowser

    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="lookalike-", suffix=".html", delete=False) as page:
        page.write(results.contact_sheet(title))
    print_notice(f"Contact sheet: {page.name}")
    webbrowser.open(Path(page.name).as_uri())
