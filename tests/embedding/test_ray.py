"""Two Ray nodes on loopback, each with a process manager and an object store of its own."""

import io
import os
import shutil
import threading
from collections import Counter

import numpy as np
import psutil
import pytest
import ray
from buckets import bucket, s3_server, write_shard  # noqa: F401
from ray.cluster_utils import Cluster
from samples import counts, draw, picture, run, serving

import lookalike
from lookalike.embedding import pipeline, ray_cluster
from lookalike.embedding import ray as ray_backend
from lookalike.models.devices import TORCH_CPU, likely_gpu
from lookalike.sources import contents

NODE = {"num_cpus": 1, "object_store_memory": 100 * 1024**2}


@pytest.fixture(scope="module")
def cluster(s3_server):  # noqa: F811
    with ray_cluster.loopback_only(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "disabled")
        cluster = Cluster(
            initialize_head=True, head_node_args=NODE | {"include_dashboard": False}, enable_token_auth=False
        )
        cluster.add_node(**NODE)
        ray.init(cluster.address, log_to_driver=False)
        yield cluster
        ray.shutdown()
        cluster.shutdown()


def assert_same(ours, theirs, tolerance=0):
    (matches, vectors, _), (their_matches, their_vectors, _) = ours.sample(10_000), theirs.sample(10_000)
    assert list(matches) == list(their_matches)
    np.testing.assert_allclose(vectors, their_vectors, atol=tolerance, rtol=0)
    assert list(map(ours.thumbnail, matches[:5])) == list(map(theirs.thumbnail, matches[:5]))


@pytest.fixture
def pair(tmp_path, tiny):
    with lookalike.Collection(tmp_path / "spread") as spread, lookalike.Collection(tmp_path / "local") as local:
        for one in (spread, local):
            one.index([], model=tiny)
        yield spread, local


def test_a_cluster_gives_a_local_runs_result_and_is_as_incremental(cluster, pair, photos, monkeypatch, caplog):
    spread, local = pair
    for number in range(6, 60):
        draw(photos / "more" / f"{number}.png", number)
    shutil.copy(photos / "0.png", photos / "copy.png")
    (photos / "broken.jpg").write_bytes(b"no picture")
    report = spread.index(photos, ray=cluster.address)
    assert report == local.index(photos)
    assert (report.added, report.embedded, len(report.skipped)) == (61, 60, 1)
    assert_same(spread, local)
    assert "does not see" not in caplog.text

    (photos / "more").rename(photos / "moved")
    (photos / "1.png").unlink()
    draw(photos / "2.png", 100)
    other, stamp_of = str(draw(photos / "new.png", 101)), contents.stamp_of
    with monkeypatch.context() as patch:  # as if the workers had another file of that name
        patch.setattr(pipeline, "stamp_of", lambda path: "1 2 3" if path == other else stamp_of(path))
        report = spread.index(ray=cluster.address)
    assert report == local.index()
    assert (counts(report), report.embedded) == ((1, 55, 1, 5), 2)
    assert_same(spread, local)
    assert f"does not see {other}" in caplog.text


def test_workers_read_objects_and_shards_themselves(cluster, pair, photos, bucket, tmp_path):  # noqa: F811
    spread, local = pair
    write_shard(tmp_path / "shards", 0, range(10, 20))
    sources = bucket.upload(photos, "photos"), bucket.upload(tmp_path / "shards", "shards"), tmp_path / "shards"
    report = spread.index(*sources, ray=cluster.address)
    assert report == local.index(*sources)
    assert (report.added, report.embedded) == (26, 16)
    assert_same(spread, local)
    assert spread.thumbnail(spread.search(picture(12))[0])


def test_a_worker_that_feeds_a_gpu_gives_the_same_vectors(cluster, pair, photos):
    spread, local = pair
    with lookalike.Collection(spread.folder, device=TORCH_CPU) as accelerated:
        assert accelerated.index(photos, speed="exact", ray="auto") == local.index(photos, speed="exact")
    assert_same(spread, local, tolerance=1e-5)
    with pytest.raises(lookalike.LookalikeError, match="has no GPU"):
        lookalike.Collection(spread.folder, device="cuda").index(draw(photos / "new.png", 9), ray="auto")


@pytest.mark.skipif(likely_gpu() is not None, reason="this machine has a GPU")
def test_a_gpu_that_ray_sees_and_torch_does_not_is_an_error_only_if_it_was_asked_for(cluster, pair, photos):
    spread, local = pair
    node = cluster.add_node(num_gpus=1, **NODE)
    try:
        assert spread.index(photos, ray="auto") == local.index(photos)
        with pytest.raises(lookalike.LookalikeError, match=r"on the cluster's machine .*no cuda device"):
            lookalike.Collection(spread.folder, device="cuda").index(draw(photos / "new.png", 9), ray="auto")
    finally:
        cluster.remove_node(node)
    assert_same(spread, local)


def kill_asker(request):
    port, ours = request.client_address[1], psutil.Process().children(recursive=True)
    workers = (one for one in ours if one.is_running() and "MapWorker" in "".join(one.cmdline()))
    (asker,) = (one for one in workers if any(c.laddr.port == port for c in one.net_connections("tcp")))
    asker.kill()
    return asker


def test_a_picture_that_kills_every_worker_ends_the_run(cluster, pair, monkeypatch):
    monkeypatch.setattr(ray_backend, "_MAX_ATTEMPTS", 1)
    with serving(kill_asker) as site, pytest.raises(lookalike.LookalikeError, match=r"died again.*/bad.png"):
        pair[0].index([{"path": f"{site}/bad.png"}], ray=cluster.address, allow_host=site)


def test_a_worker_that_is_killed_midway_loses_nothing_and_nothing_comes_twice(cluster, pair):
    spread, local = pair
    asked, killed, lock = Counter(), [], threading.Lock()

    def answer(request):
        with lock:
            asked[request.path] += 1
            if len(asked) == 50 and not killed:
                killed.append(kill_asker(request))
        picture(int(request.path[1:-4])).save(content := io.BytesIO(), "PNG")
        request.send(200, content.getvalue())

    with serving(answer) as site:
        rows = [{"id": number, "path": f"{site}/{number}.png"} for number in range(120)]
        report = spread.index(rows, ray=cluster.address, allow_host=site)
        assert len(killed) == 1
        assert 120 < asked.total() <= 120 + 16  # only the dead worker's chunks were fetched again
        assert report == local.index(rows, allow_host=site)
    assert (report.added, report.embedded) == (120, 120)
    assert_same(spread, local)


def test_a_local_cluster_stays_on_this_machine_and_ends_with_the_command(tmp_path, tiny):
    listening, family = set(), set()

    def answer(request):
        command = next(one for one in psutil.Process().children() if "--ray" in one.cmdline())
        family.update(command.children(recursive=True))
        sockets = (c for one in (command, *family) if one.is_running() for c in one.net_connections("tcp"))
        listening.update(c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.status == "LISTEN")
        assert not any("dashboard.py" in " ".join(one.cmdline()) for one in family)
        picture(0).save(content := io.BytesIO(), "PNG")
        request.send(200, content.getvalue())

    with serving(answer) as site:
        (tmp_path / "one.csv").write_text(f"path\n{site}/0.png\n")
        plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        done = run("index", "one.csv", "--model", tiny, "--ray", "local", "--allow-host", site, cwd=tmp_path, env=plain)
    assert done.out.startswith("1 added"), done.err
    assert [line for line in done.err.split("\n") if line and "Embedding" not in line and "Preparing" not in line] == []
    assert listening == {"127.0.0.1"}
    assert not [one for one in psutil.wait_procs(family, timeout=20)[1] if one.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("address", "reason"),
    [("127.0.0.1:1", "there is no Ray cluster at"), ("ray://127.0.0.1:1", "HOST:PORT"), ("head", "HOST:PORT")],
)
def test_a_wrong_address_is_refused_before_any_work(tmp_path, photos, address, reason):
    with pytest.raises(lookalike.LookalikeError, match=reason):
        lookalike.Collection(tmp_path / "new").index(photos, ray=address)
    assert not (tmp_path / "new").exists()


def test_a_ray_that_cannot_be_kept_to_this_machine_is_refused(monkeypatch):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(lookalike.LookalikeError, match="this version of Ray"), ray_cluster.loopback_only():
        pytest.fail("a cluster could have been started")


def test_a_cluster_gives_regions_to_pictures_that_have_only_their_vectors(cluster, tmp_path, photos, siglip):
    with lookalike.Collection(tmp_path / "spread") as spread, lookalike.Collection(tmp_path / "local") as local:
        local.index(photos, model=siglip, regions=True)
        spread.index(photos, model=siglip)
        assert spread.reindex(regions=True, ray=cluster.address).embedded == 6
        query = np.random.default_rng(0).standard_normal(64)
        ours, theirs = spread.search(query), local.search(query)
        assert [(match.id, match.region) for match in ours] == [(match.id, match.region) for match in theirs]
        assert [match.score for match in ours] == pytest.approx([match.score for match in theirs], abs=1e-4)
        assert any(match.region for match in ours)
