"""timm's bottleneck ResNets as an ONNX graph, with global max pooling."""

import itertools
from pathlib import Path

import numpy as np
from onnx import TensorProto

from lookalike.models.onnx.graph import Graph
from lookalike.models.preprocessing import Preprocessing
from lookalike.models.weights import Weights


def write_resnet(path: Path, weights: Weights, preprocessing: Preprocessing, patches: bool) -> None:
    g = Graph(path)

    def convolve(x: str, name: str, norm: str, stride: int = 1) -> str:
        kernel = weights[f"{name}/weight"]
        gain = weights[f"{norm}/weight"] / np.sqrt(weights[f"{norm}/running_var"] + 1e-5)
        bias = weights[f"{norm}/bias"] - gain * weights[f"{norm}/running_mean"]
        pads = [kernel.shape[-1] // 2] * 4
        return g("Conv", x, kernel * gain[:, None, None, None], bias, strides=[stride] * 2, pads=pads)

    x = g("Cast", g.input("pixels", np.uint8, [preprocessing.height, preprocessing.width, 3]), to=TensorProto.FLOAT)
    x = g("Div", g("Sub", x, np.multiply(preprocessing.mean, 255)), np.multiply(preprocessing.std, 255))
    x = g("Relu", convolve(g("Unsqueeze", g("Transpose", x, perm=[2, 0, 1]), [0]), "conv1", "bn1", 2))
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        for number in itertools.count():
            at, stride = f"layer{stage}/{number}", 2 if stage > 1 and not number else 1
            if f"{at}/conv1/weight" not in weights:
                break
            y = g("Relu", convolve(x, f"{at}/conv1", f"{at}/bn1"))
            y = g("Relu", convolve(y, f"{at}/conv2", f"{at}/bn2", stride))
            skip = x if number else convolve(x, f"{at}/downsample/0", f"{at}/downsample/1", stride)
            x = g("Relu", g("Add", convolve(y, f"{at}/conv3", f"{at}/bn3"), skip))
    g.save(g("Transpose", x, perm=[0, 2, 3, 1]) if patches else g("Reshape", g("GlobalMaxPool", x), [1, 1, -1]))
