"""Finding items by their words. The model's weights are random, so only the words can put an item first."""

import csv
import random

import numpy as np
import pytest
from samples import draw, picture

import lookalike
from lookalike.errors import CollectionError
from lookalike.search import fusion
from lookalike.search.cutoff import CutoffRule
from lookalike.search.options import Scope

TITLES = {
    "NL-4471-NV": "Northloom Harbour Shirt",
    "FG-2208-WH": "Fellgate Quay Cap",
    "FG-2209-WH": "Fellgate Quay Cap Deluxe",
    "TV-9035-BK": "Tarnvale Skerry Cap",
    "NL-1160-BL": "Northloom Inlet T-Shirt",
    "731": "Crème Brûlée Scarf",
    "ZH-1": "红色的衬衫",
    "JA-1": "青いハンドバッグ",
    "TH-1": "เสื้อยืดสีแดง",
    "RU-1": "Зимняя куртка",
    "RD-1": "Redwood Rod Socks, 2 Pairs",
}
SHELVES = ["north", "south", "east", "west"]
WORDS = ["harbour", "quay", "skerry", "inlet", "meadow", "ridge"]


def index_rows(collection, folder, rows, **options):
    """Index a table in which each row has a picture of its own, or the one that `picture` numbers."""
    rows = [{"picture": number, **row} for number, row in enumerate(rows)]
    for row in rows:
        number = row.pop("picture")
        row["path"] = f"{number}.png"
        if not (folder / row["path"]).exists():
            draw(folder / row["path"], number)
    with (folder / "shop.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    collection.index(folder / "shop.csv", **options)


def worded(collection, text, **options):
    """The ids of the products in which any word matched."""
    return {match.id for match in collection.search(text, 1000, **options) if match.matched}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("shop")
    with lookalike.Collection(folder / "collection") as collection:
        index_rows(collection, folder, [{"id": id, "title": title} for id, title in TITLES.items()], model=tiny)
        yield collection


@pytest.fixture(scope="module")
def many(tmp_path_factory, tiny):
    """150 pictures of 100 products, with three of six words each."""
    rng = random.Random(0)
    products = [{"title": " ".join(rng.sample(WORDS, 3)), "shelf": rng.choice(SHELVES)} for _ in range(100)]
    rows = [{"id": f"P{number % 100}", **products[number % 100]} for number in range(150)]
    folder = tmp_path_factory.mktemp("many")
    with lookalike.Collection(folder / "collection") as collection:
        index_rows(collection, folder, rows, model=tiny)
        yield collection


@pytest.mark.parametrize(
    ("text", "first", "matched"),
    [
        ("NL-4471-NV", "NL-4471-NV", ["id"]),
        ("nl4471nv", "NL-4471-NV", ["id"]),
        ("9035", "TV-9035-BK", ["id"]),
        ("NL-44", "NL-4471-NV", ["id"]),
        ("731", "731", ["id"]),
        ("Fellgate Quay Cap", "FG-2208-WH", ["title"]),
        ("the skerry caps", "TV-9035-BK", ["title"]),
        ("Tarnv", "TV-9035-BK", ["title"]),
        ("Skery", "TV-9035-BK", ["title"]),
        ("Skrery", "TV-9035-BK", ["title"]),
        ("Northloom Karbour", "NL-4471-NV", ["title"]),
        ("northloom shirt", "NL-4471-NV", ["title"]),
        ("northloom t shirt", "NL-1160-BL", ["title"]),
        ("creme BRULEE", "731", ["title"]),
        ("红色衬衫", "ZH-1", ["title"]),
        ("衫", "ZH-1", ["title"]),
        ("バッグ", "JA-1", ["title"]),
        ("สีแดง", "TH-1", ["title"]),
        ("куртко", "RU-1", ["title"]),
    ],
)
def test_words_find_their_product_first(shop, text, first, matched):
    best = shop.search(text, 1)[0]
    assert (best.id, best.matched, best.relevant) == (first, matched, True)


def test_the_score_stays_the_cosine_and_keywords_can_be_turned_off(shop, tiny):
    model = lookalike.load_model(tiny)
    [vector] = model.embed_texts("Skerry Cap")
    found = shop.search("Skerry Cap", 20)
    cosines = model.embed_images([match.path for match in found]) @ vector
    assert np.allclose([match.score for match in found], cosines, atol=2e-3)
    plain = shop.search("Skerry Cap", 20, keywords=False)
    assert [match.score for match in plain] == pytest.approx(sorted(cosines, reverse=True), abs=2e-3)
    assert not any(match.matched for match in plain)


def test_some_of_the_words_are_named_but_do_not_make_an_item_relevant(shop):
    [match] = [match for match in shop.search("skerry laptop", 20) if match.matched]
    assert (match.id, match.relevant) == ("TV-9035-BK", None)
    assert not worded(shop, "laptop")
    assert not worded(shop, "731 laptops")  # a number is an id only by itself


def test_a_word_that_the_model_knows_is_not_taken_for_another(shop):
    assert shop.search("redw", 1)[0].relevant
    assert not any(match.relevant for match in shop.search("red", 20))  # the tiny model's one word
    assert not any(match.relevant for match in shop.search("red socks", 20))  # though there are Rod Socks
    assert not worded(shop, "skery czerwona")  # with another unknown word, it is likelier a foreign one


def test_a_filter_does_not_make_a_word_a_typo(collection, tmp_path):
    index_rows(collection, tmp_path, [{"id": "A", "title": "Linen Shirt"}, {"id": "B", "title": "Linen Skirt"}])
    assert not worded(collection, "shirt", where="id=B")


@pytest.mark.parametrize("text", ['"', 'cap" OR "x', "NEAR(cap", "cap*", "terms:cap", "-cap^", "\0", "cap " * 5000])
def test_text_is_no_query_syntax(shop, text):
    assert worded(shop, text) == (worded(shop, "cap") if "cap" in text else set())


def test_the_words_follow_every_change(collection, tmp_path):
    index_rows(collection, tmp_path, [{"id": "A", "title": "Harbour"}, {"id": "B", "title": "Meadow"}])
    with lookalike.Collection(collection.folder) as reader:
        assert worded(reader, "harbour") == {"A"}
        index_rows(collection, tmp_path, [{"id": "A", "title": "Ridge"}, {"id": "B", "title": "Harbour"}])
        assert [worded(reader, text) for text in ("harbour", "ridge", "meadow", "meadov")] == [
            {"B"},
            {"A"},
            *[set()] * 2,
        ]
        upload = collection.add(picture(9), "U", {"title": "Ridge"})
        assert worded(reader, "ridge") == {"A", "U"}
        collection.change(upload.key, {"title": "Inlet"})
        collection.remove("A")
        assert (worded(reader, "ridge"), worded(reader, "inlet")) == (set(), {"U"})


def test_a_new_price_writes_no_words(collection, tmp_path):
    versions = []
    for title, price in (("Harbour", 5), ("Harbour", 6), ("Meadow", 6)):
        index_rows(collection, tmp_path, [{"id": "A", "title": title, "price": price}])
        versions.append(collection._db.one("SELECT version FROM keyword_state"))
    assert versions[0] == versions[1] != versions[2]


def test_names_count_from_the_root_of_the_source(collection, tmp_path):
    root = tmp_path / "private" / "archive"
    beach = draw(root / "Beach 2019" / "IMG_2041.png", 0)
    for number in range(1, 6):
        draw(root / "other" / f"IMG_{number}.png", number)
    collection.index(root)
    for text in ("IMG_2041.png", "2041", "beach 2019"):
        assert collection.search(text, 1)[0].path == str(beach)
    assert worded(collection, "beach") == {str(beach)}
    assert not any(worded(collection, text) for text in ("private", "archive", "png"))

    collection.relocate(root, root.rename(tmp_path / "elsewhere"))
    assert len(worded(collection, "beach")) == 1
    assert not worded(collection, "elsewhere")


def cut_off_at(monkeypatch, cosine):
    rule = CutoffRule(floor=cosine, intercept=cosine, slope=0)
    monkeypatch.setattr("lookalike.search.retrieval.rule_for", lambda *_: rule)


def test_a_folder_lifts_its_pictures_but_not_over_much_better_ones(collection, tmp_path, tiny, monkeypatch):
    [red] = lookalike.load_model(tiny).embed_texts("red")
    other = np.linalg.svd(red[None])[2][1]  # at a right angle to it
    cosines = {"best": 0.9, "good": 0.8, "red/nearly": 0.75, "red/poor": 0.1, "poor": 0.15, "worst": 0}
    vectors = [cosine * red + np.sqrt(1 - cosine**2) * other for cosine in cosines.values()]
    paths = [str(tmp_path / f"{name}.png") for name in cosines]
    np.savez(tmp_path / "vectors.npz", vectors=vectors, paths=paths)
    collection.index(tmp_path / "vectors.npz", model=tiny)

    def scores(**options):
        return [round(match.score, 2) for match in collection.search("red", **options)]

    assert scores() == [0.75, 0.9, 0.8, 0.1, 0.15, 0]
    cut_off_at(monkeypatch, 0.85)
    assert scores() == [0.9, 0.75, 0.8, 0.1, 0.15, 0]
    assert scores(relevant=True) == [0.9, 0.75, 0.1]
    cut_off_at(monkeypatch, 0.95)  # the model sees nothing red
    assert scores() == [0.75, 0.1, 0.9, 0.8, 0.15, 0]


def test_markup_addresses_and_dates_are_no_words_but_a_code_is(collection, tmp_path):
    row = {"id": "A", "body": "<strong>Linen</strong> &amp; wool", "link": "https://shop.example/harbour"}
    index_rows(
        collection, tmp_path, [row | {"added": "2019-07-14", "supplier_code": 88123, "price": 4455, "split": "train"}]
    )
    found = [
        text
        for text in ("linen", "88123", "strong", "amp", "harbour", "2019", "4455", "train")
        if worded(collection, text)
    ]
    assert found == ["linen", "88123"]


def test_a_sku_finds_its_variant_unless_the_filter_hides_that(collection, tmp_path):
    variants = [("QC-W", "White", 3, 0), ("QC-B", "Black", 2, 1), ("QC-G", "Green", 0, 1), ("QC-P", "Pink", 1, 1)]
    rows = [
        {"id": "cap", "title": "Quay Cap", "sku": sku, "colour": colour, "stock": stock, "picture": number}
        for sku, colour, stock, number in variants
    ]
    other = {"id": "hat", "title": "Hat", "sku": "H", "colour": "Blue", "stock": 1, "picture": 2}
    index_rows(collection, tmp_path, [*rows, other], id_column="id")
    for sku, colour, _, number in variants:
        for text in (sku, f"{colour} cap"):
            best = collection.search(text, 1)[0]
            assert (best.variant["sku"], best.path) == (sku, str(tmp_path / f"{number}.png"))
    for options in ({"where": "stock>0"}, {"scope": Scope(["stock>0"], ["sku", "colour"])}):
        assert [worded(collection, text, **options) for text in ("green", "gree", "pink")] == [set(), set(), {"cap"}]


def test_ready_vectors_of_no_model_are_found_by_their_words_alone(tmp_path):
    np.savez(tmp_path / "vectors.npz", vectors=np.eye(3), ids=["harbour-1", "meadow-2", "harbour-3"])
    with lookalike.Collection(tmp_path / "collection") as collection:
        collection.index(tmp_path / "vectors.npz")
        assert [(match.id, match.score) for match in collection.search("harbour 3")] == [
            ("harbour-3", 0),
            ("harbour-1", 0),
        ]
        with pytest.raises(CollectionError, match="takes only vectors"):
            collection.search("laptop")


def test_words_beside_a_picture_do_not_outweigh_it(many):
    vector = many.sample(1)[1][0]
    plain = many.search([vector, ("quay", 0.2)], 100, keywords=False)
    found = many.search([vector, ("quay", 0.2)], 100)
    assert found != plain
    assert not all(match.matched for match in found[:20])
    assert not any(match.relevant for match in found)


@pytest.mark.parametrize("max_lookups", [5, 500])
@pytest.mark.parametrize(
    "options", [{}, {"where": "shelf!=north"}, {"group_by": "title"}, {"group_by": "shelf"}, {"min_score": "median"}]
)
def test_any_page_is_a_slice_of_the_whole_ranking(many, monkeypatch, options, max_lookups):
    """The whole ranking scores every item, and a short one searches only where it must."""
    monkeypatch.setattr(fusion, "_MAX_LOOKUPS", max_lookups)
    monkeypatch.setattr("lookalike.search.grouping._KEYWORD_DEPTH", 1)
    texts = ["quay", "harbour inlet", "skerry ridge laptop", "meadow quay west"]
    if "min_score" in options:
        options = {"min_score": np.median([match.score for match in many.search("quay", 100)]) + 1e-4}
    wholes = many.search_many(texts, 1000, **options)
    for offset, k in ((0, 1), (0, 3), (3, 7), (20, 30)):
        for page, whole in zip(many.search_many(texts, k, offset=offset, **options), wholes, strict=True):
            assert [match.key for match in page] == [match.key for match in whole[offset : offset + k]]
    assert all(match.score >= options.get("min_score", -1) for whole in wholes for match in whole)


def test_all_that_have_the_words_are_counted(many):
    titles = [set(match.metadata["title"].split()) for match in many.search(k=1000, where="shelf=east")]
    found = many.search("quay ridge", relevant=True, where="shelf=east")
    assert len(found) == sum({"quay", "ridge"} <= title for title in titles) > 0


@pytest.mark.parametrize(("text", "are_many"), [("quay south", True), ("quay ridge south", False)])
def test_an_item_that_lacks_a_required_word_is_not_relevant_however_close(many, monkeypatch, text, are_many):
    monkeypatch.setattr("lookalike.search.grouping._KEYWORD_DEPTH", 1)
    cut_off_at(monkeypatch, -1)
    whole = many.search(text, 1000, where="id!=P3")
    for match in whole:
        has_required = match.metadata["shelf"] == "south" and ("quay" in match.metadata["title"] or not are_many)
        assert match.relevant == has_required
    fitting = [match.key for match in whole if match.relevant]
    assert [match.key for match in whole[: len(fitting)]] == fitting
    for k in (3, 15, 40, len(fitting) + 2):
        assert [match.key for match in many.search(text, k, where="id!=P3")] == [one.key for one in whole[:k]]
    assert many.search(text, relevant=True, where="id!=P3").total == len(fitting)
    assert all(match.relevant for match in many.search("quay south north", 1000))  # which no item has


def test_a_photo_with_no_columns_is_judged_by_its_cosine(collection, tmp_path, photos, monkeypatch):
    cut_off_at(monkeypatch, -1)
    colours = ["black", "black", "black", "grey"]
    index_rows(collection, tmp_path, [{"id": f"P{n}", "title": "Cap", "colour": one} for n, one in enumerate(colours)])
    collection.index(photos)
    assert [match.id for match in collection.search("black cap", 20) if not match.relevant] == ["P3"]


def test_a_known_word_may_have_lost_a_letter_but_that_is_only_a_guess(shop, monkeypatch):
    monkeypatch.setattr("lookalike.search.keywords.KeywordMatcher._is_known_word", lambda *_: True)
    found = shop.search("harbor NL", 20)
    assert [(match.id, match.relevant) for match in found if "title" in match.matched] == [("NL-4471-NV", None)]
    assert not any("title" in match.matched for match in shop.search("karbour NL", 20))


def test_a_vector_database_gives_the_same_ranking(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(fusion, "_MAX_LOOKUPS", 2)
    monkeypatch.setattr("lookalike.search.grouping._KEYWORD_DEPTH", 1)
    index_rows(collection, tmp_path, [{"id": f"P{number}", "title": WORDS[number % 3]} for number in range(18)])
    local = [match.id for match in collection.search("quay", 4, where="id!=P1")]
    collection.reindex(kind="qdrant", url=str(tmp_path / "qdrant"))
    assert [match.id for match in collection.search("quay", 4, where="id!=P1")] == local
    assert set(local) < {"P4", "P7", "P10", "P13", "P16"}


@pytest.mark.parametrize("seed", range(2))
def test_what_is_out_of_scope_has_no_effect(tmp_path, tiny, seed):
    """Two shops have the same public part, and differ in a column, in captions, and in the products not for sale."""
    hidden_words = [*WORDS, "harbours", "harbou", "quays", "skery", "inlets", "secret", "ridgeway"]
    answers = []
    for shop in (1, 2):
        public = random.Random(seed)
        private = random.Random(10 * seed + shop)
        rows = []
        for number in range(24):
            is_live = number % 2
            title = public.sample(WORDS, 2) if is_live else private.sample(hidden_words, 3)
            hidden = {name: " ".join(private.sample(hidden_words, 2)) for name in ("supplier", "caption")}
            item_id = f"P{number}" if is_live else f"{private.choice(hidden_words)}-{number}"
            rows.append({"id": item_id, "title": " ".join(title), "live": is_live, **hidden})
        with lookalike.Collection(tmp_path / f"collection {shop}") as collection:
            index_rows(collection, tmp_path, rows, model=tiny)
            texts = [*hidden_words, "secre", "secert", "harb", "quay secret", "ridge inlet", "skery quay", "13"]
            found = collection.search_many(texts, 24, scope=Scope(["live=1"], ["title", "captions", "path"]))
            answers.append([[(one.id, one.matched, one.relevant) for one in matches] for matches in found])
            assert worded(collection, "secret")
    assert answers[0] == answers[1]
    assert {name for matches in answers[0] for _, matched, _ in matches for name in matched} == {"title", "id"}


def test_evaluate_finds_no_caption_by_its_words(collection, tmp_path, tiny):
    rows = [{"id": f"P{number}", "text": f"{WORDS[number % 6]} {WORDS[number // 6]}"} for number in range(36)]
    index_rows(collection, tmp_path, rows)
    assert all(collection.search(row["text"], 1)[0].id == row["id"] for row in rows[:6])
    model = lookalike.load_model(tiny)
    pictures = model.embed_images([tmp_path / f"{number}.png" for number in range(36)])
    nearest = (model.embed_texts([row["text"] for row in rows]) @ pictures.T).argmax(axis=1)
    [run] = [run for run in lookalike.evaluate(collection).as_dict()["runs"] if run["task"] == "text-to-image"]
    assert run["metrics"]["recall@1"] == pytest.approx(np.mean(nearest == np.arange(36)), abs=0.03)
    assert run["metrics"]["recall@1"] < 0.5
