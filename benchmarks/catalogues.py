"""Time a shop's nightly export, and its pictures on a slow site."""

import csv
import functools
import os
import random
import shutil
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.measuring import LOOKALIKE, fresh_index, measure, report

DISTINCT_PICTURES = 50
LATENCY = 0.1
SITE_PICTURES = 300


def nightly_sync(data, work):
    """Time the first run, a run after 1% of prices have changed, and a filtered search, at two sizes.

    Each row has a file of its own. They are hard links to a few pictures, to keep the first run short.
    """
    with (data / "fashion" / "products.csv").open(newline="") as file:
        products = list(csv.DictReader(file))
    shop = work / "shop"
    if not shop.exists():
        shop.mkdir()
        for number in range(300_000):
            if number < DISTINCT_PICTURES:
                shutil.copyfile(data / "fashion" / products[number]["path"], shop / f"{number}.jpg")
            else:
                os.link(shop / f"{number % DISTINCT_PICTURES}.jpg", shop / f"{number}.jpg")
    runs = []
    for rows in (30_000, 300_000):
        _write_export(shop / "export.csv", products, rows, price_rise=0)
        first = fresh_index(shop / "export.csv", work / "synced", expect=DISTINCT_PICTURES)
        report(f"{rows:,} rows, first run", first, count=rows)
        _write_export(shop / "export.csv", products, rows, price_rise=1)
        runs.append(measure(*LOOKALIKE, "index", "-c", work / "synced", "--json"))
        assert (runs[-1].json["updated"], runs[-1].json["embedded"]) == (rows // 100, 0)
        report(f"{rows:,} rows, 1% of prices changed", runs[-1], count=rows)
        filtered = ["search", "watch", "--where", "price<50", "--where", "gender=Women"]
        report(
            f"{rows:,} rows, search with two filters", measure(*LOOKALIKE, *filtered, "-c", work / "synced", repeats=3)
        )
    print(f"Ten times the rows takes {runs[1].seconds / runs[0].seconds:.1f} times as long")


def _write_export(path, products, rows, price_rise):
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "path", "name", "gender", "category", "colour", "price", "stock", "added"])
        for number in range(rows):
            product = rng.choice(products)
            price = rng.randrange(100, 50_000) / 100
            if number % 100 == 0:
                price += price_rise
            added = f"{rng.randrange(2015, 2026)}-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}"
            described = [product[column] for column in ("text", "gender", "category", "colour")]
            table.writerow([f"SKU-{number}", f"{number}.jpg", *described, f"{price:.2f}", rng.randrange(99), added])


class _SlowFiles(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        time.sleep(LATENCY)
        super().do_GET()

    def log_message(self, *_):
        pass


class _Site(ThreadingHTTPServer):
    request_queue_size = 128


def slow_site(data, work):
    """Time indexing from a site with some latency against the same files on disk, and a run with nothing changed."""
    folder = data / "imagenet"
    names = sorted(path.name for path in folder.iterdir())[:SITE_PICTURES]
    with _Site(("127.0.0.1", 0), functools.partial(_SlowFiles, directory=folder)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for table, place in (("local.csv", folder), ("urls.csv", f"http://127.0.0.1:{site.server_port}")):
            (work / table).write_text("path\n" + "".join(f'"{place}/{name}"\n' for name in names))
        fresh_index(folder / names[0], work / "site", expect=1)
        local = fresh_index(work / "local.csv", work / "site", expect=len(names))
        report("Local files", local, count=len(names))
        report(
            "URLs",
            fresh_index(work / "urls.csv", work / "site", "--allow-host", "127.0.0.1", expect=len(names)),
            local,
            len(names),
        )
        report("URLs again, unchanged", measure(*LOOKALIKE, "index", "-c", work / "site"), count=len(names))
        site.shutdown()
