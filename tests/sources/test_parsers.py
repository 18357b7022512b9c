"""What is well formed is read with the values that it was generated from. Anything else gives at worst a message.

The tests whose names begin with `test_any` would pass if everything were refused, so each has a neighbour that would
not. LOOKALIKE_FUZZ=100 tries a hundred times as many examples.
"""

import csv
import gzip
import io
import json
import math
import os
import zipfile
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from buckets import write_tar
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lookalike.cli.query_arguments import parse_term, read_queries
from lookalike.datasets.dataset import read_dataset
from lookalike.errors import LookalikeError, SourceError
from lookalike.images.boxes import Box
from lookalike.sources.entries import ListingReport
from lookalike.sources.tables.entries import list_table
from lookalike.sources.tables.formats import TABLE_FORMATS
from lookalike.sources.tables.options import TableOptions

fuzz = settings(derandomize=True, database=None, deadline=None, max_examples=60 * int(os.getenv("LOOKALIKE_FUZZ", 1)))
ANY = st.characters(codec=None, exclude_categories=())


def typed(*pieces):
    """Texts that are rich in a language's own signs."""
    return st.lists(st.one_of(*[st.sampled_from(pieces)] * 4, ANY), max_size=10).map("".join)


NUMBERS = (
    *("0", "1", "12", "000", ".", ",", "-", "+", "e", "e999", "_", " "),
    *("nan", "inf", "٣", "²", "9" * 400, "9" * 5000),
)
WORDS = st.text("abé ,'\"=<-", min_size=1).map(lambda text: f"x{text}x")
BOX_COLUMNS = ["x_1", "y_1", "x_2", "y_2"]


def entries(table, report=None, **options):
    return list(list_table(table, TableOptions(**options), report or ListingReport(), save_picture=str))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


# Query terms


@fuzz
@given(typed("red", "^", "~", "/", "\\", ".jpg", ".tar/", "\0", *NUMBERS))
def test_any_term_is_a_query_or_refused(text):
    try:
        query = parse_term(f"no such {text}")
    except LookalikeError:
        return
    assert math.isfinite(query.weight)


@fuzz
@given(WORDS)
def test_words_without_a_weight_are_searched_for_as_they_are(words):
    query = parse_term(words)
    assert (query.subject, query.weight) == (words, 1)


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


# Path templates


@fuzz
@given(
    typed("{", "}", "{id}", "{ID }", "{}", "{id:05}", "/", "..", "~", "file://", "[", "s3://", "\0"),
    typed("a", '"', "'", "\n", "2024-06", "/", *NUMBERS),
)
def test_any_template_is_filled_or_refused(template, value):
    try:
        found = entries([{"id": value}], path_template=template or "{id}")
    except LookalikeError:
        return
    assert all(entry.location for entry in found)


@fuzz
@given(WORDS, WORDS, st.integers(0, 10**18), st.sampled_from(["{Shelf no}", "{shelf_no}", "{SHELF-NO}"]))
def test_a_template_is_filled_with_the_rows_values(literal, sku, shelf, field):
    (entry,) = entries([{"sku": sku, "Shelf no": shelf}], path_template=f"{literal}/{field}/{{sku}}.jpg", root=os.sep)
    assert entry.location == os.path.join(os.sep, literal, str(shelf), f"{sku}.jpg")


@fuzz
@given(typed("?", "#", "%41", "{id}", "&", " ", "/", "+").filter(lambda text: not any(map(_is_surrogate, text))))
def test_a_value_stays_a_value_in_a_url(text):
    (entry,) = entries([{"id": f"x{text}x"}], path_template="https://shop.example/{id}.jpg")
    assert unquote(entry.location) == f"https://shop.example/x{text}x.jpg" and not set("?#& ") & set(entry.location)


def _is_surrogate(character):
    return "\ud800" <= character <= "\udfff"


# Boxes


@fuzz
@given(st.lists(typed(*NUMBERS) | st.floats() | st.integers() | st.none(), min_size=3, max_size=5))
def test_any_box_is_sound_or_refused(corners):
    boxes = []
    for written in (corners, ",".join(map(str, corners))):
        with suppress(LookalikeError):
            boxes.append(Box.of(written))
    for box in boxes:
        assert Box.of(str(box)) == box and box.x_1 < box.x_2 and box.y_1 < box.y_2
        try:
            edges = box.within(100, 100)
        except LookalikeError:
            continue
        assert all(0 <= edge <= 100 for edge in edges)
    report = ListingReport()
    found = entries([dict(zip(BOX_COLUMNS, corners, strict=False)) | {"path": "a.png", "y_2": 9}], report)
    assert len(found) + len(report.skipped) == 1


@fuzz
@given(st.lists(st.integers(0, 4 * 3000), min_size=4, max_size=4), st.sampled_from(["point", "comma"]), st.booleans())
def test_a_box_grows_to_whole_pixels(quarters, decimal, is_grouped):
    left, top, width, height = (quarter / 4 for quarter in quarters)
    corners = [left, top, left + width + 2, top + height + 2]
    expected = (math.floor(left), math.floor(top), math.ceil(corners[2]), math.ceil(corners[3]))
    assert Box.of(corners) == Box.of(",".join(map(str, corners))) == expected
    assert Box.of(corners).within(expected[0] + 1, 9000) == (*expected[:2], expected[0] + 1, expected[3])

    written = [write_number(corner, 2, decimal, is_grouped) for corner in corners]
    (entry,) = entries([{"path": "a.png", **dict(zip(BOX_COLUMNS, written, strict=True))}])
    assert entry.box == ",".join(map(str, expected))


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


# Cells


@fuzz
@given(
    st.lists(typed("/", ":", "T", "Z", "2024", "02", "30", "feb", "(", ")", "pm", "[", "]", '"', *NUMBERS), max_size=3)
)
def test_any_cells_give_values_that_can_be_stored(cells):
    report = ListingReport()
    found = entries([{"path": "a.png", "x": cell} for cell in cells], report)
    assert len(found) == len(cells)
    for entry in found:
        value = entry.metadata.get("x")
        for one in value if isinstance(value, list) else [value]:
            assert not isinstance(one, float) or math.isfinite(one)
            assert not isinstance(one, int) or abs(one) < 2**63
        assert report.columns["x"].type != "date" or not value or datetime.fromisoformat(value)


def write_number(number, places, decimal, is_grouped):
    text = f"{number:,.{places}f}" if is_grouped else f"{number:.{places}f}"
    return text if decimal == "point" else text.translate(str.maketrans(".,", ",."))


def column(cells, **options):
    """Return the type and the values of a column with these cells."""
    report = ListingReport()
    found = entries([{"path": "a.png", "x": cell} for cell in cells], report, **options)
    return report.columns["x"].type, [entry.metadata.get("x") for entry in found]


@fuzz
@given(
    st.lists(st.integers(-(10**14), 10**14) | st.integers(-9999, 9999), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from(["point", "comma"]),
    st.booleans(),
    st.sampled_from(["", "N/A", "null", "-", "#DIV/0!"]),
)
def test_numbers_are_read_in_either_notation(mantissas, places, decimal, is_grouped, null):
    numbers = [mantissa / 10**places for mantissa in mantissas]
    cells = [write_number(number, places, decimal, is_grouped) for number in numbers]
    assert column([null, *cells], decimal=decimal) == ("number", [None, *numbers])
    beyond_doubt = write_number(0.5, 1, decimal, is_grouped)
    assert column([*cells, beyond_doubt]) == ("number", [*numbers, 0.5])


@fuzz
@example([5e-324, 1.5e-120, -0.0])
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False, min_value=-1e14, max_value=1e14), min_size=1))
def test_floats_are_read_as_python_writes_them(numbers):
    assert column([*map(repr, numbers), "0.5"]) == ("number", [*numbers, 0.5])


DATE_FORMATS = [
    ("%Y-%m-%d", None),
    ("%Y/%m/%d", None),
    ("%d.%m.%Y", None),
    ("%d-%b-%y", None),
    ("%d %B %Y", None),
    ("%B %d, %Y", None),
    ("%d/%m/%Y", "dmy"),
    ("%d-%m-%Y", "dmy"),
    ("%m/%d/%Y", "mdy"),
    ("%m/%d/%y", "mdy"),
]
TIME_FORMATS = ["", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p"]


@fuzz
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2067, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(DATE_FORMATS),
    st.sampled_from(TIME_FORMATS),
)
def test_dates_are_read_in_each_notation(moments, date_format, time_format):
    pattern, order = date_format
    cells = [moment.strftime(pattern + time_format) for moment in moments]
    kind, values = column(cells, date_order=order)
    assert kind == "date"
    assert list(map(datetime.fromisoformat, values)) == [
        datetime.strptime(cell, pattern + time_format) for cell in cells
    ]


@fuzz
@given(st.lists(st.from_regex(r"0[0-9]{1,12}|[1-9][0-9]{15,25}", fullmatch=True), min_size=1), st.integers(1, 999))
def test_a_column_with_a_code_keeps_every_digit(codes, number):
    assert column([str(number), *codes]) == ("text", [str(number), *codes])


@fuzz
@given(st.lists(st.lists(WORDS | st.integers(-9999, 9999), min_size=1), min_size=1, max_size=3))
def test_json_arrays_are_lists(lists):
    assert column(map(json.dumps, lists)) == column(lists) == ("list", lists)


# Whole tables


class Product(NamedTuple):
    id: str
    path: str
    name: str
    price: float | None
    stock: int
    sale: bool
    added: date


PRODUCTS = st.lists(
    st.builds(
        Product,
        id=st.from_regex(r"[0-9]{1,18}|[A-Z]-[0-9]", fullmatch=True),
        path=st.from_regex(r"[a-zé][a-z é]{0,6}\.jpg", fullmatch=True),
        name=st.text("aé漢 ,;|\t\"'\n", max_size=12).map(lambda text: f"x{text}x"),
        price=st.none() | st.integers(0, 10**8).map(lambda cents: cents / 100),
        stock=st.integers(-(10**6), 10**6),
        sale=st.booleans(),
        added=st.dates(date(1970, 1, 1), date(2100, 1, 1)),
    ),
    min_size=1,
    max_size=5,
)


def csv_bytes(products, delimiter=",", titles=(), encoding="utf-8", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows(
        [*([title] for title in titles), Product._fields, *products]
    )
    return out.getvalue().encode(encoding)


def json_lines_bytes(products):
    return "\n".join(json.dumps(product._asdict(), default=str, ensure_ascii=False) for product in products).encode()


def json_bytes(products):
    return json.dumps([product._asdict() for product in products], default=str, indent=1).encode()


def rss_bytes(products):
    feed = ElementTree.Element("rss")
    for product in products:
        item = ElementTree.SubElement(feed, "item")
        for name, value in product._asdict().items():
            ElementTree.SubElement(item, name).text = "" if value is None else str(value)
    return ElementTree.tostring(feed)


def arrow_table(products):
    return pyarrow.Table.from_pylist([product._asdict() for product in products])


def parquet_bytes(products):
    out = io.BytesIO()
    pyarrow.parquet.write_table(arrow_table(products), out)
    return out.getvalue()


def xlsx_bytes(products):
    workbook = openpyxl.Workbook()
    for row in [Product._fields, *products]:
        workbook.active.append(row)
    out = io.BytesIO()
    workbook.save(out)
    return out.getvalue()


WRITERS = {
    "t.csv": csv_bytes,
    "t.tsv": lambda products: csv_bytes(products, "\t"),
    "t.csv.gz": lambda products: gzip.compress(csv_bytes(products), mtime=0),
    "t.jsonl": json_lines_bytes,
    "t.json": json_bytes,
    "t.xml": rss_bytes,
    "t.parquet": parquet_bytes,
    "t.xlsx": xlsx_bytes,
}


def assert_lists(table, products, folder, **options):
    report = ListingReport()
    found = entries(table, report, root=str(folder), **options)
    assert not report.skipped
    assert len(found) == len(products)
    for entry, product in zip(found, products, strict=True):
        assert (entry.id, entry.location) == (product.id, str(folder / product.path))
        expected = {"name": product.name, "stock": product.stock, "sale": product.sale, "added": str(product.added)}
        if product.price is not None:
            expected["price"] = product.price
        assert entry.metadata == expected


def test_every_table_format_is_generated():
    assert all(any(name.endswith(one.extensions) for name in WRITERS) for one in TABLE_FORMATS)


@pytest.mark.parametrize("name", WRITERS)
@settings(fuzz, max_examples=fuzz.max_examples // 3)
@given(PRODUCTS)
def test_a_table_of_each_format_gives_its_products(folder, name, products):
    (folder / name).write_bytes(WRITERS[name](products))
    assert_lists(str(folder / name), products, folder)


@fuzz
@given(PRODUCTS)
def test_a_table_in_memory_gives_its_products(folder, products):
    for table in ([product._asdict() for product in products], arrow_table(products), pandas.DataFrame(products)):
        assert_lists(table, products, folder)


@fuzz
@given(
    PRODUCTS,
    st.sampled_from(",;\t|"),
    st.lists(WORDS | st.sampled_from(["", "Photos"]), max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_csv_of_any_dialect_gives_its_products(folder, products, delimiter, titles, encoding, quoting, line_end):
    content = csv_bytes(products, delimiter, titles, encoding, quoting=quoting, lineterminator=line_end)
    (folder / "t.csv").write_bytes(content)
    assert_lists(str(folder / "t.csv"), products, folder, encoding="utf-16" if encoding == "utf-16" else None)


# Damaged files


def array_bytes(save, *arrays, **named):
    out = io.BytesIO()
    save(out, *arrays, **named)
    return out.getvalue()


@pytest.fixture(scope="module")
def sound_files(folder):
    products = [Product(f"{n}", f"{n}.jpg", "a, b", 1.5, n, True, date(2024, 2, 1)) for n in range(2)]
    vectors = np.eye(2, dtype=np.float32)
    files = {name: write(products) for name, write in WRITERS.items()}
    return files | {
        "v.npy": array_bytes(np.save, vectors),
        "v.npz": array_bytes(np.savez, vectors=vectors, labels=["a", "b"], model="m"),
        "v.parquet": pandas.DataFrame({"vector": list(vectors), "label": ["a", "b"]}).to_parquet(),
        "s.tar": write_tar(folder / "s.tar", {"1.jpg": b"1", "1.json": b'{"a": 1}', "2.jpg": b"2"}).read_bytes(),
    }


@pytest.mark.parametrize("name", [*WRITERS, "v.npy", "v.npz", "v.parquet", "s.tar"])
@fuzz
@given(st.data())
def test_any_bytes_are_read_or_refused(folder, sound_files, name, data):
    content = sound_files[name]
    start = data.draw(st.integers(0, len(content)))
    inserted = data.draw(st.binary(max_size=8))
    end = data.draw(st.sampled_from([start, start + len(inserted), len(content)]))
    (folder / name).write_bytes(content[:start] + inserted + content[end:])
    with suppress(LookalikeError):
        read_dataset(folder / name, TableOptions(), str)


@pytest.mark.parametrize(
    ("name", "sound", "damaged"),
    [("v.npy", b"}", b" "), ("v.npz", b"a\0\0\0", b"a\0\0\xff"), ("t.xlsx", b's="1"', b's="9"')],
)
def test_damage_that_no_checksum_shows_is_refused(folder, sound_files, name, sound, damaged):
    if name == "v.npy":
        (folder / name).write_bytes(sound_files[name].replace(sound, damaged))
    else:
        with zipfile.ZipFile(io.BytesIO(sound_files[name])) as original, zipfile.ZipFile(folder / name, "w") as copy:
            for member in original.namelist():
                copy.writestr(member, original.read(member).replace(sound, damaged))
    with pytest.raises(SourceError, match="cannot be read"):
        read_dataset(folder / name, TableOptions(), str)


def test_the_files_that_get_damaged_are_sound_before(folder, sound_files):
    for name, content in sound_files.items():
        (folder / name).write_bytes(content)
        assert len(read_dataset(folder / name, TableOptions(), str)) == 2
