"""A tuned model's folder: `tuned.json`, and one safetensors file that is named by its content."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.errors import ModelError, cause
from lookalike.files import write_whole
from lookalike.models.choices import ModelChoice
from lookalike.models.encoder import Vectors
from lookalike.models.heads import Head, Heads, Layer
from lookalike.models.word_tower import Vocabulary, WordTower

FORMAT_VERSION = 1  # a change to the format raises it and brings a migration
RECORD = "tuned.json"
_MARK_BYTES = 12


def mark_of(digest: bytes, box: str) -> bytes:
    """How a tuned model remembers a picture that it was trained on."""
    return hashlib.sha256(digest + box.encode()).digest()[:_MARK_BYTES]


@dataclass(frozen=True)
class Tuning:
    backbone: ModelChoice
    backbone_digest: str  # of the publisher's weights
    heads: Heads = field(default_factory=Heads)
    blocks: dict[str, Vectors] = field(default_factory=dict)  # changed tensors, by "number/part/weight or bias"
    words: WordTower | None = None
    trained_on: frozenset[bytes] = frozenset()  # marks
    summary: dict[str, Any] = field(default_factory=dict)  # for people: the recipe and the figures
    digest: str = ""  # once it has been read from a folder


def is_tuned(folder: str | os.PathLike[str]) -> bool:
    return os.path.isabs(folder) and os.path.exists(os.path.join(folder, RECORD))


def write_tuning(tuning: Tuning, folder: Path) -> None:
    """A kill at any moment leaves the folder's old model or the new one."""
    from filelock import FileLock
    from safetensors.numpy import save

    heads: dict[str, Head] = {one.name: getattr(tuning.heads, one.name) for one in fields(Heads)}
    tensors: dict[str, NDArray[Any]] = {f"blocks/{name}": tensor for name, tensor in tuning.blocks.items()}
    for name, head in heads.items():
        for number, (_, weight, bias) in enumerate(head.layers):
            tensors |= {f"{name}/{number}/weight": weight, f"{name}/{number}/bias": bias}
    tensors |= {f"words/{name}": tensor for name, tensor in (tuning.words.tensors if tuning.words else {}).items()}
    tensors["trained_on"] = np.frombuffer(b"".join(sorted(tuning.trained_on)), np.uint8).reshape(-1, _MARK_BYTES)
    content = save({name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()})
    record = {
        "format": FORMAT_VERSION,
        "backbone": asdict(tuning.backbone),
        "backbone_digest": tuning.backbone_digest,
        "tensors": _tensor_file(content),
        "heads": {name: [layer.kind for layer in head.layers] for name, head in heads.items()},
        "vocabulary": tuning.words and tuning.words.vocabulary.words,
        "summary": tuning.summary,
    }
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(lock := folder / ".lookalike-lock"):  # another writer would take the new tensors for stale ones
        write_whole(folder / _tensor_file(content), content)
        write_whole(folder / RECORD, json.dumps(record | {"check": _check(record)}, indent=1).encode())
        for stale in set(folder.glob(_tensor_file(None))) - {folder / _tensor_file(content)}:
            stale.unlink()
        with suppress(OSError):  # on Windows it goes when it is released
            lock.unlink()


def read_tuning(folder: Path) -> Tuning:
    from safetensors.numpy import load

    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] > FORMAT_VERSION:
            raise ModelError(f"{folder} was tuned by a newer Lookalike. Upgrade Lookalike to use it")
        if record.pop("check", None) not in (None, _check(record)):
            raise ValueError(f"{RECORD} has changed")
        content = (folder / Path(record["tensors"]).name).read_bytes()
        if _tensor_file(content) != record["tensors"]:
            raise ValueError(f"{record['tensors']} has changed")
        tensors = load(content)

        def under(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): one for name, one in tensors.items() if name.startswith(prefix)}

        heads = {
            name: Head(tuple(Layer(kind, **under(f"{name}/{n}/")) for n, kind in enumerate(kinds)))
            for name, kinds in record["heads"].items()
        }
        words = record["vocabulary"]
        return Tuning(
            ModelChoice.from_json(record["backbone"]),
            record["backbone_digest"],
            Heads(**heads),
            under("blocks/"),
            None if words is None else WordTower(Vocabulary(words), under("words/")),
            frozenset(map(bytes, tensors["trained_on"])),
            record["summary"],
            hashlib.sha256(json.dumps(record | {"summary": None}).encode()).hexdigest()[:16],
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"the tuned model {folder} is damaged ({cause(error)}). Copy it again, or tune anew. "
            "A collection's own copy is restored by `lookalike reindex --model FOLDER`"
        ) from None


def _check(record: dict[str, Any]) -> str:
    """Of all but the backbone's name, which a user mends by hand if that folder moves."""
    fixed = record | {"backbone": record["backbone"] | {"name": None}, "summary": None}
    return hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:16]


def _tensor_file(content: bytes | None) -> str:
    """Without content, the pattern of all such names."""
    return f"tuned-{'?' * 16 if content is None else hashlib.sha256(content).hexdigest()[:16]}.safetensors"
