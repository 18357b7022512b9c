"""Killing, stopping and starving a real `lookalike index`."""

import json
import resource
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from samples import COMMAND, draw, everything, run

import lookalike

PICTURES = 300


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for number in range(PICTURES):
        draw(folder / f"{number}.png", number)
    return folder


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_is_searchable_and_resumes(many, tiny, tmp_path, stop, status):
    collection = lookalike.Collection(tmp_path)
    slow_model = ["--model", tiny, "--input-size", "384x384"]
    process = subprocess.Popen([*COMMAND, "index", many, "-c", tmp_path, *slow_model], stderr=subprocess.PIPE)
    while process.poll() is None:
        with suppress(lookalike.LookalikeError):
            if everything(collection):
                break
        time.sleep(0.02)
    with pytest.raises(lookalike.LookalikeError, match="already running"):
        collection.index(many)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == status

    kept = len(everything(collection))
    assert 0 < kept < PICTURES
    report = collection.index(many)
    assert (report.unchanged, report.embedded) == (kept, PICTURES - kept)


def test_a_full_disk_leaves_a_collection_that_resumes(collection, many, photos):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    collection.index(photos)
    collection.close()
    starved = run("index", many, "-c", collection.folder, preexec_fn=limit_file_size)
    assert starved.returncode == 1
    assert "may be full" in starved.err
    assert len(everything(collection)) >= 6
    assert json.loads(run("index", many, "-c", collection.folder, "--json").out)["skipped"] == []
    assert len(everything(collection)) == PICTURES + 6
