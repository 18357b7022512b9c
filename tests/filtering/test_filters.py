import operator
import random
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import draw, everything

from lookalike.errors import FilterError, UsageError
from lookalike.filtering.conditions import parse_filter

TABLE = """id,path,Colour,price,added,tags,cost,made in,stock,"o'dd "".$[0]"
a,0.png,Navy Blue,9.5,2023-12-31,"sale,new","19,99 EUR",Việt Nam,TRUE,x' OR 1=1 --
b,1.png,black,100,2024-06-30 18:30,new,5 EUR,Peru,false,
c,trip/4.png,"Red, dark",250,2024-07-01,,5 EUR,Peru,,
d,trip/5.png,,N/A,,,,,,
"""


@pytest.fixture
def shop(collection, photos):
    (photos / "shop.csv").write_text(TABLE)
    collection.index(photos / "shop.csv", list_column="tags")
    return collection


def test_each_comparison_on_each_type(shop, photos):
    cases = [
        ("colour=navy blue", "a"),
        ("colour=navy\u00a0 ｂｌｕｅ", "a"),
        ("Colour = Red, dark", "c"),
        ("colour!=Black", "acd"),
        ("colour=", "d"),
        ("colour!=", "abc"),
        ('colour in Black, "Red, dark"', "bc"),
        ("colour not in Black,Navy Blue", "cd"),
        ("price<100", "a"),
        ("price<=100", "ab"),
        ("price=100.0", "b"),
        (["price>9.5", "price>=250"], "c"),
        ("added=2024", "bc"),
        ("added<=2024-06-30", "ab"),
        ("added>2024-06", "c"),
        ("added>=2024-06-30 18:30", "bc"),
        ("added=2024-07-01T00:00", "c"),
        ("tags=new", "ab"),
        ("tags!=sale", "bcd"),
        ("made in=Peru", "bc"),
        ("made in in VIỆT NAM", "a"),
        ("stock=true", "a"),
        ("id in a,d", "ad"),
        (f"path under {photos}/trip/", "cd"),
        (f"path under {photos}/tri", ""),
        ({"colour": ["Black", None]}, "bd"),
        ({"colour": []}, ""),
        ({"price": {">=": 9.5, "<": 250}, "stock": False}, "b"),
        ({"added": {"<": date(2024, 6, 30)}}, "a"),
        ({"o'dd \".$[0]": "x' OR 1=1 --"}, "a"),
    ]
    assert [(where, "".join(sorted(everything(shop, where=where)))) for where, _ in cases] == cases
    types = shop.info().columns
    assert [types[name] for name in ("Colour", "price", "added", "tags")] == ["text", "number", "date", "list"]


def test_a_comparison_that_cannot_be_made_names_the_cause(shop):
    for where, message in [
        ("color=Black", "Did you mean 'Colour'"),
        ("cost<100", "cost is text.*'19,99 eur'"),
        ("price=cheap", "'cheap' is not one"),
        ("price<19,99", "like 1234.5"),
        ("price<nan", "'nan' is not one"),
        ("added>01/02/2024", "not a date like"),
        ("added>2024-13", "not a date like"),
        ("price under 100", "for folders"),
        ("stock=yes", "true or false"),
        ("tags>3", "tags is list"),
    ]:
        with pytest.raises(FilterError, match=message):
            everything(shop, where=where)
    for where in ("colour", "price<", "price=>5", "price<>5", {"price": {"~": 1}}):
        with pytest.raises(UsageError):
            everything(shop, where=where)


def test_a_value_that_no_item_has_gets_a_hint(shop, caplog):
    assert everything(shop, where="colour=Black,Navy Blue") == everything(shop, where="colour=blak") == {}
    assert "'Colour in Black,Navy Blue'" in caplog.text
    assert "Did you mean 'black'" in caplog.text


def test_folders_have_columns_too(collection, photos):
    draw(photos / "trip" / "day 2" / "6.png", 6, (90, 40))
    draw(photos / "trips" / "7.png", 7)
    collection.index(photos)
    assert len(everything(collection, where="folder under trip")) == 3
    assert len(everything(collection, where=f"folder under {photos / 'trip'}")) == 3
    assert len(everything(collection, where=["folder under trip", "width>48"])) == 1


def test_sources_that_disagree_on_a_type_never_give_a_partial_answer(collection, photos):
    collection.index([{"id": "a", "path": photos / "0.png", "size": 42}], name="shoes")
    collection.index([{"id": n, "path": photos / "1.png", "Size": n} for n in ("M", "42")], name="shirts")
    assert sorted(everything(collection, where="size=42")) == ["42", "a"]
    with pytest.raises(FilterError, match="text in shirts"):
        everything(collection, where="size<50")


def test_random_filters_agree_with_a_plain_loop(collection, photos):
    rng = random.Random(0)
    signs = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
    for _ in range(4):
        prices = {str(number): rng.choice([None, *range(-3, 9)]) for number in range(40)}
        collection.index({"id": name, "path": photos / "0.png", "price": n} for name, n in prices.items())
        for sign, limit in ((rng.choice(list(signs)), rng.randrange(-8, 18) / 2) for _ in range(20)):
            expected = {name for name, price in prices.items() if price is not None and signs[sign](price, limit)}
            assert set(everything(collection, where=f"price{sign}{limit}")) == expected


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["a", " ", "=", "<", "!", " in ", ",", '"', "'", "\n", "\0", "1"])).map("".join))
def test_any_text_is_a_condition_or_a_usage_error(text):
    try:
        (condition,) = parse_filter(text)
    except UsageError:
        return
    assert condition.column == text.strip()[: len(condition.column)] != ""
