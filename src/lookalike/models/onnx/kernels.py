"""The operators that a transformer's costly steps become, for each precision and runtime.

`transformer.py` says what is computed. Each class here spells those steps in the way that one runtime fuses best.
Tokens are always (1, tokens, width).
"""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from lookalike.models.architectures import ACTIVATIONS
from lookalike.models.onnx.graph import Graph
from lookalike.models.onnx.quantisation import (
    QuantisedWeight,
    condition,
    hadamard,
    quantise_patch_weight,
    quantise_weight,
)
from lookalike.models.onnx.sessions import KernelsName
from lookalike.models.weights import Block, Floats, Linear

_GELU_FLOOR = 0.171  # no kind of GELU goes below minus this
_GELU_ZERO_POINT = 32  # so its output needs few levels below zero, and gets the rest above
_CENTRED_ZERO_POINT = 128

# GELU(x) = x * (1/2 + t * P(t * t)) with t = clip(x), to within 0.001 of both its exact and its tanh form.
# P is the minimax fit among those that give exactly 0 and x outside the clip. Highest power first.
_GELU_CLIP = 3.6
_GELU_POLYNOMIAL = (-5.60911487e-07, 2.95232973e-05, -6.53013292e-04, 8.05442706e-03, -6.30357347e-02, 3.96658815e-01)


class Operand(NamedTuple):
    """The input of a linear layer. In int8 it stands for (values - zero_point) * scale * token_scales."""

    values: str
    zero_point: int = 0
    scale: str | float = 1.0
    token_scales: str | None = None  # (1, tokens, 1)


class Fp32Kernels:
    """Unquantised, for ONNX Runtime."""

    def __init__(self, graph: Graph, width: int, heads: int) -> None:
        self.graph = graph
        self.width = width
        self.heads = heads

    def prepare(self, block: Block) -> Block:
        """The block's weights as these kernels need them."""
        return block

    def after_norm(self, x: str, tokens: int, is_uneven: bool) -> Operand:
        """A norm's output as an operand. `is_uneven` says that its tokens differ much in range."""
        return Operand(x)

    def after_attention(self, x: str, tokens: int) -> Operand:
        return Operand(x)

    def after_activation(self, x: str, tokens: int) -> Operand:
        return Operand(x)

    def linear(self, x: Operand, layer: Linear) -> str:
        """One of a block's linear layers."""
        return self.head_linear(x.values, layer)

    def head_linear(self, x: str, layer: Linear) -> str:
        """A linear layer after pooling, on a few tokens."""
        return self.graph("Add", self.graph("MatMul", x, layer.weight), layer.bias)

    def patch_linear(self, pixels: str, mean: Floats, layer: Linear) -> str:
        """The patch embedding, of floats from 0 to 255 less their `mean`."""
        return self.head_linear(self.graph("Sub", pixels, mean), layer)

    def attention(self, query: str, key: str, value: str, mask: str | Floats | None) -> str:
        optional = [] if mask is None else ["", "", mask]
        return self.graph("MultiHeadAttention", query, key, value, *optional, num_heads=self.heads)

    def activation(self, x: str, name: str) -> str:
        return self.graph(ACTIVATIONS[name], x)


class Int8Kernels(Fp32Kernels):
    """int8 products for ONNX Runtime, on any CPU."""

    # Without VNNI, x86 adds two byte products in 16 bits. 2 * 255 * 64 still fits, so nothing saturates.
    weight_limit = 64

    def prepare(self, block: Block) -> Block:
        return condition(block, self.heads)

    def after_norm(self, x: str, tokens: int, is_uneven: bool) -> Operand:
        """Normed and mixed tokens are mostly alike in range. Then one scale serves them all, which is quicker."""
        g = self.graph
        mix = hadamard(self.width)
        groups = g("Reshape", x, [-1, len(mix)])
        x = g("Reshape", g("MatMul", groups, mix), [1, -1, self.width])
        return self._per_token(x, tokens) if is_uneven else self._per_tensor(x, tokens)

    def after_attention(self, x: str, tokens: int) -> Operand:
        return self._per_token(x, tokens)

    def after_activation(self, x: str, tokens: int) -> Operand:
        largest = self.graph("ReduceMax", x, [-1])
        return self._quantise_tokens(x, tokens, largest, _GELU_ZERO_POINT, _GELU_FLOOR)

    def linear(self, x: Operand, layer: Linear) -> str:
        g = self.graph
        weight = quantise_weight(layer.weight, self.weight_limit)
        if x.token_scales is None:
            operands = (x.values, weight.values, x.scale, weight.scales, np.uint8(x.zero_point))
            return g("MatMulIntegerToFloat", *operands, "", layer.bias)
        return g("Add", g("Mul", self._product(x, weight), x.token_scales), layer.bias)

    def patch_linear(self, pixels: str, mean: Floats, layer: Linear) -> str:
        """Identity keeps the weight from being prepacked, which only some sessions would do.

        Prepacking changes the order of the sums, and the later blocks' rounding would make much of that.
        """
        g = self.graph
        return g("Add", g("MatMul", g("Sub", pixels, mean), g("Identity", layer.weight)), layer.bias)

    def _per_tensor(self, x: str, tokens: int) -> Operand:
        g = self.graph
        scale = g("Mul", g("ReduceMax", g("Abs", x), keepdims=0), 1 / 127)
        values = g("QuantizeLinear", x, scale, np.uint8(_CENTRED_ZERO_POINT))
        return Operand(values, _CENTRED_ZERO_POINT, scale)

    def _per_token(self, x: str, tokens: int) -> Operand:
        """For where a few tokens are far larger than the rest, which one scale for all would round to nothing."""
        return self._quantise_tokens(x, tokens, self._largest_magnitudes(x), _CENTRED_ZERO_POINT, 1e-12)

    def _largest_magnitudes(self, x: str) -> str:
        return self.graph("ReduceMax", self.graph("Abs", x), [-1])

    def _quantise_tokens(self, x: str, tokens: int, largest: str, zero_point: int, floor: float) -> Operand:
        """Each token's bytes reach from -`floor` or below up to its `largest`."""
        g = self.graph
        scales = g("Max", g("Mul", largest, 1 / (255 - zero_point)), floor / zero_point)
        return Operand(self._to_bytes(x, tokens, scales, zero_point), zero_point, token_scales=scales)

    def _to_bytes(self, x: str, tokens: int, scales: str, zero_point: int) -> str:
        g = self.graph
        return g("QuantizeLinear", x, g("Reshape", scales, [-1]), np.full(tokens, zero_point, np.uint8), axis=1)

    def _product(self, x: Operand, weight: QuantisedWeight) -> str:
        return self.graph("MatMulIntegerToFloat", x.values, weight.values, 1.0, weight.scales, np.uint8(x.zero_point))


class OpenVinoKernels(Int8Kernels):
    """int8 products for OpenVINO. The weights use all eight bits, so sums saturate on a CPU without VNNI.

    OpenVINO compiles each run of element-wise operators into one loop, so a scale for each token costs next to nothing.
    """

    weight_limit = 127
    attention_type = TensorProto.FLOAT

    def head_linear(self, x: str, layer: Linear) -> str:
        """With so few tokens, the time goes to reading the weight. So only that is quantised."""
        g = self.graph
        values, scales = quantise_weight(layer.weight, self.weight_limit)
        weight = g("Mul", g("Cast", values, to=TensorProto.FLOAT), scales[None])
        return g("Add", g("MatMul", x, weight), layer.bias)

    def patch_linear(self, pixels: str, mean: Floats, layer: Linear) -> str:
        weight = quantise_patch_weight(layer.weight, self.weight_limit)
        product = self._product(Operand(self._round(pixels, 0)), weight)
        return self.graph("Add", product, layer.bias - mean @ (weight.values * weight.scales))

    def attention(self, query: str, key: str, value: str, mask: str | Floats | None) -> str:
        """Picture towers have no mask."""
        g = self.graph
        head_width = self.width // self.heads

        def by_head(x: str) -> str:
            x = g("Cast", x, to=self.attention_type)
            return g("Transpose", g("Reshape", x, [1, -1, self.heads, head_width]), perm=[0, 2, 1, 3])

        query = by_head(g("Mul", query, 1 / math.sqrt(head_width)))
        scores = g("MatMul", query, g("Transpose", by_head(key), perm=[0, 1, 3, 2]))
        attended = g("MatMul", g("Softmax", scores), by_head(value))  # (1, heads, tokens, head width)
        attended = g("Reshape", g("Transpose", attended, perm=[0, 2, 1, 3]), [1, -1, self.width])
        return g("Cast", attended, to=TensorProto.FLOAT)

    def activation(self, x: str, name: str) -> str:
        """GELU as a polynomial takes a quarter of the time of OpenVINO's own."""
        g = self.graph
        if name == "quick_gelu":
            return g("Mul", x, g("Sigmoid", g("Mul", x, 1.702)))
        clipped = g("Clip", x, -_GELU_CLIP, _GELU_CLIP)
        square = g("Mul", clipped, clipped)
        total: str | float = _GELU_POLYNOMIAL[0]
        for coefficient in _GELU_POLYNOMIAL[1:]:
            total = g("Add", g("Mul", square, total), coefficient)
        return g("Mul", g("Add", g("Mul", total, clipped), 0.5), x)

    def _per_tensor(self, x: str, tokens: int) -> Operand:
        return self._per_token(x, tokens)

    def _largest_magnitudes(self, x: str) -> str:
        """Abs would be one more loop to compile at each start."""
        g = self.graph
        return g("Max", g("ReduceMax", x, [-1]), g("Mul", g("ReduceMin", x, [-1]), -1.0))

    def _to_bytes(self, x: str, tokens: int, scales: str, zero_point: int) -> str:
        return self._round(self.graph("Mul", x, self.graph("Div", 1.0, scales)), zero_point)

    def _round(self, x: str, zero_point: int) -> str:
        """OpenVINO takes this pair, with a constant scale, as the sign that the next product is in int8."""
        quantised = self.graph("QuantizeLinear", x, 1.0, np.uint8(zero_point))
        return self.graph("DequantizeLinear", quantised, 1.0, np.uint8(zero_point))

    def _product(self, x: Operand, weight: QuantisedWeight) -> str:
        """A 1x1 convolution, whose kernel is 5% quicker than MatMul's. The transposes move no data."""
        g = self.graph
        inputs, outputs = weight.values.shape
        kernel = g("Cast", weight.values.T[:, :, None, None], to=TensorProto.FLOAT)
        kernel = g("Mul", kernel, weight.scales[:, None, None, None])
        row = g("Transpose", g("Reshape", x.values, [1, 1, -1, inputs]), perm=[0, 3, 1, 2])
        return g("Reshape", g("Transpose", g("Conv", row, kernel), perm=[0, 2, 3, 1]), [1, -1, outputs])


class OpenVinoBf16Kernels(OpenVinoKernels):
    """The same with attention in bfloat16, for a CPU that has instructions for it."""

    attention_type = TensorProto.BFLOAT16


KERNELS: dict[KernelsName, type[Fp32Kernels]] = {
    "fp32": Fp32Kernels,
    "int8": Int8Kernels,
    "openvino-int8": OpenVinoKernels,
    "openvino-int8-bf16": OpenVinoBf16Kernels,
}
