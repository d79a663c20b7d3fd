"""A graph of values as the bytes of an ONNX file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tinyreg.onnx import ExportError
from tinyreg.onnx.values import Value
from tinyreg.utils._optional import optional

Port = tuple[str, Value, Sequence[int | str | None]]  # a name, its value and its shape
_RESULTS = {"GRU": 2, "LSTM": 3, "RNN": 2, "TopK": 2}


def serialized(
    inputs: Sequence[Port], outputs: Sequence[Port], weights: Mapping[int, str], opset: int
) -> bytes:
    """`weights` gives the names of arrays, by their ids."""
    onnx = optional("onnx")
    helper, code = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype
    names: dict[Any, str] = {None: ""} | {value: name for name, value, _ in inputs}
    ports = {name for name, _, _ in (*inputs, *outputs)}
    nodes: list[Any] = []
    constants: dict[Any, Any] = {}

    def stored(array: np.ndarray, dtype: Any) -> str:
        name = weights.get(id(array))
        with np.errstate(all="ignore"):
            array = array.astype(dtype)
        key = name or (array.dtype, array.shape, array.tobytes())
        if key not in constants:
            name = name if name and name not in ports else f"/constant_{len(constants)}"
            constants[key] = onnx.numpy_helper.from_array(array, name)
        return str(constants[key].name)

    for value in _inputs_first([value for _, value, _ in outputs]):
        if value.op == "Constant":
            names[value] = stored(value.data, value.dtype)
        elif value.op == "Part":
            names[value] = names[value.inputs[0]].removesuffix("0") + str(value.attributes["index"])
        elif value.op != "Input":
            given, attributes = [names[x] for x in value.inputs], dict(value.attributes)
            known = onnx.defs.get_schema(value.op, opset).attributes
            if "axes" in attributes and "axes" not in known:  # later opsets take them as an input
                given.append(stored(np.array(attributes.pop("axes")), np.int64))
            if attributes.keys() - known.keys():
                raise ExportError(f"cannot export {value.origin}: it needs a later opset_version")
            if "allowzero" in known:  # or a size of 0 would mean "as before"
                attributes["allowzero"] = 1
            if "to" in attributes:
                attributes["to"] = code(attributes["to"])
            name = f"/{value.op}_{len(nodes)}"
            results = [f"{name}:{i}" for i in range(_RESULTS.get(value.op, 1))]
            nodes.append(helper.make_node(value.op, given, results, name, **attributes))
            names[value] = results[0]
    nodes += [helper.make_node("Identity", [names[value]], [name]) for name, value, _ in outputs]
    described = [
        [helper.make_tensor_value_info(name, code(x.dtype), shape) for name, x, shape in side]
        for side in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "model", *described, list(constants.values()))
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="tinyreg")
    return bytes(model.SerializeToString())


def _inputs_first(ends: list[Value]) -> Iterator[Value]:
    done, waiting = set(), ends[::-1]
    while waiting:
        if missing := [x for x in waiting[-1].inputs if x is not None and x not in done]:
            waiting += missing[::-1]
        elif (value := waiting.pop()) not in done:
            done.add(value)
            yield value
