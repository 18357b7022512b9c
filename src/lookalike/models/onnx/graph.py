"""Write an ONNX graph node by node, with its weights streamed to a file that the runtime maps."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONTRIB_DOMAIN = "com.microsoft"
_CONTRIB_OPERATORS = {"FastGelu", "Gelu", "MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu"}
_MAX_INLINE_BYTES = 16 * 1024
_ALIGNMENT = 64 * 1024  # Windows maps files at this granularity


class Graph:
    """An ONNX graph under construction. Its values are names, and any other argument becomes a constant."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._weights_path = path.with_suffix(".weights")
        self._weights_path.write_bytes(b"")
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, dtype: type, shape: list[int]) -> str:
        """Declare an input, and return its name."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def __call__(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        inputs = [value if isinstance(value, str) else self._constant(value) for value in arguments]
        name = f"{operator}_{len(self._nodes)}"
        domain = _CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else None
        self._nodes.append(helper.make_node(operator, inputs, [name], name, domain=domain, **attributes))
        return name

    def save(self, *outputs: str) -> None:
        """Write the graph, with these values as its outputs."""
        results = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None) for output in outputs]
        graph = helper.make_graph(self._nodes, "tower", self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", 19), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        self._path.write_bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        tensor = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        if array.nbytes > _MAX_INLINE_BYTES:
            tensor = self._move_to_weights_file(tensor)
        self._constants.append(tensor)
        return str(tensor.name)

    def _move_to_weights_file(self, tensor: onnx.TensorProto) -> onnx.TensorProto:
        content = tensor.raw_data
        with self._weights_path.open("ab") as file:
            padding = -file.tell() % _ALIGNMENT
            file.write(bytes(padding))
            onnx.external_data_helper.set_external_data(tensor, self._weights_path.name, file.tell(), len(content))
            file.write(content)
        tensor.ClearField("raw_data")
        copy: onnx.TensorProto = onnx.TensorProto.FromString(tensor.SerializeToString())  # frees the cleared bytes
        return copy
