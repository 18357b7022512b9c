"""The vision transformer of `models/onnx/transformer.py` in torch, for GPUs and for training.

Training puts linear layers of its own into the same blocks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.models.architectures import Architecture
from lookalike.models.preprocessing import Preprocessing
from lookalike.models.regions import Pooling, region_pooling
from lookalike.models.weights import Block, Linear, Norm, Weights

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
}
_BLOCK_LINEARS = ("query", "key", "value", "output", "up", "down")

LinearFactory = Callable[[Linear], nn.Module]


def float_tensor(values: Any) -> Tensor:
    """Copy an array into a float32 tensor."""
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class FrozenLinear(nn.Module):
    """A linear layer that is not trained, and is left out of `state_dict`."""

    weight: Tensor  # (inputs, outputs)
    bias: Tensor

    def __init__(self, linear: Linear) -> None:
        super().__init__()
        self.register_buffer("weight", float_tensor(linear.weight), persistent=False)
        self.register_buffer("bias", float_tensor(linear.bias), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


def _frozen_norm(norm: Norm, config: dict[str, Any]) -> nn.Module:
    module = nn.LayerNorm(len(norm.gain), config["layer_norm_eps"])
    module.load_state_dict({"weight": float_tensor(norm.gain), "bias": float_tensor(norm.bias)})
    return module.requires_grad_(False)


def _attention(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Multi-head attention, from and to (pictures, tokens, width). `mask` is added to the scores."""

    def split_heads(x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], heads, -1).transpose(1, 2)  # (pictures, heads, tokens, head width)

    attended = functional.scaled_dot_product_attention(split_heads(query), split_heads(key), split_heads(value), mask)
    return attended.transpose(1, 2).flatten(2)


class _TransformerBlock(nn.Module):
    """A pre-norm block: attention, then an MLP."""

    def __init__(self, block: Block, config: dict[str, Any], make_linear: LinearFactory) -> None:
        super().__init__()
        self.norms = nn.ModuleList([_frozen_norm(block.attention_norm, config), _frozen_norm(block.mlp_norm, config)])
        self.linears = nn.ModuleDict({name: make_linear(getattr(block, name)) for name in _BLOCK_LINEARS})
        self.heads = config["num_attention_heads"]
        self.activation = _ACTIVATIONS[config["hidden_act"]]

    def forward(self, x: Tensor, class_token_only: bool) -> Any:
        """With `class_token_only`, the other tokens are attended to, but their outputs are not computed."""
        attention_norm, mlp_norm = self.norms
        linears = self.linears
        normed = attention_norm(x)
        query = linears["query"](normed[:, :1] if class_token_only else normed)
        attended = _attention(query, linears["key"](normed), linears["value"](normed), self.heads)
        if class_token_only:
            x = x[:, :1]
        x = x + linears["output"](attended)
        hidden = self.activation(linears["up"](mlp_norm(x)))
        return x + linears["down"](hidden)


class _AttentionPool(nn.Module):
    """SigLIP's head, in which one learnt probe attends to all tokens, once for each vector that `pooling` asks for."""

    probe: Tensor
    scales: Tensor  # (vectors, 1)
    offsets: Tensor | None  # (vectors, tokens)

    def __init__(self, weights: Weights, config: dict[str, Any], pooling: Pooling | None) -> None:
        super().__init__()
        self.heads = config["num_attention_heads"]
        self.activation = _ACTIVATIONS[config["hidden_act"]]
        kernels = np.split(weights["head.attention.in_proj_weight"], 3)  # the query's, the key's and the value's
        biases = np.split(weights["head.attention.in_proj_bias"], 3)
        self.query = FrozenLinear(Linear(kernels[0].T, biases[0]))
        self.key = FrozenLinear(Linear(kernels[1].T, biases[1]))
        self.value = FrozenLinear(Linear(kernels[2].T, biases[2]))
        self.output = FrozenLinear(weights.linear("head.attention.out_proj"))
        self.up = FrozenLinear(weights.linear("head.mlp.fc1"))
        self.down = FrozenLinear(weights.linear("head.mlp.fc2"))
        self.norm = _frozen_norm(weights.norm("head.layernorm"), config)
        self.register_buffer("probe", float_tensor(weights["head.probe"]), persistent=False)
        self.register_buffer("scales", float_tensor(pooling.scales if pooling else [[1]]), persistent=False)
        self.register_buffer("offsets", float_tensor(pooling.offsets) if pooling else None, persistent=False)

    def forward(self, x: Tensor) -> Any:
        query = (self.query(self.probe) * self.scales).expand(len(x), -1, -1)  # (pictures, vectors, width)
        x = self.output(_attention(query, self.key(x), self.value(x), self.heads, self.offsets))
        hidden = self.activation(self.up(self.norm(x)))
        return x + self.down(hidden)


class TopBlocks(nn.Module):
    """The blocks from the number `first` on, with pooling and projection: from tokens to vectors.

    With `pooling`, a picture's row has all the vectors that it asks for, one after the other.
    """

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        first: int = 0,
        make_linear: LinearFactory = FrozenLinear,
        pooling: Pooling | None = None,
    ) -> None:
        super().__init__()
        config = architecture.vision
        tower = architecture.family.vision
        numbers = range(first, config["num_hidden_layers"])
        self.blocks = nn.ModuleList(_TransformerBlock(weights.block(number), config, make_linear) for number in numbers)
        self.norm = _frozen_norm(weights.norm("last norm"), config)
        self.has_class_token = tower.pooling == "class token"
        self.pool = nn.Identity() if self.has_class_token else _AttentionPool(weights, config, pooling)
        self.project = FrozenLinear(weights.linear(f"/{tower.projection}")) if tower.projection else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        for block in self.blocks:
            is_last = block is self.blocks[-1]
            x = block(x, class_token_only=self.has_class_token and is_last)
        pooled = self.pool(self.norm(x))  # (pictures, vectors, width)
        return self.project(pooled).flatten(1)


class PictureTower(nn.Module):
    """The whole transformer, from normalised pictures to vectors."""

    positions: Tensor  # (tokens, width)

    def __init__(
        self, architecture: Architecture, weights: Weights, preprocessing: Preprocessing, with_regions: bool = False
    ) -> None:
        super().__init__()
        config = architecture.vision
        self.patch_size = config["patch_size"]
        self.grid = preprocessing.patch_grid(self.patch_size)
        self.patch_embedding = FrozenLinear(weights.patches())
        self.register_buffer("positions", float_tensor(weights.positions(*self.grid)))
        has_first_norm = "first norm/weight" in weights
        self.norm = _frozen_norm(weights.norm("first norm"), config) if has_first_norm else nn.Identity()
        self.top = TopBlocks(architecture, weights, pooling=region_pooling(*self.grid) if with_regions else None)

    def forward(self, x: Tensor) -> Any:
        rows, columns = self.grid
        size = self.patch_size
        x = x[..., : rows * size, : columns * size]
        x = x.reshape(len(x), 3, rows, size, columns, size)
        patches = x.permute(0, 2, 4, 3, 5, 1).reshape(len(x), rows * columns, -1)  # (pictures, patches, size² × 3)
        tokens = self.patch_embedding(patches)
        if self.top.has_class_token:
            tokens = functional.pad(tokens, (0, 0, 1, 0))  # its embedding is in the first row of the positions
        return self.top(self.norm(tokens + self.positions))
