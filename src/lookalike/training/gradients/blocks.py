"""The last blocks of a picture tower in torch, for training. `encoders/transformer.py` runs the result."""

import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.encoders import weights
from lookalike.encoders.backbone import Backbone
from lookalike.encoders.protocol import Vectors
from lookalike.metrics import Integers
from lookalike.training.gradients.networks import array, tensor

_LOUD = 64
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    **dict.fromkeys(["gelu_pytorch_tanh", "gelu_new"], lambda x: functional.gelu(x, approximate="tanh")),
}


class _Linear(nn.Module):
    """`rank` is None for a frozen layer, 0 for a change to every weight, and more for LoRA (Hu, 2021).

    Changes are in units of each output's own size, so one learning rate suits every layer of every model. A few
    directions of the input are far larger than the rest, and a change along them upsets every picture alike.
    They are damped, which lets the others learn at ten times the rate.
    """

    weight: Tensor
    bias: Tensor
    size: Tensor
    loud: Tensor  # (inputs, directions), each scaled by the root of its damping

    def __init__(self, linear: weights.Linear, rank: int | None = None) -> None:
        super().__init__()
        self.rank, (inputs, outputs) = rank, linear.weight.shape
        for name, values in (*linear._asdict().items(), ("size", (linear.weight**2).mean(axis=0) ** 0.5)):
            self.register_buffer(name, tensor(values), persistent=False)
        self.register_buffer("loud", torch.zeros(inputs, min(_LOUD, inputs // 6)))
        if rank:
            self.down = nn.Parameter(torch.randn(inputs, rank))
        if rank is not None:
            self.change = nn.Parameter(torch.zeros(rank or inputs, outputs))

    def listen(self, x: Tensor) -> None:
        """Find the loud directions in a sample of the input."""
        flat, wanted = x.reshape(-1, x.shape[-1]), min(self.loud.shape[1], x.shape[:-1].numel() // 2)
        _, lengths, directions = torch.svd_lowrank(flat, min(wanted + 8, *flat.shape), niter=3)
        damping = 1 - (lengths[wanted] / lengths[:wanted].clamp(min=1e-12)) ** 1.5
        self.loud[:, :wanted] = directions[:, :wanted] * damping.clamp(min=0).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        if self.rank:
            return x @ self.weight + self.bias + x @ self._damped(self.down) @ (self.change * self.size / self.rank)
        return functional.linear(x, self._merged().T, self.bias)

    def _damped(self, change: Tensor) -> Tensor:
        return change - self.loud @ (self.loud.T @ change)

    def _merged(self) -> Tensor:
        if self.rank is None:
            return self.weight
        change = self._damped(self.down) @ self.change / self.rank if self.rank else self._damped(self.change)
        return self.weight + self.size * change

    def export(self) -> Vectors:
        return array(self._merged())


def _norm(norm: weights.Norm, epsilon: float) -> nn.Module:
    module = nn.LayerNorm(len(norm.gain), epsilon)
    module.load_state_dict({"weight": tensor(norm.gain), "bias": tensor(norm.bias)})
    return module.requires_grad_(False)


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    query, key, value = (x.reshape(*x.shape[:2], heads, -1).transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


class _Block(nn.Module):
    def __init__(self, block: weights.Block, settings: dict[str, Any], rank: int) -> None:
        super().__init__()
        parts = {part.name: getattr(block, part.name) for part in fields(block)}
        self.norms = nn.ModuleList(
            _norm(parts.pop(name), settings["layer_norm_eps"]) for name in list(parts) if "norm" in name
        )
        self.linears = nn.ModuleDict({name: _Linear(linear, rank) for name, linear in parts.items()})
        self.heads, self.activate = settings["num_attention_heads"], _ACTIVATIONS[settings["hidden_act"]]

    def forward(self, x: Tensor, only_first: bool) -> Any:
        at, context = self.linears, self.norms[0](x)
        x, asking = (x[:, :1], context[:, :1]) if only_first else (x, context)
        x = x + at["output"](_attend(at["query"](asking), at["key"](context), at["value"](context), self.heads))
        return x + at["down"](self.activate(at["up"](self.norms[1](x))))


class _AttentionPool(nn.Module):
    """SigLIP's head, which stays as it is."""

    probe: Tensor

    def __init__(self, own: weights.Weights, settings: dict[str, Any]) -> None:
        super().__init__()
        self.heads, self.activate = settings["num_attention_heads"], _ACTIVATIONS[settings["hidden_act"]]
        kernels, biases = (own[f"head.attention.in_proj_{half}"] for half in ("weight", "bias"))
        parts = zip(kernels.reshape(3, -1, kernels.shape[1]), biases.reshape(3, -1), strict=True)
        self.query, self.key, self.value = (_Linear(weights.Linear(kernel.T, bias)) for kernel, bias in parts)
        self.output, self.up, self.down = (
            _Linear(own.linear(f"head.{name}")) for name in ("attention.out_proj", "mlp.fc1", "mlp.fc2")
        )
        self.norm = _norm(own.norm("head.layernorm"), settings["layer_norm_eps"])
        self.register_buffer("probe", tensor(own["head.probe"]), persistent=False)

    def forward(self, x: Tensor) -> Any:
        probe = self.query(self.probe).expand(len(x), -1, -1)
        x = self.output(_attend(probe, self.key(x), self.value(x), self.heads))
        return x + self.down(self.activate(self.up(self.norm(x))))


class Blocks(nn.Module):
    """From rows to the backbone's vectors, by way of the tokens that enter the block `first`.

    Training sees a random share of each picture's patches. That is quicker, and keeps it from learning them by heart.
    """

    def __init__(
        self,
        backbone: Backbone,
        first: int,
        rank: int,
        share: float,
        tokens: Callable[[Integers, list[int] | None], Vectors],
        seed: int,
    ) -> None:
        super().__init__()
        own, settings, tower = (
            backbone.picture_weights,
            backbone.architecture.vision,
            backbone.architecture.family.vision,
        )
        self.first, self.share, self.tokens = first, share, tokens
        numbers = range(first, settings["num_hidden_layers"])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.blocks = nn.ModuleList(_Block(own.block(number), settings, rank) for number in numbers)
        self.norm = _norm(own.norm("last norm"), settings["layer_norm_eps"])
        self.has_class_token = tower.pooling == "class token"
        self.pool = nn.Identity() if self.has_class_token else _AttentionPool(own, settings)
        self.project = _Linear(own.linear(f"/{tower.projection}")) if tower.projection else nn.Identity()

    def forward(self, rows: Integers) -> Tensor:
        x = torch.from_numpy(self.tokens(rows, torch.randint(2**62, rows.shape).tolist() if self.training else None))
        if self.training and self.share < 1:
            luck = torch.rand(x.shape[:2])
            luck[:, 0] -= float(self.has_class_token)
            x = x.take_along_dim(luck.argsort(dim=1)[:, : math.ceil(self.share * x.shape[1]), None], dim=1)
        x = x.to(next(self.parameters()).device).float()
        for block in self.blocks:
            x = block(x, self.has_class_token and block is self.blocks[-1])
        return functional.normalize(self.project(self.pool(self.norm(x)))[:, 0].float())

    def listen(self, rows: Integers) -> None:
        """Once, before training, on a sample of the pictures."""
        trained = [one for one in self.modules() if isinstance(one, _Linear) and one.rank is not None]
        hooks = [one.register_forward_pre_hook(lambda linear, inputs: linear.listen(*inputs)) for one in trained]
        with torch.no_grad():
            self.train()(rows)
        for hook in hooks:
            hook.remove()

    def export(self) -> dict[str, Vectors]:
        return {
            f"{number}/{name}/weight": linear.export()
            for number, block in enumerate(self.blocks, self.first)
            for name, linear in block.linears.items()  # type: ignore[union-attr,operator]
        }
