"""Read a tower's tensors from safetensors, under names that are the same for every family."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from lookalike.errors import ModelError, cause
from lookalike.models.checkpoints import weight_files

Floats: TypeAlias = NDArray[np.floating[Any]]


class Linear(NamedTuple):
    """A linear layer: x @ weight + bias."""

    weight: Floats  # (inputs, outputs)
    bias: Floats

    def scaled(self, factor: Floats | float) -> "Linear":
        """Return the layer with its outputs multiplied by `factor`."""
        return Linear(self.weight * factor, self.bias * factor)


class Norm(NamedTuple):
    """A layer norm's parameters."""

    gain: Floats
    bias: Floats


@dataclass(frozen=True)
class Block:
    """A pre-norm transformer block: attention, then an MLP."""

    attention_norm: Norm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear

    def tensors(self, number: int) -> dict[str, Floats]:
        """Return its tensors under the names that a tuned model stores, such as `11/query/weight`."""
        tensors = {}
        for layer in fields(self):
            for parameter, tensor in getattr(self, layer.name)._asdict().items():
                tensors[f"{number}/{layer.name}/{parameter}"] = tensor
        return tensors

    def with_tensors(self, number: int, tensors: Mapping[str, Floats]) -> "Block":
        """Return the block with those of `tensors` that are named as its own in their place."""
        block = self
        for key in self.tensors(number).keys() & tensors.keys():
            _, layer, parameter = key.split("/")
            changed = getattr(block, layer)._replace(**{parameter: tensors[key]})
            block = replace(block, **{layer: changed})
        return block


class Weights:
    """One tower's tensors, each read from disk when it is asked for."""

    def __init__(
        self, folder: Path, prefix: str, names: dict[str, str], tuned: Mapping[str, Floats] | None = None
    ) -> None:
        """`tuned` has blocks' tensors, as `Block.tensors` names them, to use in the place of the folder's."""
        self._folder = folder
        self._prefix = prefix
        self._names = names
        self._tuned = tuned or {}
        self._files: dict[str, Any] = {}  # by the key of each tensor in them
        for path in weight_files(folder):
            try:
                file: Any = safe_open(path, framework="numpy")
            except (OSError, SafetensorError) as error:
                raise ModelError(f"{path.resolve()} is damaged ({cause(error)}): delete it and get it again") from None
            self._files |= dict.fromkeys(file.keys(), file)

    def _key(self, name: str) -> str | None:
        """Resolve a name such as `block/3/query/weight`. A leading slash leaves out the tower's prefix."""
        prefix = "" if name.startswith("/") else self._prefix
        spellings = [self._names.get(part, part).split("|") for part in name.lstrip("/").split("/")]
        keys = (prefix + ".".join(parts) for parts in itertools.product(*spellings))
        return next((key for key in keys if key in self._files), None)

    def __contains__(self, name: str) -> bool:
        return self._key(name) is not None

    def on_disk(self, name: str) -> Any:
        """Return the tensor left on disk, to slice a few rows from."""
        key = self._key(name)
        if key is None:
            raise ModelError(f"{self._folder}: the weights do not fit config.json (no {self._prefix}{name})")
        tensor = self._files[key].get_slice(key)
        if tensor.get_dtype() == "BF16":
            import ml_dtypes  # noqa: F401  (teaches numpy the type)
        return tensor

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.on_disk(name)[:], np.float32)

    def linear(self, name: str) -> Linear:
        """Return a linear layer, or a convolution's flattened kernel. A missing bias is zero."""
        weight = self[f"{name}/weight"]
        bias = self[f"{name}/bias"] if f"{name}/bias" in self else np.zeros(len(weight), np.float32)
        return Linear(weight.reshape(len(weight), -1).T, bias)

    def norm(self, name: str) -> Norm:
        """Return a layer norm."""
        return Norm(self[f"{name}/weight"], self[f"{name}/bias"])

    def patches(self) -> Linear:
        """Return the patch embedding, for a patch's pixels in the order of rows, columns and channels."""
        kernel, bias = self.linear("patches")
        by_channel = kernel.reshape(3, -1, len(bias))
        return Linear(by_channel.transpose(1, 0, 2).reshape(-1, len(bias)), bias)

    def positions(self, rows: int, columns: int) -> Floats:
        """Return the position embeddings for a grid. A class token's comes first, with the token itself added."""
        positions = self["positions"]
        positions = positions.reshape(-1, positions.shape[-1])
        if "class token" not in self:
            return _resize_grid(positions, rows, columns)
        class_token = self["class token"].ravel() + positions[0]
        return np.vstack([class_token, _resize_grid(positions[1:], rows, columns)])

    def block(self, number: int) -> Block:
        """Return a block as it is tuned, with any LayerScale folded in."""
        at = f"block/{number}"
        block = Block(
            attention_norm=self.norm(f"{at}/attention norm"),
            query=self.linear(f"{at}/query"),
            key=self.linear(f"{at}/key"),
            value=self.linear(f"{at}/value"),
            output=self.linear(f"{at}/output"),
            mlp_norm=self.norm(f"{at}/mlp norm"),
            up=self.linear(f"{at}/mlp.fc1"),
            down=self.linear(f"{at}/mlp.fc2"),
        )
        if f"{at}/layer_scale1.lambda1" in self:
            block = replace(
                block,
                output=block.output.scaled(self[f"{at}/layer_scale1.lambda1"]),
                down=block.down.scaled(self[f"{at}/layer_scale2.lambda1"]),
            )
        return block.with_tensors(number, self._tuned)


def _resize_grid(positions: Floats, rows: int, columns: int) -> Floats:
    """Resample the position embeddings of a square grid to another grid."""
    side = math.isqrt(len(positions))
    grid = (_bicubic_matrix(side, rows) @ positions.reshape(side, -1)).reshape(rows, side, -1)
    return (_bicubic_matrix(side, columns) @ grid).reshape(rows * columns, -1)


def _bicubic_matrix(old_size: int, new_size: int) -> Floats:
    """PyTorch's bicubic interpolation along one axis: (new_size, old_size)."""
    centres = (np.arange(new_size) + 0.5) * old_size / new_size - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    distance = np.abs(centres[:, None] - taps)
    inner = (1.25 * distance - 2.25) * distance**2 + 1
    outer = -0.75 * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((new_size, old_size))
    sources = taps.clip(0, old_size - 1).astype(int)
    np.add.at(matrix, (np.arange(new_size)[:, None], sources), np.where(distance <= 1, inner, outer))
    return matrix
