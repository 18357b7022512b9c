"""The one transformer graph that runs every tower of every family.

A graph takes one picture or one text. That keeps activations in the core's cache, and makes a vector
independent of whatever else is being embedded.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from lookalike.models.architectures import ACTIVATIONS, Tower
from lookalike.models.onnx.graph import Graph
from lookalike.models.onnx.quantisation import condition, mixer, quantise
from lookalike.models.preprocessing import Preprocessing
from lookalike.models.weights import Block, Linear, Norm, Weights

_GELU_FLOOR = 0.171  # no kind of GELU goes below minus this
_GELU_ZERO = 32  # so its output needs few levels below zero, and gets the rest above


class Bytes(NamedTuple):
    """Tokens as bytes: each stands for (value - zero) * step, times its token's own step if there is one."""

    values: str  # (1, tokens, width)
    zero: int
    step: str | float
    token_steps: str | None  # (1, tokens, 1)


class Transformer:
    def __init__(self, path: Path, tower: Tower, settings: dict[str, Any], weights: Weights, int8: bool) -> None:
        self.graph = Graph(path)
        self.tower, self.settings, self.weights, self.int8 = tower, settings, weights, int8
        self.width: int = settings["hidden_size"]
        self.heads: int = settings["num_attention_heads"]

    def write_vision(self, preprocessing: Preprocessing, kind: str, tap: int) -> None:
        """From `pixels` (height, width, 3) to what `kind` names.

        `pictures`: the vector. `patches`: one for each patch. `tokens`: the input of the block `tap`.
        `tapped`: that input, and the vector. `top`: the vector, from such `tokens` in the place of pixels.
        """
        g = self.graph
        has_class_token, patch = self.tower.pooling == "class token", self.settings["patch_size"]
        tokens = (preprocessing.height // patch) * (preprocessing.width // patch) + has_class_token
        if kind == "top":
            x = g.input("tokens", np.float32, [1, tokens, self.width])
        else:
            x = self._embed_patches(preprocessing)
            x = self._norm(x, self.weights.norm("first norm")) if "first norm/weight" in self.weights else x
            x = self._blocks(x, tokens, range(tap))
        tapped = x
        if kind == "tokens":
            return g.save(tapped)
        if kind == "patches":
            x = self._encode(x, tokens, keep=None)
            return g.save(g("Slice", x, [int(has_class_token)], [tokens], [1]))
        x = self._encode(x, tokens, keep=[0] if has_class_token else None, first=tap)
        vector = self._project(x if has_class_token else self._pool_by_attention(x))
        return g.save(tapped, vector) if kind == "tapped" else g.save(vector)

    def write_text(self) -> None:
        """From `words`, the tokens' embeddings, to the vector read at the place `end`."""
        g, tokens = self.graph, self.settings["max_position_embeddings"]
        x = g("Add", g.input("words", np.float32, [1, tokens, self.width]), self.weights["positions"])
        causal = self.tower.pooling == "end token"
        g.save(self._project(self._encode(x, tokens, g.input("end", np.int64, [1]), causal)))

    def _embed_patches(self, preprocessing: Preprocessing) -> str:
        g, patch = self.graph, self.settings["patch_size"]
        rows, columns = preprocessing.height // patch, preprocessing.width // patch
        x = g.input("pixels", np.uint8, [preprocessing.height, preprocessing.width, 3])
        x = g("Slice", x, [0, 0], [rows * patch, columns * patch])
        x = g("Transpose", g("Reshape", x, [rows, patch, columns, patch * 3]), perm=[0, 2, 1, 3])
        x = g("Cast", g("Reshape", x, [1, rows * columns, -1]), to=TensorProto.FLOAT)
        x = g("Sub", x, np.tile(preprocessing.mean, patch * patch) * 255)

        kernel, bias = self.weights.patches()
        x = self._apply(x, Linear(kernel / (255 * np.tile(preprocessing.std, patch * patch))[:, None], bias))
        positions = self.weights.positions(rows, columns)
        x = g("Add", x, positions[-rows * columns :])
        return g("Concat", positions[None, :1], x, axis=1) if self.tower.pooling == "class token" else x

    def _encode(self, x: str, tokens: int, keep: str | list[int] | None, causal: bool = False, first: int = 0) -> str:
        """The blocks from `first` on, and the last norm. Given `keep`, the last block computes only that token."""
        mask = np.triu(np.full((1, 1, tokens, tokens), -1e30), 1) if causal else None
        x = self._blocks(x, tokens, range(first, self.settings["num_hidden_layers"]), keep, mask)
        return self._norm(x, self.weights.norm("last norm"))

    def _blocks(
        self, x: str, tokens: int, numbers: range, keep: str | list[int] | None = None, mask: Any = None
    ) -> str:
        depth = self.settings["num_hidden_layers"]
        for number in numbers:
            block = self.weights.block(number)
            block = condition(block, self.heads) if self.int8 else block
            # In early blocks, a picture's blank patches and its busy ones differ too much for one step.
            is_uneven = "patch_size" in self.settings and number < depth / 3
            x = self._block(x, block, tokens, keep if number == depth - 1 else None, mask, is_uneven)
        return x

    def _block(
        self, x: str, block: Block, tokens: int, keep: str | list[int] | None, mask: Any, is_uneven: bool
    ) -> str:
        g = self.graph
        asking = context = self._normed(x, block.attention_norm, tokens, is_uneven)
        if keep is not None:
            x, tokens = g("Gather", x, keep, axis=1), 1
            asking = self._normed(x, block.attention_norm, tokens, is_uneven)
            mask = None if mask is None else g("Gather", mask, keep, axis=2)
        attended = g(
            "MultiHeadAttention",
            self._apply(asking, block.query),
            self._apply(context, block.key),
            self._apply(context, block.value),
            *([] if mask is None else ["", "", mask]),
            num_heads=self.heads,
        )
        x = g("Add", x, self._apply(self._by_token(attended, tokens), block.output))
        hidden = self._activate(self._apply(self._normed(x, block.mlp_norm, tokens, is_uneven), block.up))
        return g("Add", x, self._apply(self._by_token(hidden, tokens, after_gelu=True), block.down))

    def _pool_by_attention(self, x: str) -> str:
        """SigLIP's head. Its query is constant, so tokens are averaged first and projected once a head."""
        g, weights, heads = self.graph, self.weights, self.heads
        query, key, value = weights["head.attention.in_proj_weight"].reshape(3, heads, -1, self.width)
        query_bias, _, value_bias = weights["head.attention.in_proj_bias"].reshape(3, heads, -1)
        probe = query @ weights["head.probe"].ravel() + query_bias  # (heads, head width)
        scorer = np.einsum("hd,hdw->wh", probe, key) / math.sqrt(probe.shape[1])
        shares = g("Softmax", g("Transpose", g("MatMul", x, scorer), perm=[0, 2, 1]))  # (1, heads, tokens)
        means = g("Reshape", g("MatMul", shares, x), [heads, 1, self.width])
        x = g("Add", g("Reshape", g("MatMul", means, value.transpose(0, 2, 1)), [1, 1, -1]), value_bias.ravel())
        x = self._apply(x, weights.linear("head.attention.out_proj"))
        hidden = self._apply(self._norm(x, weights.norm("head.layernorm")), weights.linear("head.mlp.fc1"))
        return g("Add", x, self._apply(self._activate(hidden), weights.linear("head.mlp.fc2")))

    def _project(self, x: str) -> str:
        return self._apply(x, self.weights.linear(f"/{self.tower.projection}")) if self.tower.projection else x

    def _norm(self, x: str, norm: Norm) -> str:
        return self.graph("LayerNormalization", x, *norm, epsilon=self.settings["layer_norm_eps"])

    def _activate(self, x: str) -> str:
        return self.graph(ACTIVATIONS[self.settings["hidden_act"]], x)

    def _normed(self, x: str, norm: Norm, tokens: int, is_uneven: bool) -> str | Bytes:
        """Normed and mixed tokens are mostly alike in range. Then one step serves them all, which is quicker."""
        g, x, mix = self.graph, self._norm(x, norm), mixer(self.width)
        if not self.int8:
            return x
        x = g("Reshape", g("MatMul", g("Reshape", x, [-1, len(mix)]), mix), [1, -1, self.width])
        if is_uneven:
            return self._by_token(x, tokens)
        step = g("Mul", g("ReduceMax", g("Abs", x), keepdims=0), 1 / 127)
        return Bytes(g("QuantizeLinear", x, step, np.uint8(128)), 128, step, None)

    def _by_token(self, x: str, tokens: int, after_gelu: bool = False) -> str | Bytes:
        """Here a few tokens are far larger than the rest, which one step for all would round to nothing."""
        if not self.int8:
            return x
        g = self.graph
        zero, floor = (_GELU_ZERO, _GELU_FLOOR) if after_gelu else (128, 1e-12)
        largest = g("ReduceMax", x if after_gelu else g("Abs", x), [-1])
        steps = g("Max", g("Mul", largest, 1 / (255 - zero)), floor / zero)
        values = g("QuantizeLinear", x, g("Reshape", steps, [-1]), np.full(tokens, zero, np.uint8), axis=1)
        return Bytes(values, zero, 1.0, steps)

    def _apply(self, x: str | Bytes, linear: Linear) -> str:
        g = self.graph
        if isinstance(x, str):
            return g("Add", g("MatMul", x, linear.weight), linear.bias)
        levels, steps = quantise(linear.weight)
        operands = (x.values, levels, x.step, steps, np.uint8(x.zero))
        if x.token_steps is None:
            return g("MatMulIntegerToFloat", *operands, "", linear.bias)
        return g("Add", g("Mul", g("MatMulIntegerToFloat", *operands), x.token_steps), linear.bias)
