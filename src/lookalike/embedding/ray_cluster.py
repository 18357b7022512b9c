"""Join a Ray cluster, or start one that stays on this machine."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from lookalike.errors import LookalikeError, UsageError, cause
from lookalike.parallel import cores


def check_ray_address(address: str | None) -> None:
    """Raise if an address is given and no cluster can be had there. Call it before a job changes anything."""
    if not address:
        return
    if not find_spec("ray"):
        raise LookalikeError("--ray needs the extra `ray`: pip install 'ray[data]'")
    if address not in ("local", "auto"):
        _check_reachable(address)


def _check_reachable(address: str) -> None:
    """Ray itself would try for minutes."""
    host = port = None
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        host = parts.hostname
        port = parts.port
    if "://" in address or not host or not port:
        raise UsageError(
            f"--ray is local, auto, or the head's HOST:PORT such as 10.0.0.5:6379, not {address!r}. "
            "Ray Data does not work through ray://, so run the command on one of the cluster's machines"
        )
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError as error:
        raise LookalikeError(f"there is no Ray cluster at {address}: {cause(error)}") from None


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Join a cluster, or start one for `local`. One that the user's program has joined is used, and left as it is."""
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        # Its core would print a false alarm about each of Ray Data's workers.
        stack.enter_context(_environment_defaults(RAY_BACKEND_LOG_LEVEL="fatal"))
        options: dict[str, Any] = {}
        if address == "local":
            # Without a token, any user of this machine could run code in it.
            stack.enter_context(_environment_defaults(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)))
            stack.enter_context(loopback_only())
            options = {
                "num_cpus": cores(),
                "include_dashboard": False,
                "object_store_memory": 512 * 1024**2,
                "resources": {"TPU": 0},  # Ray asks Google's metadata address about any TPU that it finds
            }
        stack.callback(ray.shutdown)
        try:
            with _standard_error_silenced():  # where it would announce its log level
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except Exception as error:  # its failures share no base class
            raise LookalikeError(f"cannot join the Ray cluster {address}: {cause(error)}") from None
        yield


@contextmanager
def loopback_only() -> Iterator[None]:
    """Make a cluster that is started within listen on loopback alone, and contact nobody.

    Ray's public settings cannot promise either, so two of its private names are patched, and pyproject.toml bounds
    its version. Before raising that bound, check both reasons in its source:

    - `ENABLE_RAY_CLUSTER` is read from the environment once, when Ray is imported. The variable alone would come too
      late for a program that has imported Ray, and in any other it would stay in force for clusters joined later.
    - `start_api_server` runs even with no dashboard, and its `UsageStatsHead.run` asks the clouds' metadata addresses
      before it looks at whether usage statistics are off.
    """
    from unittest.mock import patch

    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        try:
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError):
            raise LookalikeError(
                "--ray local cannot keep this version of Ray to this machine. "
                "Install the version that Lookalike's extra `ray` asks for, or start a cluster and give its address"
            ) from None
        yield


def _environment_defaults(**variables: str) -> AbstractContextManager[Any]:
    """Set those of these variables that the user has not set, for as long as the context lasts."""
    from unittest.mock import patch

    return patch.dict(os.environ, variables | dict(os.environ))


@contextmanager
def _standard_error_silenced() -> Iterator[None]:
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
