"""Joining a Ray cluster, or starting one that stays on this machine."""

import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from urllib.parse import urlsplit

from lookalike.errors import LookalikeError, UsageError, cause
from lookalike.parallel import cores

address_in_use: ContextVar[str | None] = ContextVar("cluster", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:  # OBSOLETE
    """Bulk jobs within go to this cluster. It is checked now, and joined only if there is work for it."""
    check_ray_address(address)
    token = address_in_use.set(address)
    try:
        yield
    finally:
        address_in_use.reset(token)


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
    try:
        parts = urlsplit(f"//{address}")
        place = parts.hostname, parts.port
    except ValueError:
        place = None, None
    if "://" in address or not (place[0] and place[1]):
        raise UsageError(
            f"--ray is local, auto, or the head's HOST:PORT such as 10.0.0.5:6379, not {address!r}. "
            "Ray Data does not work through ray://, so run the command on one of the cluster's machines"
        )
    try:
        socket.create_connection((place[0], place[1]), timeout=5).close()
    except OSError as error:
        raise LookalikeError(f"there is no Ray cluster at {address}: {cause(error)}") from None


@contextmanager
def staying_local() -> Iterator[None]:
    """A cluster that is started within listens on loopback alone, and contacts nobody."""
    from unittest.mock import patch

    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, quiet),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, that server asks the clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def _nothing_on_standard_error() -> Iterator[None]:
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """A cluster that the user's program has joined already is used, and left as it is."""
    from unittest.mock import patch

    with ExitStack() as stack:
        import ray

        if not ray.is_initialized():
            # Its core would print a false alarm about each of Ray Data's workers.
            stack.enter_context(patch.dict(os.environ, {"RAY_BACKEND_LOG_LEVEL": "fatal"} | dict(os.environ)))
            options = {}
            if address == "local":
                # Without a token, any user of this machine could run code in it.
                guard = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
                stack.enter_context(patch.dict(os.environ, guard | dict(os.environ)))
                stack.enter_context(staying_local())
                options = {"num_cpus": cores(), "include_dashboard": False, "object_store_memory": 512 * 1024**2}
            stack.callback(ray.shutdown)
            try:
                with _nothing_on_standard_error():  # where it would announce that setting
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except Exception as error:  # its failures share no base class
                raise LookalikeError(f"cannot join the Ray cluster {address}: {cause(error)}") from None
        yield
