import subprocess
import sys

# Stands in for a container's files, whose quota is one core whatever the machine has.
_IN_A_CONTAINER = """
import builtins, io, os
QUOTA = "/sys/fs/cgroup/cpu.max"
real_open, real_exists = builtins.open, os.path.exists
builtins.open = lambda path, *a, **k: io.StringIO("100000 100000") if path == QUOTA else real_open(path, *a, **k)
os.path.exists = lambda path: path == QUOTA or real_exists(path)
os.cpu_count = lambda: 64
os.sched_getaffinity = lambda _: set(range(64))
from lookalike.parallel import cores
print(cores())
"""


def cores_in_a_container():
    return int(subprocess.check_output([sys.executable, "-c", _IN_A_CONTAINER]))


def test_a_containers_quota_bounds_the_threads(monkeypatch):
    monkeypatch.delenv("LOOKALIKE_THREADS", raising=False)
    assert cores_in_a_container() == 1


def test_the_users_number_of_threads_comes_first(monkeypatch):
    monkeypatch.setenv("LOOKALIKE_THREADS", "3")
    assert cores_in_a_container() == 3
