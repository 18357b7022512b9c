"""The metrics and their statistics, against worked examples and the obvious loops."""

import itertools

import numpy as np
import pytest

from lookalike import metrics

NAMES = ["recall@1", "recall@2", "recall@4", "precision@1", "precision@3", "precision@9", "map@r", "map", "mrr"]


def obvious(name, hits):
    """One query's figure from the correctness of its ranking."""
    kind, _, k = name.partition("@")
    precisions = [sum(hits[: rank + 1]) / (rank + 1) * hit for rank, hit in enumerate(hits)]
    if kind == "map":
        return sum(precisions[: sum(hits) if k else None]) / sum(hits)
    if kind == "mrr":
        return 1 / (hits.index(True) + 1)
    return any(hits[: int(k)]) if kind == "recall" else sum(hits[: int(k)]) / int(k)


def test_a_worked_example():
    ranks = metrics.Ranks.of([[0.9, 0.8, 0.7, 0.6]], [[False, True, False, True]])
    expected = {"recall@1": 0, "recall@2": 1, "precision@5": 0.4, "map@r": 0.25, "map": 0.5, "mrr": 0.5}
    assert {name: metrics.metric(name)(ranks)[0] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_each_metric_is_the_mean_of_the_obvious_loop_over_all_orders_of_the_rows(name, levels):
    rng = np.random.default_rng(levels)
    scores, correct = rng.integers(levels, size=(25, 5)).astype(float), rng.random((25, 5)) < 0.3
    correct[np.arange(25), rng.integers(5, size=25)] = True
    expected = [
        np.mean(
            [
                obvious(name, [bool(hits[item]) for item in sorted(order, key=lambda item: -row[item])])
                for order in itertools.permutations(range(5))
            ]
        )
        for row, hits in zip(scores, correct, strict=True)
    ]
    assert metrics.metric(name)(metrics.Ranks.of(scores, correct)) == pytest.approx(expected)


def test_an_interval_is_as_wide_as_theory_says_whatever_the_order():
    values = np.repeat([[1.0], [0.0]], [1600, 400], axis=0)
    half_width = 1.96 * (0.8 * 0.2 / 2000) ** 0.5
    assert metrics.intervals(values)[0] == pytest.approx([0.8 - half_width, 0.8 + half_width], abs=0.002)
    assert (metrics.intervals(np.random.default_rng(1).permutation(values)) == metrics.intervals(values)).all()


def test_the_threshold_is_the_lowest_score_with_the_precision():
    # Top results, best first: right .9, right .8, wrong .75 twice (once with the match taken out), right .7.
    best_correct, best_wrong = np.array([0.9, 0.8, 0.7, 0.3]), np.array([0.1, 0.2, 0.4, 0.75])
    assert metrics.threshold_at_precision(best_correct, best_wrong, 0.9) == (0.8, 0.5, 1)
    assert metrics.threshold_at_precision(best_correct, best_wrong, 0.6) == (0.7, 0.75, 0.75)
    assert metrics.threshold_at_precision(best_correct[3:], best_wrong[3:], 0.9) is None


@pytest.mark.parametrize(("wins", "confidence", "is_clear"), [(5, 0.95, False), (6, 0.95, True), (3, 0.68, True)])
def test_a_few_wins_in_a_row_are_within_chance(wins, confidence, is_clear):
    values, baseline = (np.arange(100) < wins).astype(float), np.zeros(100)
    assert metrics.PairedTest(values, baseline, confidence).is_better() == is_clear
    assert metrics.PairedTest(baseline, values, confidence).is_worse() == is_clear
    assert not metrics.PairedTest(values, baseline, confidence).is_worse()
    assert not metrics.PairedTest(values, baseline, confidence).is_better(by_more_than=0.1)


@pytest.mark.parametrize(("confidence", "standard_errors"), [(0.95, 1.96), (0.68, 1)])
def test_a_paired_interval_agrees_with_the_standard_error_of_the_differences(confidence, standard_errors):
    rng = np.random.default_rng(1)
    baseline, differences = rng.random(2000), rng.normal(0.01, 0.05, 2000)
    margin = standard_errors * differences.std() / np.sqrt(2000)
    expected = differences.mean() - margin, differences.mean() + margin
    test = metrics.PairedTest(baseline + differences, baseline, confidence)
    assert test.interval == pytest.approx(expected, abs=0.15 * margin)
