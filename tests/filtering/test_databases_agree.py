"""A filter keeps the same items in a local index, in a vector database and in a plain loop."""

import json
import operator
import os
import random
import sqlite3
from contextlib import closing
from datetime import datetime
from functools import partial

import pytest
from indexes.conftest import milvus, url_of, weaviate  # noqa: F401
from samples import clustered

from lookalike.filtering import operators
from lookalike.filtering.tree import And, GroupIn, Not
from lookalike.indexes.remote import client, rows

QUERY = clustered(1, 24)[0]
KINDS = ["flat", "qdrant", "milvus", "weaviate"]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBERS = [-3, -0.5, 0, 1, 2.5, 40, 41, 10**12]
WORDS = ["Red", "red", "navy blue", "Straße", "紅", "a/b", "A/b/c", "ab", "2024-06-30", "40"]
LISTS = ("sizes", "tags")
PERIOD_LENGTHS = {1: len("2024"), 2: len("2024-06"), 3: len("2024-06-30"), 5: len("2024-06-30T18:00"), 6: None}


def random_moment(rng):
    """From so few that they often share a year, a month, a day or a minute. Half are at midnight."""
    day = (rng.choice([987, 2023, 2024]), rng.choice([1, 6, 12]), rng.choice([1, 30]))
    time = (rng.choice([0, 23]), rng.choice([0, 59]), rng.choice([0, 59]))
    return datetime(*day, *rng.choice([(), time]))


def random_items(rng, how_many):
    """Each product's variants, and each variant's values by column: none, one, or in a list several.

    In some columns a product's variants agree, and in the others each has its own value.
    """
    items = {}
    for number in range(how_many):
        draws = {
            "day": lambda: random_moment(rng),
            "size": lambda: rng.choice(NUMBERS),
            "word": lambda: rng.choice(WORDS),
            "sizes": lambda: rng.choice(NUMBERS),
            "tags": lambda: rng.choice(NUMBERS + WORDS),
            "new": lambda: rng.random() < 0.5,
            "mixed": partial(rng.choice, NUMBERS if number % 2 else WORDS),
        }
        variants = [
            {
                column: [draw() for _ in range(rng.choice([0, 1, 1, 2, 3] if column in LISTS else [0, 1, 1, 1]))]
                for column, draw in draws.items()
            }
            for _ in range(rng.choice([1, 2, 3, 4]))
        ]
        shared = {column: variants[0][column] for column in rng.sample(list(draws), rng.choice([0, 3, 5]))}
        items[f"item{number}"] = [
            cells | shared | {"sku": f"v{number}-{place}", "picture": f"{rng.choice([0, 0, 1, 2])}.png"}
            for place, cells in enumerate(variants)
        ]
    return items


def index_items(collection, items, photos, rng):
    """A row is a variant. `mixed` is a number column in one source and a text column in the other."""
    tables = {"even": [], "odd": []}
    for number, (name, variants) in enumerate(items.items()):
        for cells in variants:
            row = {"id": name, "path": photos / cells["picture"], "sku": cells["sku"]}
            row |= {column: cells[column] for column in LISTS}
            row |= {column: value for column in ("size", "word", "new", "mixed") for value in cells[column]}
            for day in cells["day"]:
                row["day"] = day.isoformat() + rng.choice(["", "", "+02:00", ".5"])
            tables["odd" if number % 2 else "even"].append(row)
    for source, table in tables.items():
        rng.shuffle(table)
        collection.index(table, name=source)


def random_condition(rng, items):
    """Return a condition, and a test of a variant's values that means the same."""
    column = rng.choice(["day", "day", "day", "size", "sizes", "word", "tags", "new", "mixed"])
    seen = [value for variants in items.values() for cells in variants for value in cells[column]]
    if column in ("day", "size", "sizes") and rng.random() < 0.5:
        sign = rng.choice(list(COMPARISONS))
        text, key, bound = as_operand(rng, rng.choice(seen))
        return {column: {sign: text}}, lambda cells: any(COMPARISONS[sign](key(one), bound) for one in cells[column])

    operands = [as_operand(rng, value) for value in rng.sample(seen, rng.choice([0, 1, 1, 1, 2, 3]))]
    takes_empty = rng.random() < 0.2
    sign = rng.choice(["=", "!="])

    def holds(cells):
        is_equal = any(key(one) == wanted for one in cells[column] for _, key, wanted in operands)
        return (is_equal or (takes_empty and not cells[column])) == (sign == "=")

    texts = [text for text, _, _ in operands]
    return {column: {sign: [*texts, None] if takes_empty else texts}}, holds


def as_operand(rng, value):
    """Return how a user writes a value or a period around it, what is compared of an item's value, and with what."""
    if isinstance(value, datetime):
        parts, length = rng.choice(list(PERIOD_LENGTHS.items()))
        return value.isoformat()[:length], lambda moment: moment.timetuple()[:parts], value.timetuple()[:parts]
    return str(value).upper(), comparable, comparable(value)


def comparable(value):
    """The text "40" equals the number 40, since a user cannot tell which a list holds."""
    if isinstance(value, bool | str):
        return 40 if value == "40" else str(value).casefold()
    return value


def kept(collection, where):
    """With a k past the server's limit, the store would answer instead."""
    return {match.id for match in collection.search(QUERY, 100, where=where)}


@pytest.fixture
def catalogue(request, collection, photos, url_of):  # noqa: F811
    """The items of `collection`, which is indexed in the kind that the test names."""
    rng = random.Random(0)
    items = random_items(rng, 40)
    index_items(collection, items, photos, rng)
    types = {"day": "date", "size": "number", "word": "text", "sizes": "list", "tags": "list"}
    assert collection.info().columns == types | {"new": "boolean", "mixed": "text", "sku": "text"}
    collection.reindex(kind=request.param, url=url_of(request.param))
    return items


@pytest.mark.parametrize("catalogue", KINDS, indirect=True)
def test_random_filters_on_variants_agree_with_a_plain_loop(catalogue, collection):
    rng = random.Random(1)
    partial_answers = 0
    for _ in range(300):
        where, tests = zip(*(random_condition(rng, catalogue) for _ in range(rng.choice([1, 2, 2, 3]))), strict=True)
        passing = {}  # the SKUs, by product and picture
        for name, variants in catalogue.items():
            for cells in variants:
                if all(test(cells) for test in tests):
                    passing.setdefault((name, cells["picture"]), set()).add(cells["sku"])
        expected = {name for name, _ in passing}
        matches = collection.search(QUERY, 100, where=where)
        assert {match.id for match in matches} == expected, where
        for match in matches:
            skus = {variant["sku"] for variant in match.variants or [match.metadata]}
            assert skus == passing[match.id, os.path.basename(match.path)], where
        assert collection.browse(where=where)[1] == len(passing)
        partial_answers += 0 < len(expected) < len(catalogue)
    assert partial_answers > 200


@pytest.mark.parametrize("catalogue", KINDS, indirect=True)
def test_a_new_operator_needs_only_its_meaning(catalogue, collection, monkeypatch):
    def straddles(context, low, high):
        return And((operators.compare("<=", context, low), operators.compare(">", context, high)))

    def only(context, word):
        return GroupIn(context.field, (word,))

    for name, bind in {"straddles": straddles, "only": only}.items():
        opposite = operators.Operator(lambda *arguments, bind=bind: Not(bind(*arguments)), takes_list=True)
        monkeypatch.setitem(operators.OPERATORS, name, operators.Operator(bind, takes_list=True))
        monkeypatch.setitem(operators.OPERATORS, f"not {name}", opposite)

    def straddling(values, low, high):
        return bool(values) and min(values) <= low and max(values) > high

    for column, sign, operands, holds in [
        ("size", "straddles", [1, 0], lambda sizes: straddling(sizes, 1, 0)),
        ("sizes", "straddles", [40, -3], lambda sizes: straddling(sizes, 40, -3)),
        ("day", "straddles", [2024, 2023], lambda days: straddling([day.year for day in days], 2024, 2023)),
        ("day", "straddles", [2023, "0987"], lambda days: straddling([day.year for day in days], 2023, 987)),
        ("word", "only", ["red"], lambda words: set(words) in ({"red"}, {"Red"})),
    ]:
        outcomes = {name: {holds(cells[column]) for cells in variants} for name, variants in catalogue.items()}
        expected = {name for name in outcomes if True in outcomes[name]}
        assert expected
        assert kept(collection, {column: {sign: operands}}) == expected
        assert kept(collection, {column: {f"not {sign}": operands}}) == {
            name for name in outcomes if False in outcomes[name]
        }


@pytest.mark.parametrize("kind", ["flat", "qdrant"])
def test_held_values_of_a_columns_former_type_are_in_no_range(kind, collection, photos, url_of):  # noqa: F811
    former = [{"id": f"held{n}", "path": photos / "0.png", "day": "TBD", "size": "XL"} for n in range(300)]
    collection.index(former, name="shop")
    today = [{"id": "a", "path": photos / "0.png", "day": "2024-06-30", "size": 5}]
    [held] = collection.index(today, name="shop", column_type=["day=date", "size=number"]).held
    collection.reindex(kind=kind, url=url_of(kind))
    counts = {"day>2023": 1, "day<2025": 1, "day=2024": 1, "day!=2024": 300, "day=": 0, "size>1": 1, "size!=5": 300}
    assert held.items == 300
    assert {where: len(collection.search(QUERY, 400, where=where)) for where in counts} == counts
    assert [(facet.lowest, facet.highest) for facet in collection.facets()] == [("2024-06-30",) * 2, (5, 5)]


@pytest.mark.parametrize("kind", ["qdrant", "weaviate"])
def test_rows_of_the_first_format_are_sent_again(kind, collection, photos, url_of, monkeypatch):  # noqa: F811
    """They had nothing about a list of dates but its texts, and their record had no number for the format."""
    row_type = client.Row

    def first_format_row(terms, numbers, **others):
        old_terms = [term for term in terms if not term.startswith("day~")]
        old_numbers = {name: number for name, number in numbers.items() if name == "date_day"}
        return row_type(terms=old_terms, numbers=old_numbers, **others)

    days = [("a", "2023-01-01"), ("a", "2025-01-01"), ("b", "2024-06-30"), ("c", "2023-05-05")]
    collection.index([{"id": name, "path": photos / "0.png", "day": day} for name, day in days])
    with monkeypatch.context() as first_format:
        first_format.setattr(rows, "Row", first_format_row)
        collection.reindex(kind=kind, url=url_of(kind))
        assert kept(collection, "day=2023") == {"c"}
    remote_names = collection.info().index.collections
    collection.close()
    with closing(sqlite3.connect(collection.folder / "collection.sqlite")) as db, db:
        [(name, text)] = db.execute("SELECT * FROM indexes WHERE name GLOB 'remote *'")
        record = json.loads(text)
        del record["row_format"]
        db.execute("UPDATE indexes SET segments = ? WHERE name = ?", (json.dumps(record), name))

    for _ in range(2):
        assert kept(collection, "day=2023") == {"a", "c"}
        assert kept(collection, "day!=2024") == {"a", "c"}
        assert kept(collection, "day>2024") == {"a"}
        collection.close()
    assert (collection.info().index.collections, collection.info().index.unsent) == (remote_names, 0)
