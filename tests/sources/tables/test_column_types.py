"""Prices, barcodes, and columns with odd cells."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import everything

from lookalike.errors import FilterError, SourceError, UsageError
from lookalike.filtering.columns import Column
from lookalike.sources.tables.column_map import History


@pytest.fixture
def column(read):
    """Returns the values of one column with these cells, and the table's report."""

    def values(name, cells, known=None, **options):
        history = History({name: known}, "plain") if known else None
        entries, report = read([{"path": "a.png", name: cell} for cell in cells], history, **options)
        return [entry.metadata.get(name) for entry in entries], report

    return values


@pytest.mark.parametrize(
    ("cell", "amount", "currency"),
    [
        ("15.00 USD", 15, "USD"),
        ("$1,249.50", 1249.5, "$"),
        ("19,99 €", 19.99, "EUR"),
        ("1\u202f249,50\u00a0zł", 1249.5, "PLN"),
        ("EUR 1.249,50", 1249.5, "EUR"),
        ("CHF 1'249.–", 1249, "CHF"),
        ("$1,249", 1249, "$"),
        ("1.249 €", 1249, "EUR"),
        ("1.249 KWD", 1.249, "KWD"),
        ("-£3.50", -3.5, "GBP"),
        ("£.50", 0.5, "GBP"),
        ("₹1,24,999", 124_999, "INR"),
        ("Rs. 499", 499, "Rs"),
        ("R$ 59,90", 59.9, "BRL"),
        ("Fr. 20.–", 20, "CHF"),
        ("1 299:-", 1299, "kr"),
        ("12€50", 12.5, "EUR"),
        ("$20 CAD", 20, "CAD"),
        ("￥１，２００", 1200, "¥"),
    ],
)
def test_a_price_is_a_number_and_keeps_its_currency(read, cell, amount, currency):
    (entry,), report = read([{"path": "a.png", "rrp": cell}])
    assert entry.metadata == {"rrp": amount, "rrp_currency": currency}
    assert report.columns["rrp"].currency == currency


@pytest.mark.parametrize("cell", ["12 PCS", "2 CUP", "6 Ft", "$5 off", "$10-$20", "A4", "€5 USD"])
def test_other_texts_with_numbers_are_no_prices(column, cell):
    assert column("note", [cell])[0] == [cell]


def test_any_amount_survives_any_way_of_writing_it(column):
    @settings(derandomize=True, database=None, max_examples=60, deadline=None)
    @given(
        st.lists(st.integers(0, 10**10), min_size=1, max_size=4),
        st.sampled_from(["${}", "{} €", "SEK {}"]),
        st.booleans(),
    )
    def check(cents, form, has_decimal_comma):
        marks = str.maketrans(",.", ".,") if has_decimal_comma else {}
        cells = [form.format(f"{one / 100:,.2f}".translate(marks)) for one in cents]
        assert column("price", cells)[0] == [one / 100 for one in cents]

    check()


def test_two_currencies_are_never_compared(collection, export, caplog):
    collection.index(export('id,path,price\nA,a.png,15.00 USD\nB,b.png,"$1,249.50"\nC,c.png,"9,99 €"'))
    assert "price is in USD" in caplog.text
    assert list(everything(collection, where="price<20")) == ["A"]
    assert everything(collection, where="price_EUR<20")["C"].metadata == {"price_EUR": 9.99, "price_currency": "EUR"}
    with pytest.raises(FilterError, match="20 EUR"):
        everything(collection, where="price<20 EUR")


def test_a_column_of_several_currencies_is_pointed_out(read, caplog):
    read([{"path": "a.png", "price": 5, "currency": currency} for currency in ("USD", "JPY")])
    assert "price has several currencies (JPY, USD)" in caplog.text


@pytest.mark.parametrize("name", ["gtin", "EAN", "Barcode", "upc", "ISBN13"])
def test_a_barcode_is_text(column, name):
    assert column(name, ["4012345678901", "'0012345678905", 96385074], Column("number"))[0] == [
        "4012345678901",
        "0012345678905",
        "96385074",
    ]


def test_a_word_among_new_prices_is_reported_by_its_row(column):
    values, report = column("price", ["15.00", "on request", "40.00"])
    assert (values, [(one.row, "'on request'" in one.reason) for one in report.odd_cells]) == (
        [15, None, 40],
        [(2, True)],
    )


@pytest.mark.parametrize(
    ("name", "other", "is_odd"), [("rating", "unrated", True), ("rating", "A7", False), ("size", "XL", False)]
)
def test_a_new_column_loses_no_value_that_may_belong_there(column, name, other, is_odd):
    values, report = column(name, [other, *map(str, range(99))])
    assert (values[:2], len(report.odd_cells)) == (([None, 0], 1) if is_odd else ([other, "0"], 0))


@pytest.mark.parametrize("odd", ["backorder", "10+", "1,200", '["a"]', "true", "2024-01-01"])
@pytest.mark.parametrize("row", [0, 1])
def test_one_odd_cell_changes_one_cell(column, odd, row):
    cells = ["3", "9"]
    cells[row] = odd
    values, report = column("left", cells, Column("number"))
    assert values == ([None, 9], [3, None])[row]
    assert (report.columns["left"].type, [one.row for one in report.odd_cells]) == ("number", [row + 1])


def test_one_odd_cell_does_not_change_how_the_others_are_read(column):
    assert column("views", ["1,200", "3,400", "2,5"], Column("number", "point"))[0] == [1200, 3400, None]
    assert column("views", ["1,200", "3,4", "2,5"], Column("number", "point"))[0] == [1.2, 3.4, 2.5]


def test_the_only_value_of_a_sparse_column_may_be_odd(column):
    assert len(column("sale", ["", "", "soon"], Column("number"))[1].odd_cells) == 1


def test_text_stays_text_unless_it_had_no_values_or_is_a_price(column):
    assert column("size", ["38", "40"], Column("text"))[0] == ["38", "40"]
    assert column("title", ["[1]", "Hat, red", "Tee"], Column("text"))[0] == ["[1]", "Hat, red", "Tee"]
    empty = column("rating", [""])[1].columns["rating"]
    assert column("rating", ["4"], empty)[0] == [4]
    assert column("rrp", ["$4"], Column("text"))[0] == [4]


def test_a_nights_odd_cell_leaves_filters_working_and_a_changed_column_changes_nothing(collection, export):
    def night(*stock):
        return export(
            "id,image,stock\n" + "\n".join(f"{name},{name}.png,{n}" for name, n in zip("abc", stock, strict=True))
        )

    collection.index(night(3, 9, 0))
    report = collection.index(night("backorder", 9, 1))
    assert [one.row for one in report.odd_cells] == [2]
    assert sorted(everything(collection, where="stock>0")) == ["b", "c"]
    with pytest.raises(SourceError, match=r"most of its values.*'yes'.*--column-type 'stock=text'"):
        collection.index(night("yes", "no", 0))
    assert sorted(everything(collection, where="stock>0")) == ["b", "c"]
    collection.index(night("yes", "no", 0), column_type="stock=text")
    assert list(everything(collection, where="stock=yes")) == ["a"]
    with pytest.raises(UsageError, match="like size=text"):
        collection.index(night(1, 1, 1), column_type="stock")


def test_sources_in_two_currencies_are_pointed_out(collection, export, caplog):
    collection.index(export("id,path,price\nA,a.png,15 USD", "us.csv"))
    collection.index(export("id,path,Price\nB,b.png,900 JPY", "jp.csv"))
    assert "price is in JPY, and in USD in" in caplog.text


def test_another_dollar_does_not_relabel_a_column(column):
    values, report = column("price", ["$5", "CA$6", "$9"])
    assert (values, report.columns["price"].currency) == ([5, None, 9], "$")


def test_a_spreadsheet_may_write_booleans_in_its_own_language(column):
    assert column("Published", ["WAHR", "FALSCH", "VRAI"], Column("boolean"))[0] == [True, False, True]
    assert column("fur", ["Faux"])[0] == ["Faux"]
