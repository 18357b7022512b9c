"""Writing an ONNX graph node by node, with its weights streamed to a file that the runtime maps."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_RUNTIME_DOMAIN = "com.microsoft"
_RUNTIME_OPERATORS = {"FastGelu", "Gelu", "MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu"}
_INLINE_BYTES = 16 * 1024
_ALIGNMENT = 64 * 1024  # Windows maps files at this granularity


class Graph:
    """Values are names. An argument that is not a name becomes a constant."""

    def __init__(self, path: Path) -> None:
        self._path, self._weights = path, path.with_suffix(".weights")
        self._weights.write_bytes(b"")
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, kind: type, shape: list[int]) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [value if isinstance(value, str) else self._constant(value) for value in arguments]
        name = f"{operator}_{len(self._nodes)}"
        domain = _RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else None
        self._nodes.append(helper.make_node(operator, inputs, [name], name, domain=domain, **attributes))
        return name

    def save(self, *outputs: str) -> None:
        results = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None) for output in outputs]
        graph = helper.make_graph(self._nodes, "tower", self._inputs, results, self._constants)
        operators = [helper.make_opsetid("", 19), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=9)
        self._path.write_bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        tensor = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        if array.nbytes > _INLINE_BYTES:
            with self._weights.open("ab") as file:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                onnx.external_data_helper.set_external_data(tensor, self._weights.name, file.tell(), array.nbytes)
                file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
            tensor = onnx.TensorProto.FromString(tensor.SerializeToString())  # lets go of the cleared bytes
        self._constants.append(tensor)
        return str(tensor.name)
