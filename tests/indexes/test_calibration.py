"""Calibration takes the cheapest parameters that are enough, and states a recall that it measured on other queries."""

import numpy as np
import pytest

from lookalike.indexes.calibration import SampleQuery, calibrate, is_enough, sample_queries
from lookalike.indexes.protocol import Neighbours


class Ladder:
    """An index whose sample queries are numbers: each misses as many neighbours as it exceeds the parameter by."""

    margin = 0.5

    def __init__(self):
        self.searches = 0

    def count_misses(self, sample, parameters):
        for difficulty in sample:
            self.searches += 1
            yield max(0, difficulty - parameters)

    def cheapest(self, sample, allowed, at_least):
        return next(rung for rung in range(at_least or 0, 11) if is_enough(self, sample, rung, allowed))


@pytest.mark.parametrize(
    ("measuring", "parameters", "recall"),
    [
        ([2] * 10, 2, 1.0),
        ([2] * 9 + [9], 2, 0.93),  # within the target, though not within the margin
        ([5] * 10, 5, 1.0),  # short of the target, so it is tuned further
    ],
)
def test_the_first_two_thirds_tune_and_the_rest_measure(measuring, parameters, recall):
    point = calibrate(Ladder(), [2] * 19 + [8] + measuring, target=0.9)
    assert (point.parameters, point.recall) == (parameters, recall)


def test_a_trial_stops_once_it_is_sure_to_fail():
    index = Ladder()
    assert not is_enough(index, [3] * 100, 0, allowed=0.01)  # 10 misses of 1,000
    assert index.searches == 4


def test_the_ground_truth_leaves_out_what_is_hidden_from_pictures_alone():
    gallery = np.arange(30, dtype=np.float32)[:, None]
    query = np.ones((1, 1), np.float32)
    [picture], [text] = sample_queries([(np.arange(30), gallery)], query, [np.array([29, 27])], query)
    assert picture.ground_truth.keys.tolist() == [28, *range(26, 16, -1)]
    assert (picture.kth_score, text.kth_score) == (18, 20)


def test_equal_vectors_count_alike():
    truth = Neighbours(np.arange(11), np.full(11, 0.5, np.float32))
    query = SampleQuery(np.ones(1, np.float32), np.zeros(0, np.int64), truth)
    assert query.count_misses(np.array([0.5] * 7 + [0.4] * 3), 1e-6) == 3
    assert query.count_misses(np.array([0.5] * 11), 1e-6) == 0
