"""Trainable heads and text towers, and their way back to the plain arrays that run without torch."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.errors import UsageError
from lookalike.metrics import Integers
from lookalike.models.encoder import Vectors
from lookalike.models.heads import NORM_EPSILON, Head, Layer
from lookalike.models.torch.towers import tensor
from lookalike.models.word_tower import Vocabulary, WordTower

_ACTIVATIONS = {nn.ReLU: "relu", nn.GELU: "gelu", nn.Tanh: "tanh"}
_WORD_WIDTH = 256


def array(tensor: Tensor) -> Vectors:
    return tensor.detach().float().cpu().numpy().copy()


class LinearHead(nn.Module):
    """A given linear head plus a learnt change, which weight decay draws back to nothing.

    Inputs are centred and both parts are scaled to about unit length, so one learning rate suits every backbone.
    """

    start: Tensor
    offset: Tensor
    centre: Tensor

    def __init__(self, start: Head, sample: Vectors) -> None:
        super().__init__()
        _, weight, bias = start.layers[0]
        centre = sample.mean(axis=0)
        size = np.linalg.norm(sample @ weight + bias, axis=1).mean() + 1e-12
        self.scale = float(1 / (np.linalg.norm(sample - centre, axis=1).mean() + 1e-12))
        for name, values in (("start", weight / size), ("offset", (centre @ weight + bias) / size), ("centre", centre)):
            self.register_buffer(name, tensor(values), persistent=False)
        self.change = nn.Parameter(torch.zeros(weight.shape))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) @ (self.start + self.scale * self.change) + self.offset

    def export(self) -> Head:
        weight = self.start + self.scale * self.change
        return Head.linear(array(weight), array(self.offset - self.centre @ weight))


class OwnHead(nn.Module):
    """A copy of the user's `nn.Sequential`."""

    def __init__(self, layers: Any, width: int) -> None:
        super().__init__()
        self.layers = copy.deepcopy(layers).cpu()
        try:
            self.export()(np.ones((1, width), np.float32))
        except ValueError as error:
            if isinstance(error, UsageError):
                raise
            raise UsageError(f"the head's layers do not fit each other, or the model's {width} dimensions") from None

    def forward(self, vectors: Tensor) -> Any:
        return self.layers(vectors)

    def export(self) -> Head:
        return Head(tuple(_layers(self.layers)))


def _layers(module: Any) -> Iterator[Layer]:
    def affine(width: int) -> tuple[Vectors, Vectors]:
        gain = np.ones(width, np.float32) if module.weight is None else array(module.weight)
        return gain, np.zeros(width, np.float32) if module.bias is None else array(module.bias)

    if type(module) is nn.Sequential:
        for part in module:
            yield from _layers(part)
    elif type(module) is nn.Linear:
        weight, bias = affine(module.out_features)
        yield from Head.linear(weight.T, bias).layers
    elif type(module) is nn.BatchNorm1d and module.running_var is not None and module.running_mean is not None:
        gain, bias = affine(module.num_features)
        gain = gain / np.sqrt(array(module.running_var) + module.eps)
        yield from Head.linear(np.diag(gain), bias - gain * array(module.running_mean)).layers
    elif type(module) is nn.LayerNorm and module.eps == NORM_EPSILON:
        yield Layer("norm", *affine(module.normalized_shape[0]))
    elif type(module) in _ACTIVATIONS and getattr(module, "approximate", "none") == "none":
        yield Layer(_ACTIVATIONS[type(module)])
    elif type(module) not in (nn.Dropout, nn.Identity):
        raise UsageError(
            "a head must run without torch, so it is an nn.Sequential of Linear, BatchNorm1d, LayerNorm, ReLU, GELU, "
            f"Tanh and Dropout with their usual settings, which {module!r:.80} is not"
        )


class Words(nn.Module):
    """From the numbers of captions to their vectors. One word in twenty is hidden, to teach the unknown word."""

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str], dimensions: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.sentences = [torch.tensor(vocabulary.numbers(text)) for text in texts]
        self.embedding = nn.Embedding(len(vocabulary.words) + 1, _WORD_WIDTH)
        self.gru = nn.GRU(_WORD_WIDTH, dimensions, batch_first=True)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, captions: Integers) -> Any:
        words = nn.utils.rnn.pad_sequence([self.sentences[n] for n in captions], batch_first=True, padding_value=-1)
        words = words.to(self.embedding.weight.device)
        hidden = (torch.rand(words.shape, device=words.device) < 0.05) & self.training
        states = self.gru(self.embedding(words.clamp(min=0).masked_fill(hidden, 0)))[0]
        return states.masked_fill((words < 0)[..., None], -torch.inf).amax(dim=1)

    def export(self) -> WordTower:
        tensors = {name: array(values) for name, values in self.gru.named_parameters()}
        return WordTower(self.vocabulary, tensors | {"embedding": array(self.embedding.weight)})


class Stored(nn.Module):
    """From rows to their cached vectors."""

    vectors: Tensor

    def __init__(self, vectors: Vectors) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.from_numpy(vectors), persistent=False)

    def forward(self, rows: Integers) -> Tensor:
        return self.vectors[torch.from_numpy(rows)]


class Tower(nn.Module):
    """From rows to vectors of unit length."""

    def __init__(self, source: Callable[[Integers], Tensor], head: nn.Module | None = None) -> None:
        super().__init__()
        self.source, self.head = source, head or nn.Identity()

    def forward(self, rows: Integers) -> Tensor:
        return nn.functional.normalize(self.head(self.source(rows)).float())
