"""The last blocks of a picture tower in torch, for training. `models/onnx/transformer.py` runs the result."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.metrics import Integers
from lookalike.models import weights
from lookalike.models.backbone import Backbone
from lookalike.models.encoder import Vectors
from lookalike.models.torch.towers import Frozen, Top, tensor
from lookalike.training.gradients.networks import array

_LOUD = 64


class _Linear(Frozen):
    """`rank` is 0 for a change to every weight, and more for LoRA (Hu, 2021).

    Changes are in units of each output's own size, so one learning rate suits every layer of every model. A few
    directions of the input are far larger than the rest, and a change along them upsets every picture alike.
    They are damped, which lets the others learn at ten times the rate.
    """

    size: Tensor
    loud: Tensor  # (inputs, directions), each scaled by the root of its damping

    def __init__(self, linear: weights.Linear, rank: int) -> None:
        super().__init__(linear)
        self.rank, (inputs, outputs) = rank, linear.weight.shape
        self.register_buffer("size", tensor((linear.weight**2).mean(axis=0) ** 0.5), persistent=False)
        self.register_buffer("loud", torch.zeros(inputs, min(_LOUD, inputs // 6)))
        if rank:
            self.down = nn.Parameter(torch.randn(inputs, rank))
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
        change = self._damped(self.down) @ self.change / self.rank if self.rank else self._damped(self.change)
        return self.weight + self.size * change

    def export(self) -> Vectors:
        return array(self._merged())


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
        self.first, self.share, self.tokens = first, share, tokens
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.top = Top(backbone.architecture, backbone.picture_weights, first, partial(_Linear, rank=rank))

    def forward(self, rows: Integers) -> Tensor:
        x = torch.from_numpy(self.tokens(rows, torch.randint(2**62, rows.shape).tolist() if self.training else None))
        if self.training and self.share < 1:
            luck = torch.rand(x.shape[:2])
            luck[:, 0] -= float(self.top.has_class_token)
            x = x.take_along_dim(luck.argsort(dim=1)[:, : math.ceil(self.share * x.shape[1]), None], dim=1)
        x = x.to(next(self.parameters()).device).float()
        return functional.normalize(self.top(x).float())

    def listen(self, rows: Integers) -> None:
        """Once, before training, on a sample of the pictures."""
        trained = [one for one in self.modules() if isinstance(one, _Linear)]
        hooks = [one.register_forward_pre_hook(lambda linear, inputs: linear.listen(*inputs)) for one in trained]
        with torch.no_grad():
            self.train()(rows)
        for hook in hooks:
            hook.remove()

    def export(self) -> dict[str, Vectors]:
        return {
            f"{number}/{name}/weight": linear.export()
            for number, block in enumerate(self.top.blocks, self.first)
            for name, linear in block.linears.items()  # type: ignore[union-attr,operator]
        }
