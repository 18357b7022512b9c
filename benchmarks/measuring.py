"""Timing whole commands. Unix only, for the peak memory of a child process."""

import json
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from lookalike.parallel import cores

LOOKALIKE = [sys.executable, "-m", "lookalike"]
# A child's peak memory starts at its parent's, so the parent is a small one.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - started, usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=file)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    output: str
    processor_seconds: float

    @property
    def json(self):
        return json.loads(self.output)


def peer(name):
    return [sys.executable, Path(__file__).parent / "peers" / f"{name}.py"]


def measure(*command, repeats=1):
    """The run with the median time."""
    runs = sorted((_once(command) for _ in range(repeats)), key=lambda run: run.seconds)
    return runs[len(runs) // 2]


def _once(command):
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, f"{folder}/usage", *map(str, command)],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        seconds, peak, processor_seconds = map(float, Path(folder, "usage").read_text().split())
    return Run(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, done.stdout, processor_seconds)


def fresh_index(source, collection, *options, expect):
    """Index with no vector cached."""
    shutil.rmtree(collection, ignore_errors=True)
    run = measure(*LOOKALIKE, "index", source, "-c", collection, "--json", *options)
    assert run.json["embedded"] == expect, run.output
    return run


def report(title, run, against=None, count=None):
    parts = [f"{title:44}{run.seconds:8.2f} s{run.megabytes:7.0f} MB"]
    parts += [f"{count / run.seconds:7.2f} a second"] if count else []
    parts += [f"{against.seconds / run.seconds:6.2f}x"] if against else []
    print(*parts, flush=True)


def machine():
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    fields = dict(map(str.strip, line.split(":", 1)) for line in info.splitlines() if ":" in line)
    name = f"{fields.get('model name', platform.processor())} (family {fields.get('cpu family', '?')})"
    features = {"avx2", "avx_vnni", "avx512_vnni", "amx_int8"} & set(fields.get("flags", "").split())
    packages = ", ".join(f"{one} {version(one)}" for one in ("onnxruntime", "openvino", "torch", "transformers"))
    return f"{name}, {cores()} cores, {' '.join(sorted(features))}; {packages}"
