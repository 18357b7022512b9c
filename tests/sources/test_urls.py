"""Pictures by URL, from a server that is slow, flaky and wrong."""

import gzip
import io
import socket
import threading
import time
from collections import Counter
from email.utils import formatdate

import pytest
from samples import counts, everything, picture, serving

from lookalike.embedding.threads import READS_AT_ONCE
from lookalike.sources import urls


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(urls, "RETRY_DELAYS", (0.01, 0.01))
    monkeypatch.setattr(urls, "MAX_BYTES", 1024**2)


def png(seed):
    out = io.BytesIO()
    picture(seed).save(out, "PNG")
    return out.getvalue()


def feed(address, *names):
    return [{"id": name, "image_link": f"{address}/{name}"} for name in names]


def test_each_fault_is_retried_or_reported(collection, monkeypatch):
    monkeypatch.setattr(urls, "TIMEOUT_SECONDS", 1.0)
    asked = Counter()

    def answer(request):
        name = request.path[1:]
        asked[name] += 1
        match name:
            case "flaky" if asked[name] < 3:
                request.send(503, Retry_After=0)
            case "cut" if asked[name] < 2:
                request.send(200, png(0)[:99], Content_Length=len(png(0)))
            case "flaky" | "cut" | "fine":
                request.send(200, png(0), Content_Type="text/plain")
            case "moved" | "loop" | "local":
                request.send(302, Location={"moved": "/fine", "loop": "/loop", "local": "file:///a.png"}[name])
            case "page":
                request.send(200, b"<html>", Content_Type="image/png")
            case "huge":
                request.send(200, Content_Length=10**10)
            case "swelling":
                request.send(200, gzip.compress(bytes(5 * 1024**2)), Content_Encoding="gzip")
            case "dripping":
                request.send(200, Content_Length=None)
                for _ in range(100):
                    request.wfile.write(b"x")
                    time.sleep(0.1)
            case _:
                request.send(int(name))

    reasons = {
        "404": "HTTP 404",
        "500": "3 attempts",
        "304": "HTTP 304",
        "loop": "too many redirects",
        "local": "not a usable web address",
        "page": "not a picture",
        "huge": "limit of 1 MB",
        "swelling": "limit of 1 MB",
        "dripping": "within 1 s",
    }
    with serving(answer) as address:
        report = collection.index(feed(address, *reasons, "flaky", "cut", "moved"), allow_host=address)
    assert sorted(everything(collection)) == ["cut", "flaky", "moved"]
    for skipped, reason in zip(report.skipped, reasons.values(), strict=True):
        assert reason in skipped.reason
    assert (asked["404"], asked["500"]) == (1, 3)


@pytest.mark.parametrize(("told", "asked"), [("ETag", "If-None-Match"), ("Last_Modified", "If-Modified-Since")])
def test_known_urls_are_asked_conditionally_and_outlast_the_site(collection, other_tiny, told, asked):
    versions, sent = {"/a": 1, "/b": 2}, []

    def answer(request):
        version = versions.get(request.path)
        if version is None or request.headers[asked] == str(version):
            return request.send(304 if version else 500)
        sent.append(request.path)
        return request.send(200, png(version), **{told: version})

    with serving(answer) as address:
        rows = feed(address, "a", "b")
        collection.index(rows, name="shop", allow_host="127.0.0.1")  # the source remembers it
        sent.clear()
        versions["/b"] = 3
        assert counts(collection.index(rows, name="shop", recheck_urls=False)) == (0, 0, 0, 2)
        assert counts(collection.index(rows, name="shop")) == (0, 1, 0, 1)
        assert sent == ["/b"]
        assert collection.reindex(other_tiny).embedded == 2
        versions.clear()
        report = collection.index(rows, name="shop")
    assert (len(report.skipped), report.removed) == (2, 0)
    best = collection.search(picture(3))[0]
    assert (best.id, best.path, best.score) == ("b", f"{address}/b", pytest.approx(1, abs=1e-3))
    assert collection.thumbnail(best).startswith(b"\xff\xd8")


def test_requests_overlap_up_to_a_bound(collection):
    under_way, seen, lock = [0], [], threading.Lock()

    def answer(request):
        with lock:
            under_way[0] += 1
            seen.append(under_way[0])
        time.sleep(0.1)
        with lock:
            under_way[0] -= 1
        request.send(200, png(0))

    with serving(answer) as address:
        assert collection.index(feed(address, *range(60)), allow_host=address).added == 60
    assert 1 < max(seen) <= READS_AT_ONCE


def test_a_host_that_never_answers_is_given_up(collection):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        report = collection.index(feed(address, *range(200)), allow_host=address)
    assert len(report.skipped) == 200
    assert sum("not tried" in skipped.reason for skipped in report.skipped) > 100


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb%7E.png?Signature=x%2By%3D%3D&Policy=e30_~-&t=10%3A30", None),
        ("/w_100,h_50/a(1)%2c.png?sig=a+b/c=&list[]=1", None),
        ("/50% off/çà.png#top", "/50%25%20off/%C3%A7%C3%A0.png"),
    ],
)
@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_url_is_sent_as_it_is_written(collection, written, sent, is_redirected):
    sent = sent or written

    def answer(request):
        if request.path == "/start":
            request.send(302, Location=sent)
        else:
            request.send(200 if request.path == sent else 403, png(0))

    with serving(answer) as address:
        url = address + ("/start" if is_redirected else written)
        report = collection.index([{"id": "a", "path": [url]}], allow_host=address)
    assert (report.added, report.skipped) == (1, [])


def test_a_date_in_retry_after_is_waited_for(collection, monkeypatch):
    waits, sleep = [], urls.asyncio.sleep
    monkeypatch.setattr(urls.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))

    def answer(request):
        if waits:
            return request.send(200, png(0))
        return request.send(429, Retry_After=formatdate(time.time() + 20, usegmt=True))

    with serving(answer) as address:
        assert collection.index(feed(address, "a"), allow_host=address).added == 1
    assert waits[0] == pytest.approx(20, abs=1.5)


def test_long_response_headers_are_no_error(collection):
    with serving(lambda request: request.send(200, png(0), Content_Security_Policy="a " * 50_000)) as address:
        assert collection.index(feed(address, "a"), allow_host=address).added == 1
