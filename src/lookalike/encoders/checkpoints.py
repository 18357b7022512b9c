"""Finding a model's files, and knowing their content without reading gigabytes each time."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lookalike.encoders.architectures import read_config
from lookalike.encoders.cache import cache_folder, exclusively
from lookalike.encoders.choices import HUB_NAMES
from lookalike.errors import ModelError, suggestion


@dataclass(frozen=True)
class Checkpoint:
    """A folder as transformers saves it."""

    folder: Path
    digest: str  # of the weights
    revision: str | None  # the hub's commit; None for a user's folder


def weight_files(folder: Path) -> list[Path]:
    whole = folder / "model.safetensors"
    return [whole] if whole.exists() else sorted(folder.glob("model-*-of-*.safetensors"))


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Download the model if need be. Later calls read one small record, and not even the hub's client."""
    if name not in HUB_NAMES and not os.path.isdir(name) and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise ModelError(
            f"{name} is not a model's folder, a hub name such as {HUB_NAMES['dinov2']}, "
            f"or one of {', '.join(HUB_NAMES)}.{suggestion(name, HUB_NAMES)}"
        )
    record = _record(name, revision)
    if known := _recall(record):
        return known
    with exclusively(record):
        return _recall(record) or _examine(name, revision)


def _record(name: str, revision: str | None) -> Path:
    key = hashlib.sha256(os.fsencode(f"{name}@{revision}")).hexdigest()[:24]
    return cache_folder() / "checkpoints" / f"{key}.json"


def _stamps(folder: Path) -> dict[str, list[int]]:
    files = {path.name: path.stat() for path in [folder / "config.json", *weight_files(folder)]}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in files.items()}


def _recall(record: Path) -> Checkpoint | None:
    with suppress(OSError, ValueError):  # a record that is absent or half-written is made again
        known = json.loads(record.read_bytes())
        if known["stamps"] == _stamps(Path(known["folder"])):
            return Checkpoint(Path(known["folder"]), known["digest"], known["revision"])
    return None


def _examine(name: str, asked_revision: str | None) -> Checkpoint:
    if os.path.isabs(name):
        folder, revision = Path(name), None
    else:
        from lookalike.encoders.hub import snapshot

        folder = snapshot(HUB_NAMES.get(name, name), asked_revision)
        revision = folder.name
    read_config(folder)
    if not weight_files(folder):
        raise ModelError(
            f"{name} has no model.safetensors. Load it with transformers and call save_pretrained to get one"
        )
    stamps, digest = _stamps(folder), hashlib.sha256()
    for path in weight_files(folder):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    known = {"folder": str(folder), "digest": digest.hexdigest(), "revision": revision, "stamps": stamps}
    for alias in {asked_revision, revision}:
        _record(name, alias).write_text(json.dumps(known))
    return Checkpoint(folder, digest.hexdigest(), revision)
