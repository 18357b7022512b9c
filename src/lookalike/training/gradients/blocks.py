"""Fine-tuning the last blocks of a picture tower, in full or by LoRA. `models/onnx/` runs the result."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookalike.metrics import Integers
from lookalike.models import weights
from lookalike.models.arrays import Vectors
from lookalike.models.backbone import Backbone
from lookalike.models.torch.towers import FrozenLinear, TopBlocks, float_tensor
from lookalike.training.gradients.networks import to_numpy
from lookalike.training.gradients.seeding import seeded

_MAX_DAMPED_DIRECTIONS = 64
_SVD_OVERSAMPLING = 8

# Gives the tokens of some rows, (rows, tokens, width). Training also passes a seed for each row's augmentation.
TokenSource = Callable[[Integers, list[int] | None], Vectors]


class TrainableBlocks(nn.Module):
    """Embeds rows of the training data, starting from the tokens that enter `first_block`.

    Training sees a random share of each picture's patches (patch dropout), which is quicker and overfits less.
    """

    def __init__(
        self, backbone: Backbone, tokens: TokenSource, *, first_block: int, rank: int, patch_keep_rate: float, seed: int
    ) -> None:
        super().__init__()
        self._tokens = tokens
        self._first_block = first_block
        self._patch_keep_rate = patch_keep_rate
        with seeded(seed):
            make_linear = partial(_TrainableLinear, rank=rank)
            self.top = TopBlocks(backbone.architecture, backbone.picture_weights, first_block, make_linear)

    def forward(self, rows: Integers) -> Tensor:
        """Return (rows, dimensions), of unit length."""
        augmentation_seeds = torch.randint(2**62, rows.shape).tolist() if self.training else None
        x = torch.from_numpy(self._tokens(rows, augmentation_seeds))  # (rows, tokens, width)
        if self.training and self._patch_keep_rate < 1:
            x = self._drop_patches(x)
        x = x.to(next(self.parameters()).device).float()
        return functional.normalize(self.top(x).float())

    @torch.no_grad()
    def calibrate(self, rows: Integers) -> None:
        """Find the directions that each layer damps. Call it once, before training, on a sample of the pictures."""
        linears = [module for module in self.modules() if isinstance(module, _TrainableLinear)]
        hooks = [linear.register_forward_pre_hook(lambda layer, inputs: layer.calibrate(*inputs)) for linear in linears]
        self.train()
        self(rows)
        for hook in hooks:
            hook.remove()

    def export(self) -> dict[str, Vectors]:
        """Return the trained weights, under the names that a tuned model stores."""
        return {
            f"{number}/{name}/weight": to_numpy(linear.merged_weight())
            for number, block in enumerate(self.top.blocks, self._first_block)
            for name, linear in block.linears.items()  # type: ignore[union-attr,operator]
        }

    def _drop_patches(self, x: Tensor) -> Tensor:
        noise = torch.rand(x.shape[:2])
        if self.top.has_class_token:
            noise[:, 0] = -1  # sorts first, so that it is kept and stays in its place
        keep_count = math.ceil(self._patch_keep_rate * x.shape[1])
        kept = noise.argsort(dim=1)[:, :keep_count]
        return x.take_along_dim(kept[..., None], dim=1)


class _TrainableLinear(FrozenLinear):
    """A frozen linear layer plus a learnt delta: to every weight if `rank` is 0, else by LoRA (Hu, 2021).

    The delta is in units of each output's own weights, so one learning rate suits every layer of every model. A few
    directions of the input are far larger than the rest, and a change along them moves every picture alike.
    They are damped, which lets the others learn at ten times the rate.
    """

    weight_rms: Tensor  # (outputs,)
    damped_directions: Tensor  # (inputs, directions), each scaled by the root of its damping

    def __init__(self, linear: weights.Linear, rank: int) -> None:
        super().__init__(linear)
        self.rank = rank
        inputs, outputs = linear.weight.shape
        self.register_buffer("weight_rms", float_tensor((linear.weight**2).mean(axis=0) ** 0.5), persistent=False)
        self.register_buffer("damped_directions", torch.zeros(inputs, min(_MAX_DAMPED_DIRECTIONS, inputs // 6)))
        if rank:
            self.down = nn.Parameter(torch.randn(inputs, rank))
        self.delta = nn.Parameter(torch.zeros(rank or inputs, outputs))

    def calibrate(self, x: Tensor) -> None:
        """Find the largest directions in a sample of the input, and damp each by how far it stands out."""
        samples = x.reshape(-1, x.shape[-1])
        count = min(self.damped_directions.shape[1], len(samples) // 2)
        svd_rank = min(count + _SVD_OVERSAMPLING, *samples.shape)
        _, singular_values, directions = torch.svd_lowrank(samples, svd_rank, niter=3)
        largest_undamped = singular_values[count]
        damping = 1 - (largest_undamped / singular_values[:count].clamp(min=1e-12)) ** 1.5
        self.damped_directions[:, :count] = directions[:, :count] * damping.clamp(min=0).sqrt()

    def forward(self, x: Tensor) -> Tensor:
        if not self.rank:
            return functional.linear(x, self.merged_weight().T, self.bias)
        frozen_output = x @ self.weight + self.bias
        low_rank = x @ self._damp(self.down)
        return frozen_output + low_rank @ (self.delta * self.weight_rms / self.rank)

    def merged_weight(self) -> Tensor:
        """Return the frozen weight with the delta added."""
        delta = self._damp(self.down) @ self.delta / self.rank if self.rank else self._damp(self.delta)
        return self.weight + self.weight_rms * delta

    def _damp(self, delta: Tensor) -> Tensor:
        return delta - self.damped_directions @ (self.damped_directions.T @ delta)
