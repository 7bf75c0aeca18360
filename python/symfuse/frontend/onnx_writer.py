"""Rewrites an ONNX graph node by node, with what is known of each value's type and data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Operand = str | np.ndarray | np.generic
Rule = Callable[..., str | tuple[str, ...]]
"""From a writer, a node's inputs (`""` for one that is left out) and its attributes, its outputs."""

# Inference needs the data of shapes and axes, and no weights.
_LARGEST_SHAPE = 64


class Writer:
    """Appends nodes to a new version of `graph`, a part of `model`. `folder` holds the external data."""

    def __init__(self, model: Any, graph: Any, folder: Path, outer: "Writer | None" = None) -> None:
        self._model, self._graph, self._folder, self._outer = model, graph, folder, outer
        self._nodes: list[Any] = []
        self._stem, self._count, self._rewritten = "", 0, set[str]()
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._types = {info.name: info.type for info in (*graph.input, *graph.value_info, *graph.output)}

    def rewrite(self, rules: Mapping[tuple[str, str], Rule]) -> None:
        for node in self._graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    Writer(self._model, attribute.g, self._folder, self).rewrite(rules)
                elif node.op_type == "Constant" and attribute.HasField("t"):
                    self._constants[node.output[0]] = attribute.t
                elif node.op_type == "Constant" and attribute.name in ("value_int", "value_ints"):
                    numbers = np.array(helper.get_attribute_value(attribute), np.int64)
                    self._constants[node.output[0]] = numpy_helper.from_array(numbers)
            if (rule := rules.get((node.domain.removeprefix("ai.onnx"), node.op_type))) is None:
                self._nodes.append(node)
                continue
            self._stem = node.output[0]
            self._rewritten.update(node.output)
            attributes = {field.name: helper.get_attribute_value(field) for field in node.attribute}
            try:
                results = rule(self, *node.input, **attributes)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the {node.op_type} that gives '{self._stem}': {error}") from None
            for result, name in zip([results] if isinstance(results, str) else results, node.output):
                self._nodes.append(helper.make_node("Identity", [result], [name]))
        written = onnx.GraphProto(node=self._nodes)
        del self._graph.node[:]
        self._graph.node.extend(written.node)
        # A rule may hold a value in another type, which inference then finds.
        for place in reversed(range(len(self._graph.value_info))):
            if self._graph.value_info[place].name in self._rewritten:
                del self._graph.value_info[place]

    @property
    def is_at_an_output(self) -> bool:
        """Whether the node that is being rewritten gives one of the graph's outputs."""
        return any(info.name == self._stem for info in self._graph.output)

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        """A new node's one output. An array becomes a constant."""
        inputs = [value if isinstance(value, str) else self.constant(value) for value in operands]
        self._nodes.append(helper.make_node(op, inputs, [name := self._fresh()], self._stem, **attributes))
        return name

    def _fresh(self) -> str:
        self._count += 1
        return f"{self._stem}/symfuse_{self._count}"

    def constant(self, array: np.ndarray | np.generic) -> str:
        return self.hold(numpy_helper.from_array(np.asarray(array)))

    def hold(self, tensor: Any) -> str:
        """A copy of a tensor, as a new constant."""
        (held := self._graph.initializer.add()).CopyFrom(tensor)
        held.name = self._fresh()
        self._constants[held.name] = held
        return str(held.name)

    def tensor(self, name: str) -> Any:
        """The constant of this name, or None."""
        return self._constants.get(name, self._outer and self._outer.tensor(name))

    def data(self, name: str) -> np.ndarray | None:
        if (tensor := self.tensor(name)) is None:
            return None
        # Reading external data would leave it in the tensor.
        (copy := onnx.TensorProto()).CopyFrom(tensor)
        return numpy_helper.to_array(copy, str(self._folder))

    def element(self, name: str) -> int:
        return int(self._type(name, lambda known: known.elem_type).elem_type)

    def shape(self, name: str) -> list[int | None]:
        dimensions = self._type(name, lambda known: known.HasField("shape")).shape.dim
        return [size.dim_value if size.HasField("dim_value") else None for size in dimensions]

    def _type(self, name: str, suffices: Callable[[Any], object]) -> Any:
        if (tensor := self.tensor(name)) is not None:
            return helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
        if name not in self._types or not suffices(self._types[name].tensor_type):
            self._infer()
        if name in self._types and suffices(self._types[name].tensor_type):
            return self._types[name].tensor_type
        if self._outer is None:
            raise ValueError(f"the type or the rank of '{name}' is not known")
        return self._outer._type(name, suffices)

    def _infer(self) -> None:
        """Inference stops at an operator of another domain, and gets further once that is rewritten."""
        known = [info for info in self._graph.value_info if info.name not in self._rewritten]
        graph = onnx.GraphProto(node=self._nodes, input=self._graph.input, value_info=known)
        for tensor in self._graph.initializer:
            if np.prod(tensor.dims) <= _LARGEST_SHAPE and not tensor.external_data:
                graph.initializer.append(tensor)
            elif all(given.name != tensor.name for given in self._graph.input):
                graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        light = helper.make_model(graph, opset_imports=self._model.opset_import)
        inferred = onnx.shape_inference.infer_shapes(light, data_prop=True)
        self._types |= {info.name: info.type for info in inferred.graph.value_info}


def drop_unused_constants(graph: Any) -> None:
    def read(inner: Any) -> set[str]:
        bodies = (field.g for node in inner.node for field in node.attribute if field.HasField("g"))
        own = {name for node in inner.node for name in node.input} | {info.name for info in inner.output}
        return own.union(*map(read, bodies))

    used = read(graph) | {info.name for info in graph.input}
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in used:
            del graph.initializer[place]
