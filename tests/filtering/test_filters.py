"""What each condition keeps of a collection, and what is said when it cannot or keeps nothing."""

import operator
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from samples import draw, everything, picture

from lookalike.errors import FilterError, UsageError
from lookalike.filtering.binding import bind_filter
from lookalike.store.database import Database
from lookalike.store.filters import Selector, read_schema
from lookalike.store.items import all_keys
from lookalike.store.sources import read_sources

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


def test_a_filter_may_be_an_iterator(shop):
    assert list(everything(shop, where=iter(["price<250", "stock=false"]))) == ["b"]
    found = shop.search_many(np.ones((1001, 24)), where={"colour": map(str.title, ["black"])})
    assert {match.id for results in found for match in results} == {"b"}


def test_a_comparison_that_cannot_be_made_names_the_cause(shop):
    for where, message in [
        ("color=Black", "Did you mean 'Colour'"),
        ("made in<100", "made in is text.*'peru'"),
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
    collection.index([{"id": n, "path": photos / "1.png", "Size": n} for n in ("M", "L", "42")], name="shirts")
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


def test_a_list_can_be_compared_once_its_texts_are_gone(collection, photos):
    sizes = {"a": [36, 44], "b": ["XL"], **{f"other{number}": [40] for number in range(20)}}
    collection.index([{"id": name, "path": photos / "0.png", "sizes": own} for name, own in sizes.items()])
    collection.reindex(kind="flat")
    with pytest.raises(FilterError, match="values such as 'xl'"):
        everything(collection, where="sizes>42")
    collection.remove("b")
    assert list(everything(collection, where="sizes>42")) == ["a"]
    with pytest.raises(FilterError, match="'big' is not one"):
        everything(collection, where="sizes>big")


def test_sources_are_filtered_by_name(collection, photos, caplog):
    collection.index([{"id": "a", "path": photos / "0.png"}], name="Shoes/men")
    collection.index([{"id": "b", "path": photos / "1.png"}], name="shirts")
    cases = {"source=shoes/MEN": "a", "source under shoes": "a", "source!=shirts": "a", "source=": "", "source!=": "ab"}
    assert {where: "".join(sorted(everything(collection, where=where))) for where in cases} == cases
    assert everything(collection, where="source=shirt") == {}
    assert "Did you mean 'shirts'" in caplog.text
    with pytest.raises(FilterError, match="source is text"):
        everything(collection, where="source<5")


def test_the_collections_own_pictures_are_under_their_own_folders(collection):
    collection.index([{"id": "kept", "image": picture(0)}])
    uploads = Path(collection.add(picture(1), "uploaded").path).parent

    def under(folder):
        return sorted(everything(collection, where={"path": {"under": folder}}))

    assert under(collection.folder.parent) == under(collection.folder) == under(uploads.parent) == ["kept", "uploaded"]
    assert under(uploads) == ["uploaded"]
    assert under(f"{uploads.parent}-old") == under("a\0b") == []


def test_a_column_with_no_values_and_an_excluded_value_get_hints(collection, photos, caplog):
    collection.index(photos)
    assert everything(collection, where="taken>2020") == everything(collection, where="camera<5") == {}
    assert "No item has a value for taken" in caplog.text
    assert "No item has a value for camera" in caplog.text
    caplog.clear()
    assert everything(collection, where="width>1000") == everything(collection, where="width=") == {}
    assert caplog.text == ""
    assert len(everything(collection, where="folder!=trips")) == 6
    assert "No item has folder 'trips'. Did you mean 'trip'?" in caplog.text


def test_a_selector_never_shows_a_reader_a_later_write(collection, photos):
    row = {"id": "a", "path": photos / "0.png"}
    collection.index([row | {"colour": "red"}])
    db = Database(str(collection.folder))
    selector = Selector(db, all_keys(db))

    def is_red():
        where = bind_filter("colour=red", read_schema(db, read_sources(db)), read_column=None)
        return selector.mask(where).item()

    with db.reading(), ThreadPoolExecutor(1) as later_reader:
        assert len(all_keys(db)) == 1  # the first read fixes what the transaction sees
        collection.index([row | {"colour": "blue"}])
        assert not later_reader.submit(is_red).result()
        assert is_red()
    db.close()
