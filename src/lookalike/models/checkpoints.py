"""Find a model's files, and know their content without reading gigabytes each time."""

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
from lookalike.models.cache import build_lock, cache_folder
from lookalike.models.choices import HUB_NAMES


@dataclass(frozen=True)
class Checkpoint:
    """A folder as transformers saves it."""

    folder: Path
    digest: str  # of the weights
    revision: str | None  # the hub's commit; None for a user's folder


def weight_files(folder: Path) -> list[Path]:
    """Return a checkpoint's safetensors file, or its shards."""
    whole = folder / "model.safetensors"
    return [whole] if whole.exists() else sorted(folder.glob("model-*-of-*.safetensors"))


def find_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Return a model's checkpoint, downloading it if need be. Later calls read one small record, and no hub client."""
    _check_name(name)
    record = _record_path(name, revision)
    checkpoint = _read_record(record)
    if checkpoint:
        return checkpoint
    with ExitStack() as stack:
        with suppress(ModelError):  # a read-only cache may still hold all that is needed
            stack.enter_context(build_lock(record))
        return _read_record(record) or _fetch_and_hash(name, revision)


def _check_name(name: str) -> None:
    if name in HUB_NAMES or os.path.isdir(name):
        return
    if os.path.isabs(name):
        raise ModelError(
            f"{name} is not a model's folder. If it has moved, give its new place to `lookalike reindex --model`; "
            "a tuned model that builds on it names it in tuned.json"
        )
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
        raise ModelError(
            f"{name} is not a model's folder, a hub name such as {HUB_NAMES['dinov2']}, "
            f"or one of {', '.join(HUB_NAMES)}.{suggestion(name, HUB_NAMES)}"
        )


def _fetch_and_hash(name: str, asked_revision: str | None) -> Checkpoint:
    hub_name = HUB_NAMES.get(name, name)
    if os.path.isabs(name):
        folder = Path(name)
        revision = None
    else:
        from lookalike.models import hub

        folder = hub.snapshot(hub_name, asked_revision)
        revision = folder.name
    read_config(folder)  # refuses an architecture that does not run
    if not weight_files(folder):
        raise ModelError(
            f"{name} has no model.safetensors. Load it with transformers and call save_pretrained to get one"
        )

    stamps = _stamps(folder)  # before the hashes, so that a change meanwhile is noticed next time
    hashes = {path: _sha256(path) for path in _model_files(folder)}
    if revision:
        repaired = _download_damaged(hub_name, hashes)
        hashes |= repaired
        stamps |= {path.name: files.stamp(path) for path in repaired}
    digest = hashlib.sha256(b"".join(hashes[path] for path in weight_files(folder))).hexdigest()
    checkpoint = Checkpoint(folder, digest, revision)
    for alias in {asked_revision, revision}:
        _write_record(_record_path(name, alias), checkpoint, stamps)
    return checkpoint


def _download_damaged(hub_name: str, hashes: dict[Path, bytes]) -> dict[Path, bytes]:
    """Download the files whose hashes are wrong again, and return their new hashes."""
    from lookalike.models import hub

    repaired = {}
    for path, sha256 in hashes.items():
        if hub.is_damaged(path, sha256):
            hub.download_again(hub_name, path)
            repaired[path] = _sha256(path)
            if hub.is_damaged(path, repaired[path]):
                raise ModelError(f"{path} arrives damaged. Set HF_ENDPOINT to another mirror, or give --model a folder")
    return repaired


def _record_path(name: str, revision: str | None) -> Path:
    key = hashlib.sha256(os.fsencode(f"{name}@{revision}")).hexdigest()[:32]
    return cache_folder() / "checkpoints" / f"{key}.json"


def _write_record(path: Path, checkpoint: Checkpoint, stamps: dict[str, list[int]]) -> None:
    record = {
        "folder": str(checkpoint.folder),
        "digest": checkpoint.digest,
        "revision": checkpoint.revision,
        "stamps": stamps,
    }
    with suppress(OSError, LookalikeError):  # the record only saves time
        files.write_atomic(path, json.dumps([record, _checksum(record)]).encode())


def _read_record(path: Path) -> Checkpoint | None:
    """None if the record is absent or damaged, or if the model's files have been touched since."""
    with suppress(OSError, ValueError, TypeError):
        record, checksum = json.loads(path.read_bytes())
        if checksum == _checksum(record) and record["stamps"] == _stamps(Path(record["folder"])):
            return Checkpoint(Path(record["folder"]), record["digest"], record["revision"])
    return None


def _checksum(record: object) -> int:
    return zlib.crc32(json.dumps(record).encode())


def _model_files(folder: Path) -> list[Path]:
    return [*weight_files(folder), *sorted([*folder.glob("*.json"), *folder.glob("*.model")])]


def _stamps(folder: Path) -> dict[str, list[int]]:
    return {path.name: files.stamp(path) for path in _model_files(folder)}


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
