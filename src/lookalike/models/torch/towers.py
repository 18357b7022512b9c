"""The picture tower of `models/onnx/transformer.py` in torch. Training puts layers of its own into the same blocks."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.models import weights
from lookalike.models.architectures import Architecture
from lookalike.models.preprocessing import Preprocessing

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    **dict.fromkeys(["gelu_pytorch_tanh", "gelu_new"], lambda x: functional.gelu(x, approximate="tanh")),
}

Layer = Callable[[weights.Linear], nn.Module]


def tensor(values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class Frozen(nn.Module):
    """A linear layer that is no part of a checkpoint."""

    weight: Tensor  # (inputs, outputs)
    bias: Tensor

    def __init__(self, linear: weights.Linear) -> None:
        super().__init__()
        for name, values in linear._asdict().items():
            self.register_buffer(name, tensor(values), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


def _norm(norm: weights.Norm, settings: dict[str, Any]) -> nn.Module:
    module = nn.LayerNorm(len(norm.gain), settings["layer_norm_eps"])
    module.load_state_dict({"weight": tensor(norm.gain), "bias": tensor(norm.bias)})
    return module.requires_grad_(False)


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    query, key, value = (x.reshape(*x.shape[:2], heads, -1).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class _Block(nn.Module):
    def __init__(self, block: weights.Block, settings: dict[str, Any], layer: Layer) -> None:
        super().__init__()
        parts = {part.name: getattr(block, part.name) for part in fields(block)}
        self.norms = nn.ModuleList(_norm(parts.pop(name), settings) for name in list(parts) if "norm" in name)
        self.linears = nn.ModuleDict({name: layer(linear) for name, linear in parts.items()})
        self.heads, self.activate = settings["num_attention_heads"], _ACTIVATIONS[settings["hidden_act"]]

    def forward(self, x: Tensor, only_first: bool) -> Any:
        at, context = self.linears, self.norms[0](x)
        x, asking = (x[:, :1], context[:, :1]) if only_first else (x, context)
        x = x + at["output"](_attend(at["query"](asking), at["key"](context), at["value"](context), self.heads))
        return x + at["down"](self.activate(at["up"](self.norms[1](x))))


class _AttentionPool(nn.Module):
    """SigLIP's head."""

    probe: Tensor

    def __init__(self, own: weights.Weights, settings: dict[str, Any]) -> None:
        super().__init__()
        self.heads, self.activate = settings["num_attention_heads"], _ACTIVATIONS[settings["hidden_act"]]
        kernels, biases = (own[f"head.attention.in_proj_{half}"] for half in ("weight", "bias"))
        parts = zip(kernels.reshape(3, -1, kernels.shape[1]), biases.reshape(3, -1), strict=True)
        self.query, self.key, self.value = (Frozen(weights.Linear(kernel.T, bias)) for kernel, bias in parts)
        self.output, self.up, self.down = (
            Frozen(own.linear(f"head.{name}")) for name in ("attention.out_proj", "mlp.fc1", "mlp.fc2")
        )
        self.norm = _norm(own.norm("head.layernorm"), settings)
        self.register_buffer("probe", tensor(own["head.probe"]), persistent=False)

    def forward(self, x: Tensor) -> Any:
        probe = self.query(self.probe).expand(len(x), -1, -1)
        x = self.output(_attend(probe, self.key(x), self.value(x), self.heads))
        return x + self.down(self.activate(self.up(self.norm(x))))


class Top(nn.Module):
    """From the tokens that enter the block `first` to vectors."""

    def __init__(self, architecture: Architecture, own: weights.Weights, first: int = 0, layer: Layer = Frozen) -> None:
        super().__init__()
        settings, tower = architecture.vision, architecture.family.vision
        numbers = range(first, settings["num_hidden_layers"])
        self.blocks = nn.ModuleList(_Block(own.block(number), settings, layer) for number in numbers)
        self.norm = _norm(own.norm("last norm"), settings)
        self.has_class_token = tower.pooling == "class token"
        self.pool = nn.Identity() if self.has_class_token else _AttentionPool(own, settings)
        self.project = Frozen(own.linear(f"/{tower.projection}")) if tower.projection else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        for block in self.blocks:
            x = block(x, self.has_class_token and block is self.blocks[-1])
        return self.project(self.pool(self.norm(x)))[:, 0]


class PictureTower(nn.Module):
    positions: Tensor

    def __init__(self, architecture: Architecture, own: weights.Weights, preprocessing: Preprocessing) -> None:
        super().__init__()
        settings = architecture.vision
        self.top, self.patch = Top(architecture, own), settings["patch_size"]
        self.grid = preprocessing.height // self.patch, preprocessing.width // self.patch
        self.patches = Frozen(own.patches())
        self.register_buffer("positions", tensor(own.positions(*self.grid)))
        self.norm = _norm(own.norm("first norm"), settings) if "first norm/weight" in own else nn.Identity()

    def forward(self, x: Tensor) -> Any:
        (rows, columns), patch = self.grid, self.patch
        x = x[..., : rows * patch, : columns * patch].reshape(len(x), 3, rows, patch, columns, patch)
        x = self.patches(x.permute(0, 2, 4, 3, 5, 1).reshape(len(x), rows * columns, -1))
        return self.top(self.norm(functional.pad(x, (0, 0, int(self.top.has_class_token), 0)) + self.positions))
