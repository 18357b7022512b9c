"""How well search knows what fits, and how it combines a query's parts. It fails where a figure falls below its bar."""

import itertools
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import relevance_sets as sets
from lookalike.search.cutoff import CutoffRule

COMPOSED_QUERIES = 200
PICTURE_QUERIES = 100


def quality(data, work):
    """Measure on sets that the cut-off's settings were not chosen on."""
    fashion = sets.fashion(data, work)
    reported = {"ImageNet": sets.imagenet(data, work), "Flickr": sets.flickr(data, work), "Fashion": fashion}
    figures = [*_word_cutoffs(reported), *_picture_cutoff(fashion, reported["Flickr"]), *_composed(fashion)]
    figures += _steered(fashion)
    for title, figure, bar in figures:
        print(f"{title:76}{figure:6.3f}" + (f"   at least {bar}" if bar else ""))
    if missed := [title for title, figure, bar in figures if figure < bar]:
        sys.exit(f"Below the bar: {'; '.join(missed)}")


def f1(found, wanted):
    return 2 * len(found & wanted) / (len(found) + len(wanted))


def _keys(matches):
    return {match.key for match in matches}


def _word_cutoffs(reported):
    for keywords, how, bar in ((True, "with keywords", 0.75), (False, "pictures alone", 0.64)):
        scores = []
        for name, (collection, _, present, absent) in reported.items():
            found = [collection.search(text, relevant=True, keywords=keywords) for text in [*present, *absent]]
            scores.append(np.mean([f1(_keys(one), keys) for one, keys in zip(found, present.values(), strict=False)]))
            yield f"{name}, {len(present)} words, {how}: F1", scores[-1], 0
            if absent:
                empty = np.mean([not one for one in found[len(present) :]])
                yield f"{name}, {len(absent)} absent things, {how}: empty", empty, 0.9
        yield f"Mean F1, {how}", np.mean(scores), bar


def _picture_cutoff(fashion, elsewhere):
    rng = np.random.default_rng(0)
    kinds = {key: keys for keys in fashion.present.values() for key in keys}
    typed = [item for item in fashion.items if item.key in kinds]
    queries = [typed[place] for place in rng.permutation(len(typed))[:PICTURE_QUERIES]]
    for title, options, bar in (("the top ten", {}, 0), ("relevant", {"relevant": True}, 0.35)):
        found = fashion.collection.search_many(queries, **options)
        scores = [f1(_keys(one), kinds[query.key] - {query.key}) for one, query in zip(found, queries, strict=True)]
        yield f"Fashion, by an item, {title}: F1 for its type", np.mean(scores), bar
    found = elsewhere.collection.search_many([Path(item.path) for item in queries[:40]], 1)
    yield "Flickr, by a product's picture: all weak", np.mean([not one[0].relevant for one in found]), 0.9


def _composed(fashion):
    """An item and the name of another colour, where the shop has at least ten such things."""
    rng = np.random.default_rng(0)
    colour = {item.key: item.metadata.get("colour", "").lower() for item in fashion.items}
    categories = {}
    for item in fashion.items:
        categories.setdefault(item.metadata["category"], set()).add(item.key)
    for name, kinds, bars in (("category", categories, (0.65, 0.58)), ("type", fashion.present, (0, 0))):
        kind_of = {key: keys for keys in kinds.values() for key in keys}
        queries = []
        for place in rng.permutation(len(fashion.items)):
            item, other = fashion.items[place], str(rng.choice(sets.split(sets.COLOURS)))
            wanted = {key for key in kind_of.get(item.key, ()) if colour[key] == other}
            if other != colour[item.key] and len(wanted) >= 10:
                queries.append(([item, other], wanted))
            if len(queries) == COMPOSED_QUERIES:
                break
        for keywords, how, bar in zip((True, False), ("with keywords", "pictures alone"), bars, strict=True):
            found = [fashion.collection.search(query, keywords=keywords) for query, _ in queries]
            precision = np.mean(
                [len(_keys(one) & wanted) / 10 for one, (_, wanted) in zip(found, queries, strict=True)]
            )
            yield f"An item and a colour, {how}: precision@10 for its {name} in it", precision, bar


def _steered(fashion):
    """Words, and then less like their first result, or not their commonest colour."""
    search = fashion.collection.search
    for keywords, how in ((True, "with keywords"), (False, "pictures alone")):
        before = {text: search(text, keywords=keywords) for text in fashion.present}
        plain = sum(len(_keys(found) & fashion.present[text]) for text, found in before.items())
        for title, pick in (("Less like the first", lambda found: found[0]), ("Not a colour", _commonest_colour)):
            after = {text: search(text, unlike=pick(found), keywords=keywords) for text, found in before.items()}
            kept = sum(len(_keys(found) & fashion.present[text]) for text, found in after.items())
            new = np.mean([len(_keys(after[text]) - _keys(before[text])) / 10 for text in before])
            yield f"{title}, {how}: share of the type's precision@10 kept", kept / plain, 0.9
            yield f"{title}, {how}: share of the top ten that is new", new, 0.4


def _commonest_colour(matches):
    [(colour, _)] = Counter(match.metadata.get("colour", "black") for match in matches).most_common(1)
    return colour.lower()


# Choosing the settings


def settings(data, work):
    """Print the rules that do best on Imagenette and grocery, whole and cut down to small collections."""
    rng = np.random.default_rng(0)
    by_text, by_picture, absent = [], [], []
    for labelled, sizes in ((sets.imagenette(data, work), (15, 50)), (sets.grocery(data, work), (40, 200))):
        items, vectors, _ = labelled.collection.sample(100_000)
        fits = np.array([[item.key in keys for item in items] for keys in labelled.present.values()])
        texts = labelled.collection.model.embed_texts([*labelled.present, *labelled.absent])
        for size in (len(items), *sizes):
            rows = rng.permutation(len(items))[:size]
            cosines = texts @ vectors[rows].T
            by_text.append(_f1_curves(cosines[: len(fits)], fits[:, rows]))
            absent.append(cosines[len(fits) :].max(axis=1))
            others = ~np.eye(size, dtype=bool)[:200]
            cosines = (vectors[rows[:200]] @ vectors[rows].T)[others].reshape(len(others), -1)
            same = (fits[:, rows[:200]].T @ fits[:, rows])[others].reshape(len(others), -1)
            by_picture.append(_f1_curves(cosines, same))
    by_text += _one_of_each(sets.grocery(data, work, "label"))
    floor = next(step / 200 for step in range(200) if all(np.mean(best < step / 200) >= 0.9 for best in absent))
    grid = itertools.product(np.arange(0.1, 0.125, 0.002), (0.5, 0.7, 0.9))  # the cut-off at a mean of 0.13
    rules = [CutoffRule(floor, round(float(usual - 0.13 * slope), 4), slope) for usual, slope in grid]
    print("Words:", *_best_rule(rules, by_text))
    start = CutoffRule(floor=0.75, intercept=0, slope=0, lowest=0.68, highest=0.9)
    grid = itertools.product(np.arange(0.66, 0.85, 0.02), (1, 1.5, 2))  # the cut-off at a mean of 0.85
    rules = [replace(start, intercept=round(float(usual - 0.85 * slope), 3), slope=slope) for usual, slope in grid]
    print("Pictures:", *_best_rule(rules, by_picture))


def _one_of_each(labelled):
    """Return two tasks in which each query has one picture: the first of its class, and the last."""
    items, vectors, _ = labelled.collection.sample(100_000)
    vector_of = {item.key: vector for item, vector in zip(items, vectors, strict=True)}
    texts = labelled.collection.model.embed_texts(labelled.present)
    galleries = [np.array([vector_of[pick(keys)] for keys in labelled.present.values()]) for pick in (min, max)]
    return [_f1_curves(texts @ gallery.T, np.eye(len(texts), dtype=bool)) for gallery in galleries]


def _f1_curves(cosines, fits):
    """Return for each query that something fits its falling cosines, and the F1 of each number of results."""
    curves = []
    for own, wanted in zip(cosines, fits, strict=True):
        if wanted.any():
            order = np.argsort(-own)
            found = np.concatenate([[0], wanted[order].cumsum()])
            curves.append((own[order], 2 * found / (np.arange(len(found)) + wanted.sum())))
    return curves


def _best_rule(rules, tasks):
    def mean_f1(rule):
        return np.mean([np.mean([f1s[(own >= rule.cutoff(own)).sum()] for own, f1s in task]) for task in tasks])

    best = max(rules, key=mean_f1)
    return best, f"F1 {mean_f1(best):.3f}"
