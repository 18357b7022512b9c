"""Reading a tower's tensors from safetensors, under names that are the same for every family."""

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
    weight: Floats  # (inputs, outputs)
    bias: Floats

    def scaled(self, factor: Floats | float) -> "Linear":
        return Linear(self.weight * factor, self.bias * factor)


class Norm(NamedTuple):
    gain: Floats
    bias: Floats


@dataclass(frozen=True)
class Block:
    attention_norm: Norm
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear

    def tensors(self, number: int) -> dict[str, Floats]:
        parts = ((part.name, getattr(self, part.name)) for part in fields(self))
        return {f"{number}/{name}/{half}": one for name, part in parts for half, one in part._asdict().items()}

    def with_tensors(self, number: int, tensors: Mapping[str, Floats]) -> "Block":
        block = self
        for key in self.tensors(number).keys() & tensors.keys():
            _, name, half = key.split("/")
            block = replace(block, **{name: getattr(block, name)._replace(**{half: tensors[key]})})
        return block


class Weights:
    def __init__(
        self, folder: Path, prefix: str, names: dict[str, str], tuned: Mapping[str, Floats] | None = None
    ) -> None:
        """`tuned` has blocks' tensors, as `Block.tensors` names them, to use in the place of the folder's."""
        self._folder, self._prefix, self._names, self._tuned = folder, prefix, names, tuned or {}
        self._files: dict[str, Any] = {}
        for path in weight_files(folder):
            try:
                file: Any = safe_open(path, framework="numpy")
            except (OSError, SafetensorError) as error:
                raise ModelError(f"{path.resolve()} is damaged ({cause(error)}): delete it and get it again") from None
            self._files |= dict.fromkeys(file.keys(), file)

    def _key(self, name: str) -> str | None:
        """Resolve a name such as `block/3/query/weight`. A leading slash leaves out the tower's prefix."""
        keys = ["" if name.startswith("/") else self._prefix]
        for part in name.lstrip("/").split("/"):
            keys = [f"{key}{option}." for key in keys for option in self._names.get(part, part).split("|")]
        return next((key[:-1] for key in keys if key[:-1] in self._files), None)

    def __contains__(self, name: str) -> bool:
        return self._key(name) is not None

    def rows(self, name: str) -> Any:
        """The tensor left on disk, to slice a few rows from."""
        key = self._key(name)
        if key is None:
            raise ModelError(f"{self._folder}: the weights do not fit config.json (no {self._prefix}{name})")
        rows = self._files[key].get_slice(key)
        if rows.get_dtype() == "BF16":
            import ml_dtypes  # noqa: F401  (teaches numpy the type)
        return rows

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.rows(name)[:], np.float32)

    def linear(self, name: str) -> Linear:
        weight = self[f"{name}/weight"]
        bias = self[f"{name}/bias"] if f"{name}/bias" in self else np.zeros(len(weight), np.float32)
        return Linear(weight.reshape(len(weight), -1).T, bias)

    def norm(self, name: str) -> Norm:
        return Norm(self[f"{name}/weight"], self[f"{name}/bias"])

    def patches(self) -> Linear:
        """For a patch's pixels in the order of rows, columns and channels."""
        kernel, bias = self.linear("patches")
        return Linear(kernel.reshape(3, -1, len(bias)).transpose(1, 0, 2).reshape(-1, len(bias)), bias)

    def positions(self, rows: int, columns: int) -> Floats:
        """What is added to each token of such a grid. A class token comes first, with its own embedding in it."""
        positions = self["positions"]
        positions = positions.reshape(-1, positions.shape[-1])
        if "class token" not in self:
            return _resize_grid(positions, rows, columns)
        return np.vstack([self["class token"].ravel() + positions[0], _resize_grid(positions[1:], rows, columns)])

    def block(self, number: int) -> Block:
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
    """Position embeddings of a square grid for another grid, by PyTorch's bicubic interpolation."""
    side = math.isqrt(len(positions))

    def resampler(size: int) -> Floats:
        centres = (np.arange(size) + 0.5) * side / size - 0.5
        taps = np.floor(centres)[:, None] + np.arange(-1, 3)
        far = np.abs(centres[:, None] - taps)
        cubic = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (((far - 5) * far + 8) * far - 4))
        matrix = np.zeros((size, side))
        np.add.at(matrix, (np.arange(size)[:, None], taps.clip(0, side - 1).astype(int)), cubic)
        return matrix

    grid = (resampler(rows) @ positions.reshape(side, -1)).reshape(rows, side, -1)
    return (resampler(columns) @ grid).reshape(rows * columns, -1)
