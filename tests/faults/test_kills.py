"""A few of the kills that `python -m benchmarks kills` makes by the hundred, and the same checks on a full disk."""

import os
import resource
from functools import partial

import pytest

from benchmarks.faults import CASES, Trial

_LEFT_TO_THE_BENCHMARK = ("reindex --model, tuned", "export .parquet", "export .csv", "duplicates --undo")


@pytest.fixture
def new_trial(tmp_path, tiny, other_tiny):
    return lambda name: Trial(CASES[name], tmp_path / "faults", [tiny, other_tiny])


@pytest.mark.parametrize("name", [name for name in CASES if name not in _LEFT_TO_THE_BENCHMARK])
def test_a_killed_command_loses_nothing_and_the_next_one_finishes(new_trial, name):
    assert not new_trial(name).kill(times=3 if "another drive" in name else 1, seed=len(name))


@pytest.mark.parametrize(("name", "size"), [("reindex --model", 60_000), ("export .npz", 3000), ("embed", 100_000)])
def test_a_command_that_runs_out_of_room_says_so_and_loses_nothing(new_trial, name, size):
    trial = new_trial(name)
    trial.reset()
    starved = trial.run(partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size)))
    assert starved.status == 1
    assert "Make room" in starved.err or "name a place without that limit" in starved.err
    assert not list(trial.faults())


def test_the_checks_notice_a_lost_picture(new_trial):
    trial = new_trial("relocate")
    os.unlink(trial.folder / "moved" / "3.png")
    assert "a picture or a sidecar is lost" in list(trial.faults())
