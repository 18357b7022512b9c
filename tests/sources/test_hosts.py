"""A table's URLs reach only public addresses and allowed hosts. Every request here goes to a server of the test's."""

import socket
import sqlite3
from contextlib import closing, contextmanager

import pytest
from buckets import jpeg
from click.testing import CliRunner
from samples import serving

import lookalike
from lookalike.cli import main
from lookalike.errors import UsageError
from lookalike.sources import urls
from lookalike.sources.hosts import is_allowed, is_public_address, parse_allowed_host
from lookalike.store import migrations, schema


@contextmanager
def recording(host="127.0.0.1", redirect_to=None):
    """A server of pictures, or of redirects. Yields its address and the paths that it is asked for."""
    asked = []

    def answer(request):
        asked.append(request.path)
        if redirect_to:
            request.send(302, Location=redirect_to)
        else:
            request.send(200, jpeg(len(request.path)))

    with serving(answer, host) as address:
        yield address, asked


@pytest.fixture
def names_resolve_to_loopback(monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **options: real("127.0.0.1", *rest, **options))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "::", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_these_addresses_are_not_public(address):
    assert not is_public_address(address)


@pytest.mark.parametrize("address", ["93.184.0.1", "2a00:1::1", "::ffff:93.184.0.1", "64:ff9b::5db8:1"])
def test_these_addresses_are_public(address):
    assert is_public_address(address)


@pytest.mark.parametrize(
    ("allowed", "url", "expected"),
    [
        ("Images.LAN", "http://images.lan:81/a", True),
        ("https://images.lan:443/photos/", "https://user:word@images.lan/a", True),
        ("[fd00::1]:81", "http://[FD00::1]:81/a", True),
        ("images.lan:81", "http://images.lan/a", False),
        ("images.lan", "http://images.lan.shop.invalid/a", False),
        ("images.lan", "http://images.lan@other.lan/a", False),
    ],
)
def test_a_host_is_allowed_by_its_name_and_port(allowed, url, expected):
    assert is_allowed(url, [parse_allowed_host(allowed)]) == expected


def test_a_mistyped_host_is_refused():
    with pytest.raises(UsageError, match="--allow-host takes a host"):
        parse_allowed_host("images.lan:eighty")


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "cdn.shop.invalid"])
def test_a_private_address_gets_no_request_until_it_is_allowed(collection, names_resolve_to_loopback, name):
    with recording() as (address, asked):
        host = address.removeprefix("http://").replace("127.0.0.1", name)
        rows = [{"id": "a", "path": f"http://{host}/a.jpg"}, {"id": "b", "path": jpeg(1)}]
        (skipped,) = collection.index(rows).skipped
        assert (asked, skipped.reason.endswith(f"give --allow-host {host}")) == ([], True)
        assert collection.index(rows, allow_host=host).added == 1


@pytest.mark.parametrize("first_is", ["public", "allowed"])
def test_a_redirect_is_judged_for_itself(collection, monkeypatch, first_is):
    monkeypatch.setattr(urls, "is_public_address", lambda address: first_is == "public" and address == "127.0.0.1")
    with recording("127.0.0.2") as (inner, asked), recording(redirect_to=f"{inner}/secret") as (outer, redirected):
        rows = [{"id": "a", "path": f"{outer}/a.jpg"}, {"id": "b", "path": jpeg(1)}]
        (skipped,) = collection.index(rows, allow_host=outer if first_is == "allowed" else None).skipped
    assert (redirected, asked) == (["/a.jpg"], [])
    assert "it redirects to 127.0.0.2" in skipped.reason


def test_one_sources_host_is_not_anothers(collection):
    with recording() as (address, asked):
        collection.index([{"path": f"{address}/own.jpg"}], name="own", allow_host=address)
        report = collection.index([{"path": f"{address}/secret"}, {"path": jpeg(1)}], name="supplier")
    assert (asked, len(report.skipped)) == (["/own.jpg"], 1)


def test_a_proxy_is_reached_but_is_not_asked_for_a_private_address(collection, monkeypatch):
    real = socket.getaddrinfo

    def resolve(name, *rest, **options):
        if name == "cdn.shop.invalid":
            raise socket.gaierror("only the proxy knows it")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with recording() as (proxy, asked):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "none.invalid")
        report = collection.index([{"path": f"http://{name}.invalid/a.jpg"} for name in ("cdn.shop", "intranet")])
    assert (asked, report.added) == (["http://cdn.shop.invalid/a.jpg"], 1)


def test_every_command_that_fetches_takes_the_option(collection, photos, tiny, other_tiny, tmp_path):
    collection.index(photos)
    with recording() as (address, asked):
        rows = [{"path": f"{address}/{'x' * number}.jpg", "label": number % 2} for number in range(1, 5)]
        jobs = [
            lambda **host: lookalike.embed(rows, out=tmp_path / "vectors.npz", model=tiny, **host),
            lambda **host: lookalike.evaluate(rows, tiny, **host),
            lambda **host: collection.duplicates(rows, **host),
        ]
        for job in jobs:
            with pytest.raises(lookalike.LookalikeError, match="--allow-host"):
                job()
            assert not asked
            job(allow_host=address)
            assert len(asked) == len(rows)
            asked.clear()
        collection.index(rows, allow_host=address)
        collection.remove(photos)
        assert lookalike.evaluate(collection, other_tiny).runs[0].queries == len(rows)
        typed = CliRunner().invoke(main, ["search", "-c", str(collection.folder), "--paths", rows[0]["path"]])
        assert typed.stdout.splitlines()[0] == rows[0]["path"]


def test_a_source_that_format_2_stored_keeps_its_hosts(tmp_path, tiny):
    with recording() as (address, asked), recording() as (other, asked_of_other):
        table = tmp_path / "feed.csv"
        table.write_text(f"id,path\na,{address}/a.jpg\n")
        with lookalike.Collection(tmp_path / "new") as new:
            new.index(table, model=tiny, allow_host=address)
        (tmp_path / "old").mkdir()
        with closing(sqlite3.connect(tmp_path / "old" / schema.FILE_NAME)) as old:
            old.executescript(f"{schema.CREATE} PRAGMA user_version = {migrations.OLDEST_VERSION}; DELETE FROM state;")
            old.execute("ATTACH ? AS today", (str(tmp_path / "new" / schema.FILE_NAME),))
            for name in ("spaces", "state", "sources", "items", "pictures", "vectors"):
                columns = ", ".join(row[1] for row in old.execute(f"PRAGMA main.table_info({name})"))
                old.execute(f"INSERT INTO main.{name} SELECT {columns} FROM today.{name}")
            old.execute("UPDATE main.sources SET settings = json_remove(settings, '$.options.allow_host')")
            old.commit()

        table.write_text(f"id,path\na,{address}/a.jpg\nb,{address}/new.jpg\nc,{other}/c.jpg\n")
        with lookalike.Collection(tmp_path / "old") as upgraded:
            report = upgraded.index()
    assert (report.added, "/new.jpg" in asked, asked_of_other) == (1, True, [])
