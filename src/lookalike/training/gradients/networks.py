"""Trainable heads and towers, and their export to the plain arrays that run without torch."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.errors import UsageError
from lookalike.metrics import Integers
from lookalike.models.arrays import Vectors
from lookalike.models.heads import NORM_EPSILON, Head, Layer
from lookalike.models.torch.towers import float_tensor
from lookalike.models.word_tower import Vocabulary, WordTower

_ACTIVATIONS = {nn.ReLU: "relu", nn.GELU: "gelu", nn.Tanh: "tanh"}
_WORD_EMBEDDING_WIDTH = 256
_WORD_DROPOUT = 0.05  # the share of words that training replaces by the unknown word, so that it is learnt too
_UNKNOWN_WORD = 0
_PADDING = -1


def to_numpy(values: Tensor) -> Vectors:
    """Return a float32 copy that later training steps do not change."""
    return values.detach().float().cpu().numpy().copy()


class LinearHead(nn.Module):
    """A given linear head plus a learnt delta, which weight decay draws back to zero.

    Inputs are centred and both parts are scaled to about unit length, so one learning rate suits every backbone.
    """

    initial_weight: Tensor
    bias: Tensor
    input_mean: Tensor

    def __init__(self, initial: Head, inputs: Vectors) -> None:
        super().__init__()
        (linear,) = initial.layers
        input_mean = inputs.mean(axis=0)
        output_length = _mean_length(inputs @ linear.weight + linear.bias)
        centred_bias = input_mean @ linear.weight + linear.bias
        self.register_buffer("initial_weight", float_tensor(linear.weight / output_length), persistent=False)
        self.register_buffer("bias", float_tensor(centred_bias / output_length), persistent=False)
        self.register_buffer("input_mean", float_tensor(input_mean), persistent=False)
        self.delta_scale = float(1 / _mean_length(inputs - input_mean))
        self.delta = nn.Parameter(torch.zeros(linear.weight.shape))

    def forward(self, vectors: Tensor) -> Tensor:
        """Project a backbone's vectors."""
        return (vectors - self.input_mean) @ self._weight() + self.bias

    def export(self) -> Head:
        """Return the head as one linear layer."""
        weight = self._weight()
        return Head.linear(to_numpy(weight), to_numpy(self.bias - self.input_mean @ weight))

    def _weight(self) -> Tensor:
        return self.initial_weight + self.delta_scale * self.delta


class CustomHead(nn.Module):
    """A copy of the user's `nn.Sequential`, checked to be one that can be exported."""

    def __init__(self, layers: Any, input_width: int) -> None:
        super().__init__()
        self.layers = copy.deepcopy(layers).cpu()
        exported = self.export()
        try:
            exported(np.ones((1, input_width), np.float32))
        except ValueError:
            raise UsageError(
                f"the head's layers do not fit each other, or the model's {input_width} dimensions"
            ) from None

    def forward(self, vectors: Tensor) -> Any:
        """Project a backbone's vectors."""
        return self.layers(vectors)

    def export(self) -> Head:
        """Return the head as it runs in evaluation mode."""
        return Head(tuple(_export_layers(self.layers)))


class GruTextEncoder(nn.Module):
    """Embeds captions, given by their numbers: word embeddings, a GRU, and the maximum over its states."""

    def __init__(self, vocabulary: Vocabulary, texts: Sequence[str], dimensions: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.token_ids = [torch.tensor(vocabulary.numbers(text)) for text in texts]
        self.embedding = nn.Embedding(len(vocabulary.words) + 1, _WORD_EMBEDDING_WIDTH)
        self.gru = nn.GRU(_WORD_EMBEDDING_WIDTH, dimensions, batch_first=True)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, captions: Integers) -> Any:
        """Return (captions, dimensions)."""
        sequences = [self.token_ids[caption] for caption in captions]
        words = nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=_PADDING)
        words = words.to(self.embedding.weight.device)  # (captions, words)
        is_padding = words == _PADDING
        words = words.masked_fill(is_padding, _UNKNOWN_WORD)
        if self.training:
            is_dropped = torch.rand(words.shape, device=words.device) < _WORD_DROPOUT
            words = words.masked_fill(is_dropped, _UNKNOWN_WORD)
        states, _ = self.gru(self.embedding(words))  # (captions, words, dimensions)
        return states.masked_fill(is_padding[..., None], -torch.inf).amax(dim=1)

    def export(self) -> WordTower:
        """Return the same encoder in numpy."""
        tensors = {name: to_numpy(values) for name, values in self.gru.named_parameters()}
        tensors["embedding"] = to_numpy(self.embedding.weight)
        return WordTower(self.vocabulary, tensors)


class FrozenFeatures(nn.Module):
    """Stands in for a frozen backbone, by looking up the vectors that it gave."""

    vectors: Tensor

    def __init__(self, vectors: Vectors) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.from_numpy(vectors), persistent=False)

    def forward(self, rows: Integers) -> Tensor:
        """Return the vectors of these rows."""
        return self.vectors[torch.from_numpy(rows)]


class Tower(nn.Module):
    """A trunk and a head, which embed rows of the training data as vectors of unit length."""

    def __init__(
        self, trunk: Callable[[Integers], Tensor], head: nn.Module | None = None, inference_batch_size: int = 4096
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = head or nn.Identity()
        self._inference_batch_size = inference_batch_size

    def forward(self, rows: Integers) -> Tensor:
        """Return (rows, dimensions)."""
        return nn.functional.normalize(self.head(self.trunk(rows)).float())

    @torch.no_grad()
    def embed(self, rows: Integers) -> Vectors:
        """Return the same in evaluation mode, for any number of rows."""
        self.eval()
        size = self._inference_batch_size
        return np.concatenate([to_numpy(self(rows[start : start + size])) for start in range(0, len(rows), size)])


def _mean_length(vectors: Any) -> Any:
    return np.linalg.norm(vectors, axis=1).mean() + 1e-12


def _export_layers(module: Any) -> Iterator[Layer]:
    """Types must match exactly, since a subclass may compute anything."""
    kind = type(module)
    if kind is nn.Sequential:
        for child in module:
            yield from _export_layers(child)
    elif kind is nn.Linear:
        weight, bias = _weight_and_bias(module, module.out_features)
        yield from Head.linear(weight.T, bias).layers
    elif kind is nn.BatchNorm1d and module.running_var is not None:
        gain, bias = _weight_and_bias(module, module.num_features)
        gain = gain / np.sqrt(to_numpy(module.running_var) + module.eps)
        yield from Head.linear(np.diag(gain), bias - gain * to_numpy(module.running_mean)).layers
    elif kind is nn.LayerNorm and module.eps == NORM_EPSILON:
        gain, bias = _weight_and_bias(module, module.normalized_shape[0])
        yield Layer("norm", gain, bias)
    elif kind in _ACTIVATIONS and getattr(module, "approximate", "none") == "none":
        yield Layer(_ACTIVATIONS[kind])
    elif kind not in (nn.Dropout, nn.Identity):
        raise UsageError(
            "a head must run without torch, so it is an nn.Sequential of Linear, BatchNorm1d, LayerNorm, ReLU, GELU, "
            f"Tanh and Dropout with their usual settings, which {module!r:.80} is not"
        )


def _weight_and_bias(module: Any, width: int) -> tuple[Vectors, Vectors]:
    weight = np.ones(width, np.float32) if module.weight is None else to_numpy(module.weight)
    bias = np.zeros(width, np.float32) if module.bias is None else to_numpy(module.bias)
    return weight, bias
