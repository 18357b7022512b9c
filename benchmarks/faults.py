"""Kill every writing command, then check what is left and that the next run ends as an undisturbed one does.

A moment is one of the command's writes (a transaction's start or end, or a file made, renamed or deleted), drawn at
random, plus a random part of the time until the next. So no kill is spent on imports or on reading.
"""

import hashlib
import io
import json
import os
import random
import shutil
import socket
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import lookalike
from benchmarks.processes import Child, Writes, aside_on_another_drive, call, command, run
from tests.samples import draw, draw_classes, picture, save_tiny_clip

INDEX = "index photos --model model"
SERVE = "serve"
_COLLECTION = Path(".lookalike")
_MOVE = "duplicates --move-to aside"


@dataclass(frozen=True)
class Case:
    """A command to kill, and how its folder is prepared."""

    command: str
    before: tuple[str, ...] = (INDEX, "@mark")  # commands, and names in _PREPARATIONS
    across_drives: bool = False
    done_already: str | None = None  # what it says if the killed run had committed, and there is nothing to redo


_UNDO = Case("duplicates --undo", (INDEX, "@mark", _MOVE), done_already="nothing to undo")
CASES = {
    "index, the first": Case(INDEX, ()),
    "index, after changes": Case("index", (INDEX, "@mark", "@change")),
    "reindex --model": Case("reindex --model other"),
    "reindex --model, tuned": Case("reindex --model tuned", (INDEX, "@mark", "tune classes --model model --out tuned")),
    "reindex --kind": Case("reindex --kind hnsw", ("index photos many --model model", "@mark")),
    "remove": Case("remove photos/trip upload", done_already="no item has"),
    "relocate": Case("relocate photos moved", (INDEX, "@mark", "@move"), done_already="nothing in the collection"),
    "embed": Case("embed photos --model model --out out.npz", ("embed classes --model model --out out.npz",)),
    "export .npz": Case("export --out out.npz", (INDEX, "export --out out.npz", "@mark")),
    "export .parquet": Case("export --out out.parquet"),
    "export .csv": Case("export --out marks.csv"),
    "duplicates": Case("duplicates --csv found.csv --report found.html"),
    "duplicates --move-to": Case(_MOVE, (INDEX, "@mark", "duplicates")),
    "duplicates --move-to, another drive": Case(_MOVE, (INDEX, "@mark", "duplicates"), across_drives=True),
    "duplicates --undo": _UNDO,
    "duplicates --undo, another drive": replace(_UNDO, across_drives=True),
    "tune": Case(
        "tune classes --model model --out tuned --depth linear --dimensions 8 --keep-trained",
        ("tune classes --model other --out tuned --depth linear",),
    ),
    "evaluate": Case("evaluate classes --model model --report report.html --json", ()),
    "serve: uploads and marks": Case(SERVE),
}


def kills(data, work):
    """Kill each case a hundred times, and print the faults that were found."""
    models = [save_tiny_clip(work / f"tiny-{seed}", seed) for seed in (0, 1)]
    for name, case in CASES.items():
        trial = Trial(case, work / "faults", models)
        faults = trial.kill(times=100)
        print(f"{name:38}100 kills among {len(trial.gaps):4} writes: {faults.total()} faults", *faults.items())
        sys.stdout.flush()


class Trial:
    """A folder as a command finds it, and what an undisturbed run makes of it."""

    def __init__(self, case, folder, models):
        self.case = case
        self.folder = folder / "home"
        self._saved = folder / "saved"
        shutil.rmtree(folder, ignore_errors=True)
        set_up(self.folder, models, case.before)
        shutil.copytree(self.folder, self._saved)
        self.before = call(self.folder, state)
        undisturbed = self.run()
        assert undisturbed.status == 0, undisturbed.err
        self.after = call(self.folder, state)
        self.gaps = undisturbed.value  # the seconds from each write to the next
        self._output = undisturbed.out
        assert self.after != self.before, "the command changes nothing"

    def reset(self):
        """Put the folder back as it was before the command."""
        shutil.rmtree(self.folder)
        shutil.copytree(self._saved, self.folder)

    def run(self, prepare=None):
        """Run the command in a child process, which calls `prepare` first."""
        return Child(self.folder, _perform, self.case, prepare=prepare or Writes()).end()

    def kill(self, times, seed=0):
        """Kill the command at random moments, and count the faults by kind. A run that ends first does not count."""
        rng = random.Random(seed)
        faults = Counter()
        while times:
            nth = rng.randrange(len(self.gaps))
            delay = rng.choice([0, rng.uniform(0, self.gaps[nth])])
            found = self.kill_at(nth, delay)
            if found is not None:
                times -= 1
                faults.update(found)
        return faults

    def kill_at(self, nth, delay=0):
        """Kill the command `delay` seconds after its nth write. Return the faults, or None if it had ended."""
        self.reset()
        was_killed = self.run(Writes(nth, delay)).status < 0
        return list(self.faults()) if was_killed else None

    def faults(self):
        """Yield what is wrong after a disturbed run, and after running the command once more."""
        log = self.folder / "cache" / "acknowledged"
        acknowledged = log.read_text().splitlines() if log.exists() else []
        again = Child(self.folder, _perform_again, self.case).end()
        if again.status:
            yield f"unreadable afterwards: {again.err.splitlines()[-1]}"
            return
        left, status, final = again.value
        yield from _losses(self.before, left, self.after)
        yield from _lost_acknowledgements(acknowledged, left)
        if status and not (self.case.done_already and self.case.done_already in again.err):
            yield f"the next run failed: {again.err.splitlines()[-1]}"
        elif different := {key[0] for key in _differing_keys(final, self.after)}:
            yield f"the next run ended with other {sorted(different)}"
        elif "--json" in self.case.command and _metrics(again.out) != _metrics(self._output):
            yield "the next run gave other figures"


def _perform(case):
    if case.across_drives:
        aside_on_another_drive()
    if case.command == SERVE:
        return serve()
    return command(*case.command.split())


def _perform_again(case):
    """Return the state that was left, the command's exit status, and the state after it."""
    left = state()
    status = 0
    try:
        _perform(case)
    except SystemExit as ended:
        status = ended.code
    return left, status, state()


def set_up(home, models, steps):
    """Fill a folder with two models and some pictures, and run the steps in it."""
    for name, model in zip(("model", "other"), models, strict=True):
        shutil.copytree(model, home / name)
    photos = home / "photos"
    for number in range(12):
        draw(photos / ("trip" if number > 7 else "") / f"{number}.png", number)
    for number in range(3):
        copy = Path(shutil.copy(photos / f"{number}.png", photos / "trip" / f"{number} copy.png"))
        copy.with_suffix(".xmp").write_text(f"about {number}")
    draw_classes(home / "classes", classes=12, noise=0.5)
    if any("many" in step for step in steps):
        for number in range(100):
            draw(home / "many" / f"{number}.png", 100 + number)
    for step in steps:
        if step in _PREPARATIONS:
            call(home, _PREPARATIONS[step])
        else:
            ended = run(home, *step.split())
            assert ended.status == 0, ended.err


def _upload_and_mark():
    with lookalike.Collection() as collection:
        collection.add(picture(50), "upload", {"colour": "red"})
        first, second = (collection.search(Path(f"photos/{number}.png"), k=1)[0] for number in (4, 5))
        collection.mark(first, second, True)
        collection.mark(picture(51), first, False)


def _change_photos():
    Path("photos/6.png").unlink()
    Path("photos/5.png").rename("photos/trip/renamed.png")
    for number in (7, *range(20, 30)):
        draw(Path(f"photos/{number}.png"), number + 60)


def _move_photos():
    Path("photos").rename("moved")


_PREPARATIONS = {"@mark": _upload_and_mark, "@change": _change_photos, "@move": _move_photos}


def state():
    """Return all that a user has: items, marks, the model, the index, and every file outside the cache.

    Each key is a tuple that starts with the kind of thing.
    """
    found = {}
    for path in Path().rglob("*"):
        if path.is_file() and path.parts[0] not in ("cache", _COLLECTION.name):
            found["file", path.as_posix()] = _content(path)
    with lookalike.Collection() as collection:
        if collection.exists():
            found |= _collection_state(collection)
    folders = Counter(path.parent.name for path in _COLLECTION.glob("*/*") if path.is_dir())
    partial = (path for path in Path().rglob("*.partial") if path.parts[0] != "cache" or any(path.iterdir()))
    return found | {("litter",): (folders, sorted(map(str, partial)))}


def _collection_state(collection):
    info = collection.info()
    found = {
        ("model",): (info.model, info.fingerprint, info.dimensions),
        ("index",): info.index.kind,
        ("marks",): info.marks,
    }
    for match in collection.search(np.ones(info.dimensions), k=1000):
        found["item", match.id] = match.path, match.metadata
        found["score", match.id] = round(match.score, 4)
        if Path(match.path).is_relative_to(collection.folder):
            found["upload", match.id] = _content(Path(match.path))
    for row in collection.marks_table().splitlines()[1:]:
        found["mark", row] = os.path.exists(row.split(",")[0]) or ".pictures" not in row
    with closing(sqlite3.connect(_COLLECTION / "collection.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return found


def _content(path):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return {name: arrays[name].tobytes() for name in arrays}
    if path.name == "tuned.json":
        return lookalike.load_model(path.parent).fingerprint
    if path.name in ("report.html", "README.md"):  # they have timings
        return path.stat().st_size > 500
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _metrics(output):
    return [one["metrics"] for one in json.loads(output)["runs"]]


def _differing_keys(first, second):
    return {key for key in first.keys() | second.keys() if first.get(key) != second.get(key)}


def _losses(before, left, after):
    """Check that each thing is as it was or as it will be, and that no picture is gone."""
    for key in _differing_keys(left, before) & _differing_keys(left, after):
        is_hidden = key[0] == "file" and "/.lookalike-" in f"/{key[1]}"
        if key[0] not in ("litter", "marks", "index") and not is_hidden:
            yield f"{key[0]} neither old nor new"

    def pictures(found):
        return Counter(value for key, value in found.items() if key[0] == "file" and key[1].endswith((".png", ".xmp")))

    if pictures(before) - pictures(left):
        yield "a picture or a sidecar is lost"


def _lost_acknowledgements(acknowledged, left):
    for kind, name in map(str.split, acknowledged):
        is_marked = any(key[0] == "mark" and key[1].endswith(name) for key in left)
        if not (is_marked if kind == "mark" else ("upload", name) in left):
            yield f"an acknowledged {kind} is lost"


def serve():
    """Run the server, and beside it a client that uploads, marks and notes each answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = "a-token-for-this-benchmark"
    os.environ["LOOKALIKE_TOKEN"] = token
    log = os.open("cache/acknowledged", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    threading.Thread(target=command, args=("serve", "--port", port), daemon=True).start()
    import requests

    address = f"http://127.0.0.1:{port}/api"
    client = requests.Session()
    client.trust_env = False
    client.headers["Authorization"] = f"Bearer {token}"
    for _ in range(3000):
        with suppress(requests.ConnectionError):
            client.get(f"{address}/items")
            break
        time.sleep(0.02)
    for number in range(4):
        added = client.post(f"{address}/items", {"id": f"sent-{number}"}, files={"image": _png([number, 0])})
        added.raise_for_status()
        os.write(log, f"upload sent-{number}\n".encode())
        fields = {"key": added.json()["key"], "same": "true"}
        client.post(f"{address}/marks", fields, files={"image": _png([number, 1])}).raise_for_status()
        os.write(log, f"mark sent-{number}\n".encode())


def _png(seed):
    file = io.BytesIO()
    picture(seed).save(file, "PNG")
    return file.getvalue()
