"""The training loop. It validates as it goes, keeps the best step, and resumes after a kill."""

import io
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.files import write_whole
from lookalike.metrics import Integers
from lookalike.models.devices import current_device
from lookalike.models.encoder import Vectors
from lookalike.models.torch.runner import torch_device
from lookalike.progress import count, log, progress
from lookalike.training.gradients.losses import Sum
from lookalike.training.gradients.networks import array
from lookalike.training.objectives import Scores
from lookalike.training.recipes import Recipe
from lookalike.training.results import Curve
from lookalike.training.samplers import Sampler

COLLAPSED = 1e-3  # the spread of a batch's unit vectors below which they are one point
_AT_ONCE = 8  # pictures in a forward pass without gradients


class Network(nn.Module):
    def __init__(self, pictures: nn.Module, texts: nn.Module | None, loss: Sum | None = None) -> None:
        super().__init__()
        self.pictures, self.texts, self.loss = pictures, texts, loss


def outputs(tower: Any, rows: Integers, is_deep: bool) -> Vectors:
    size = _AT_ONCE if is_deep else 4096
    with torch.no_grad():
        return np.concatenate([array(tower.eval()(rows[start : start + size])) for start in range(0, len(rows), size)])


def fit(
    network: Network,
    sampler: Sampler,
    recipe: Recipe,
    validate: Callable[[], Scores] | None,
    checkpoint: Path | None = None,
    last_step: int | None = None,
) -> Curve:
    """Leave the network at its best step. Without `validate` that is `last_step`, of the recipe's schedule."""
    steps = recipe.steps_for(sampler)
    trainer = _Trainer(network, recipe, steps)
    curve, best = Curve(), trainer.weights()
    with suppress(OSError, RuntimeError, EOFError, KeyError):  # absent or damaged: the run starts again
        if checkpoint:
            curve, best = trainer.resume(checkpoint)
            log.warning("Resuming from step %s of %s", f"{len(curve.losses):,}", f"{steps:,}")
    every, done = max(1, math.ceil(steps / recipe.validations)), len(curve.losses)
    end = steps if last_step is None else last_step
    with progress("Training", end - done, "steps") as advance:
        for step in range(done + 1, end + 1):
            if fault := trainer.step(sampler, step, curve):
                curve.faults.append(f"{fault} at step {step:,}, so training stopped there. Try a lower --learning-rate")
                break
            advance(1)
            if validate and (step % every == 0 or step == steps):
                scores = validate()
                curve.points.append((step, scores.means["recall@1"], scores.means["map@r"]))
                if curve.best_step == step:
                    best = trainer.weights()
                if checkpoint:
                    trainer.save(checkpoint, curve, best)
                if recipe.patience and step - curve.best_step >= recipe.patience * every:
                    break
    if idle := sum(map(math.isnan, curve.losses)):
        curve.faults.append(
            f"{count(idle, 'batch', 'batches')} of {len(curve.losses):,} had no anchor with both a positive and a "
            "negative, and taught nothing. A batch needs two classes, and two pictures of one"
        )
    if validate:
        network.load_state_dict(best)
    return curve


class _Trainer:
    def __init__(self, network: Network, recipe: Recipe, steps: int) -> None:
        assert network.loss is not None
        self._device = torch_device(current_device())
        self._network, self._loss, self._recipe, self._steps = network.to(self._device), network.loss, recipe, steps
        groups: dict[float, list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            is_head = name.startswith("loss") or ".head." in name
            groups.setdefault(recipe.head_rate if is_head else recipe.learning_rate, []).append(parameter)
        self._rates = list(groups)
        self._optimiser = torch.optim.AdamW([{"params": group} for group in groups.values()], fused=True)
        self._is_mixed = self._device.type == "cuda" and recipe.is_deep
        self._half = torch.bfloat16 if not self._is_mixed or torch.cuda.is_bf16_supported(False) else torch.float16
        self._scaler = torch.GradScaler(enabled=self._half is torch.float16)

    def weights(self) -> dict[str, Tensor]:
        return {name: values.detach().cpu().clone() for name, values in self._network.state_dict().items()}

    def step(self, sampler: Sampler, step: int, curve: Curve) -> str | None:
        """What went wrong, if anything. A batch that cannot teach gets NaN in the curve, never a zero."""
        network, rng = self._network.train(), np.random.default_rng([self._recipe.seed, step])
        torch.manual_seed(rng.integers(2**62))
        batch = sampler(rng)
        labels = torch.from_numpy(batch.labels).to(self._device)
        if not self._loss.can_learn_from(labels, across=batch.texts is not None):
            curve.losses.append(math.nan)
            return None
        with torch.autocast(self._device.type, self._half, enabled=self._is_mixed):
            pictures = network.pictures(batch.pictures)
            texts = network.texts(batch.texts) if network.texts else None
        loss = self._loss(pictures, labels, texts)
        if not (torch.isfinite(pictures).all() and torch.isfinite(loss)):
            return "the loss became NaN"
        if (pictures - pictures.mean(dim=0)).norm(dim=1).max() < COLLAPSED:
            return "the space collapsed to one point"
        warmth = min(1, step / (0.1 * self._steps)) * (1 + math.cos(math.pi * (step - 1) / self._steps)) / 2
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * warmth
        self._optimiser.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimiser)
        self._scaler.update()
        curve.losses.append(loss.item())
        return None

    def save(self, path: Path, curve: Curve, best: dict[str, Tensor]) -> None:
        state = {"network": self.weights(), "optimiser": self._optimiser.state_dict(), "best": best}
        torch.save(state | {"curve": vars(curve), "scaler": self._scaler.state_dict()}, file := io.BytesIO())
        write_whole(path, file.getvalue())

    def resume(self, path: Path) -> tuple[Curve, dict[str, Tensor]]:
        state = torch.load(path, "cpu", weights_only=True)
        self._network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._scaler.load_state_dict(state["scaler"])
        return Curve(**state["curve"]), state["best"]
