"""Whatever is typed into our own small languages is read as it was meant, or refused with a message.

LOOKALIKE_FUZZ=100 tries a hundred times as many examples.
"""

import csv
import io
import math
import os
from contextlib import suppress
from datetime import datetime
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookalike.cli.query_arguments import parse_term, read_queries
from lookalike.errors import LookalikeError, SourceError
from lookalike.filtering.conditions import Column, Condition, parse_filter, predicate
from lookalike.images.boxes import Box
from lookalike.sources.entries import Findings
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.options import TableOptions

fuzz = settings(derandomize=True, database=None, deadline=None, max_examples=60 * int(os.getenv("LOOKALIKE_FUZZ", 1)))
ANY = st.characters(codec=None, exclude_categories=())


def typed(*pieces):
    """Texts that are rich in a language's own signs."""
    return st.lists(st.one_of(*[st.sampled_from(pieces)] * 4, ANY), max_size=10).map("".join)


NUMBERS = (
    "0",
    "1",
    "12",
    "000",
    ".",
    ",",
    "-",
    "+",
    "e",
    "e999",
    "_",
    " ",
    "nan",
    "inf",
    "٣",
    "²",
    "9" * 400,
    "9" * 5000,
)
FILTERS = typed("a", "made in", "=", "!", "<", ">", " in ", " not in ", " under ", '"', "'", "\n", "2024-06", *NUMBERS)
WORDS = st.text("abé ,'\"=<-", min_size=1).map(lambda text: f"x{text}x")


def entries(records, **options):
    return list(read_table(records, TableOptions(**options), Findings(), str, {}))


@fuzz
@given(st.sampled_from(["", "a=", "a<", "a in "]), FILTERS)
def test_any_filter_is_applied_or_refused(start, text):
    values = {"text": "a", "number": 1.5, "date": "2024-06-01", "boolean": "true", "list": 3}
    for kind, value in values.items():
        with suppress(LookalikeError):
            (condition,) = parse_filter(start + text, ["a", "made in"])
            assert predicate(condition, Column(kind))(value) in (True, False)


@fuzz
@given(st.sampled_from(["a", "made in", "a=b"]), st.lists(WORDS, min_size=1, max_size=3))
def test_a_filters_values_stay_as_they_were_written(column, values):
    csv.writer(listed := io.StringIO(), lineterminator="").writerow(values)
    assert parse_filter(f"{column} in {listed.getvalue()}", [column]) == (Condition(column, "=", tuple(values)),)
    assert parse_filter(f"{column}!={values[0]}", [column]) == (Condition(column, "!=", (values[0],)),)


@pytest.mark.parametrize("text", ["price=1_0", "price=>5", "price<5 and price>1", 'colour in "a,b', "a === b"])
def test_a_filter_that_could_be_misread_is_refused(text):
    with pytest.raises(LookalikeError):
        predicate(parse_filter(text)[0], Column("number" if "price" in text else "text"))


def test_quotes_of_any_style_are_equal():
    assert predicate(parse_filter("name=Levi's")[0], Column("text"))("LEVI’S")


@fuzz
@given(typed("red", "^", "~", "/", "\\", ".jpg", ".tar/", "\0", *NUMBERS))
def test_any_term_is_a_query_or_refused(text):
    with suppress(LookalikeError):
        assert math.isfinite(parse_term(f"no such {text}").weight)


@fuzz
@given(WORDS, st.integers(-9999, 9999), st.sampled_from(["{}", "{:+}", "{:.12f}"]))
def test_a_weight_is_the_number_after_the_last_caret(words, hundredths, spelling):
    query = parse_term(f"{words}^2^{spelling.format(hundredths / 100)}")
    assert (query.subject, query.weight) == (f"{words}^2", hundredths / 100)


def test_a_weight_with_a_decimal_comma_is_not_searched_for_as_words():
    with pytest.raises(LookalikeError, match=r"\^0\.5"):
        parse_term("red^0,5")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "\ufeffred, dark\r\n\r\nhat^2\r\n"),
        ("q.csv", 'My queries\nNote;Query\na;"red, dark"\n;\nb;hat^2\n'),
        ("q.jsonl", '{"query": "red, dark"}\n{"query": "hat^2", "note": 1}\n'),
    ],
)
def test_queries_come_from_lines_or_from_a_column(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert [(one.subject, one.weight) for one in read_queries(str(tmp_path / name))[1]] == [
        ("red, dark", 1),
        ("hat", 2),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("q.txt", "\n", "no queries"), ("q.csv", "red\nhat", "no column"), ("q.csv", "query\nred, dark", "its quotes")],
)
def test_a_file_of_queries_that_would_be_misread_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(SourceError, match=message):
        read_queries(str(tmp_path / name))


@fuzz
@given(typed("{", "}", "{id}", "{ID }", "{}", "{id:05}", "/", "..", "~", "file://", "[", "s3://", "\0"), FILTERS)
def test_any_template_is_filled_or_refused(template, value):
    with suppress(LookalikeError):
        assert all(entry.location for entry in entries([{"id": value}], path_template=template or "{id}"))


@fuzz
@given(typed("?", "#", "%41", "{id}", "&", " ", "/", "+").filter(lambda text: not any(map(_is_surrogate, text))))
def test_a_value_stays_a_value_in_a_url(text):
    (entry,) = entries([{"id": f"x{text}x"}], path_template="https://shop.example/{id}.jpg")
    assert unquote(entry.location) == f"https://shop.example/x{text}x.jpg" and not set("?#& ") & set(entry.location)


def _is_surrogate(character):
    return "\ud800" <= character <= "\udfff"


@fuzz
@given(st.lists(typed(*NUMBERS) | st.floats() | st.integers() | st.none(), min_size=3, max_size=5))
def test_any_box_is_sound_or_refused(corners):
    for written in (corners, ",".join(map(str, corners))):
        with suppress(LookalikeError):
            box = Box.of(written)
            assert Box.of(str(box)) == box and box.x_1 < box.x_2 and box.y_1 < box.y_2
            assert all(0 <= edge <= 100 for edge in box.within(100, 100))
    entries([dict(zip(["x_1", "y_1", "x_2", "y_2"], corners, strict=False)) | {"path": "a.png", "y_2": 9}])


@pytest.mark.parametrize(
    ("corners", "options", "box"),
    [
        (["1,200", "0", "1,300.5", "40"], {}, "1200,0,1301,40"),
        (["1.200", "0", "1.300,5", "40"], {}, "1200,0,1301,40"),
        (["1 200", "0", "１３００．５", "040"], {}, "1200,0,1301,40"),
        (["1.200", "0", "1300", "40"], {}, "1,0,1300,40"),
        (["1,200", "0", "1300", "40"], {"decimal": "point"}, "1200,0,1300,40"),
        (["1,200", "0", "1300", "40"], {}, None),
    ],
)
def test_a_boxs_corners_are_read_as_the_table_spells_numbers(corners, options, box):
    found = entries([dict(zip(["path", "x_1", "y_1", "x_2", "y_2"], ["a.png", *corners], strict=True))], **options)
    assert [entry.box for entry in found] == ([box] if box else [])


@fuzz
@given(
    st.lists(typed("/", ":", "T", "Z", "2024", "02", "30", "feb", "(", ")", "pm", "[", "]", '"', *NUMBERS), max_size=3)
)
def test_any_cells_give_values_that_can_be_stored(cells):
    findings = Findings()
    for entry in read_table([{"path": "a.png", "x": cell} for cell in cells], TableOptions(), findings, str, {}):
        value = entry.metadata.get("x")
        for one in value if isinstance(value, list) else [value]:
            assert not isinstance(one, int | float) or (
                math.isfinite(one) and (isinstance(one, float) or abs(one) < 2**63)
            )
        assert findings.columns["x"].type != "date" or not value or datetime.fromisoformat(value)
