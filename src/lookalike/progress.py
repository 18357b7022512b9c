"""Progress and notices, both on standard error and both ruled by the `lookalike` logger's level."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("lookalike")


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Format a number with its noun: "1 picture", "2,000 pictures"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def bar_settings() -> dict[str, Any]:
    """Return tqdm's settings. A log file gets a line every ten seconds at most."""
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return {"disable": not log.isEnabledFor(logging.WARNING), "mininterval": 0.2 if is_interactive else 10}


@contextmanager
def progress(title: str, total: int, unit: str = "pictures") -> Iterator[Callable[[float], object]]:
    """Yield a function that is told how much more is done. Quick jobs show nothing."""
    if not total:
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=title,
        total=total,
        unit=f" {unit}",
        delay=1,
        smoothing=0.05,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {n:,.0f}/{total:,}, {rate_noinv_fmt}, {remaining} left",
        **bar_settings(),
    ) as bar:
        yield bar.update
