"""Bare vectors for any source, with no collection left behind."""

import os
import tempfile
from typing import Any, Unpack

from lookalike.collection.catalogue import Scratch
from lookalike.collection.exports import check_name
from lookalike.datasets.options import TableArguments
from lookalike.encoders.choices import InputSize, ModelName
from lookalike.errors import LookalikeError, SourceError, UsageError, cause
from lookalike.results import IndexReport


def embed(
    *sources: Any,
    out: str | os.PathLike[str],
    model: ModelName | None = None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    **table_options: Unpack[TableArguments],
) -> IndexReport:
    """Write an .npz or a Parquet file as `Collection.export` does, in the sources' order."""
    target = check_name(out)
    if not sources:
        raise UsageError("embed takes at least one source")
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".lookalike-", dir=target.parent) as folder,
            Scratch(folder) as scratch,
        ):
            report = scratch.index(
                *sources, model=model, speed=speed, input_size=input_size, resize=resize, **table_options
            )
            if not report.added:
                why = f", such as {report.skipped[0]}" if report.skipped else ""
                raise SourceError(f"{target} was not written: there is no picture that can be read{why}")
            scratch.export(target)
    except OSError as error:
        raise LookalikeError(f"cannot write {target}: {cause(error)}") from None
    return report
