"""Finding a model's files, and knowing their content without reading gigabytes each time."""

import hashlib
import json
import os
import re
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from lookalike import files
from lookalike.errors import LookalikeError, ModelError, suggestion
from lookalike.models.architectures import read_config
from lookalike.models.cache import cache_folder, exclusively
from lookalike.models.choices import HUB_NAMES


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
    if os.path.isabs(name) and not os.path.isdir(name):
        raise ModelError(
            f"{name} is not a model's folder. If it has moved, give its new place to `lookalike reindex --model`; "
            "a tuned model that builds on it names it in tuned.json"
        )
    if name not in HUB_NAMES and not os.path.isdir(name) and not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise ModelError(
            f"{name} is not a model's folder, a hub name such as {HUB_NAMES['dinov2']}, "
            f"or one of {', '.join(HUB_NAMES)}.{suggestion(name, HUB_NAMES)}"
        )
    record = _record(name, revision)
    if known := _recall(record):
        return known
    with ExitStack() as stack:
        with suppress(ModelError):  # a read-only cache may still hold all that is needed
            stack.enter_context(exclusively(record))
        return _recall(record) or _examine(name, revision)


def _record(name: str, revision: str | None) -> Path:
    key = hashlib.sha256(os.fsencode(f"{name}@{revision}")).hexdigest()[:32]
    return cache_folder() / "checkpoints" / f"{key}.json"


def _files(folder: Path) -> list[Path]:
    """All that a model is read from."""
    return [*weight_files(folder), *sorted([*folder.glob("*.json"), *folder.glob("*.model")])]


def _stamps(folder: Path) -> dict[str, list[int]]:
    return {path.name: files.stamp(path) for path in _files(folder)}


def _check(known: object) -> int:
    return zlib.crc32(json.dumps(known).encode())


def _recall(record: Path) -> Checkpoint | None:
    with suppress(OSError, ValueError, TypeError):  # a record that is absent or damaged is made again
        known, check = json.loads(record.read_bytes())
        if check == _check(known) and known["stamps"] == _stamps(Path(known["folder"])):
            return Checkpoint(Path(known["folder"]), known["digest"], known["revision"])
    return None


def _examine(name: str, asked_revision: str | None) -> Checkpoint:
    if os.path.isabs(name):
        folder, revision = Path(name), None
    else:
        from lookalike.models import hub

        folder = hub.snapshot(HUB_NAMES.get(name, name), asked_revision)
        revision = folder.name
    read_config(folder)
    if not weight_files(folder):
        raise ModelError(
            f"{name} has no model.safetensors. Load it with transformers and call save_pretrained to get one"
        )
    stamps, hashes = _stamps(folder), {path: _sha256(path) for path in _files(folder)}
    if revision and (damaged := [path for path, found in hashes.items() if hub.is_damaged(path, found)]):
        for path in damaged:
            hub.download_again(HUB_NAMES.get(name, name), path)
            hashes[path] = _sha256(path)
            if hub.is_damaged(path, hashes[path]):
                raise ModelError(f"{path} arrives damaged. Set HF_ENDPOINT to another mirror, or give --model a folder")
        stamps = _stamps(folder)
    digest = hashlib.sha256(b"".join(hashes[path] for path in weight_files(folder))).hexdigest()
    known = {"folder": str(folder), "digest": digest, "revision": revision, "stamps": stamps}
    for alias in {asked_revision, revision}:
        with suppress(OSError, LookalikeError):  # the record only saves time
            files.write_whole(_record(name, alias), json.dumps([known, _check(known)]).encode())
    return Checkpoint(folder, digest, revision)


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
