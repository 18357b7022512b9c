"""Write timm's bottleneck ResNets as an ONNX graph, with global max pooling."""

import itertools
from pathlib import Path

import numpy as np
from onnx import TensorProto

from lookalike.models.onnx.graph import Graph
from lookalike.models.preprocessing import Preprocessing
from lookalike.models.weights import Weights

_BATCH_NORM_EPSILON = 1e-5


def write_resnet(path: Path, weights: Weights, preprocessing: Preprocessing, patches: bool) -> None:
    """Write a graph from `pixels` to the pooled vector, or with `patches` to the last feature map."""
    g = Graph(path)

    def conv_and_norm(x: str, conv: str, norm: str, stride: int = 1) -> str:
        kernel = weights[f"{conv}/weight"]
        gain = weights[f"{norm}/weight"] / np.sqrt(weights[f"{norm}/running_var"] + _BATCH_NORM_EPSILON)
        bias = weights[f"{norm}/bias"] - gain * weights[f"{norm}/running_mean"]
        padding = kernel.shape[-1] // 2
        return g("Conv", x, kernel * gain[:, None, None, None], bias, strides=[stride] * 2, pads=[padding] * 4)

    def bottleneck(x: str, name: str, stride: int, downsamples: bool) -> str:
        y = g("Relu", conv_and_norm(x, f"{name}/conv1", f"{name}/bn1"))
        y = g("Relu", conv_and_norm(y, f"{name}/conv2", f"{name}/bn2", stride))
        shortcut = conv_and_norm(x, f"{name}/downsample/0", f"{name}/downsample/1", stride) if downsamples else x
        return g("Relu", g("Add", conv_and_norm(y, f"{name}/conv3", f"{name}/bn3"), shortcut))

    x = g.input("pixels", np.uint8, [preprocessing.height, preprocessing.width, 3])
    x = g("Sub", g("Cast", x, to=TensorProto.FLOAT), np.multiply(preprocessing.mean, 255))
    x = g("Div", x, np.multiply(preprocessing.std, 255))
    x = g("Unsqueeze", g("Transpose", x, perm=[2, 0, 1]), [0])  # (1, 3, height, width)
    x = g("Relu", conv_and_norm(x, "conv1", "bn1", stride=2))
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        for number in itertools.count():
            name = f"layer{stage}/{number}"
            if f"{name}/conv1/weight" not in weights:
                break
            is_first = number == 0
            x = bottleneck(x, name, stride=2 if is_first and stage > 1 else 1, downsamples=is_first)

    if patches:
        g.save(g("Transpose", x, perm=[0, 2, 3, 1]))
    else:
        g.save(g("Reshape", g("GlobalMaxPool", x), [1, 1, -1]))
