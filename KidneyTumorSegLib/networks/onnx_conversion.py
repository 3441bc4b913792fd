"""Converts a Keras ResNet U-Net, layer by layer, to a float32 ONNX graph that quantizes well."""

from typing import Any

import keras
import numpy as np
import onnx
from keras import layers

from ..image.volume import Array
from .description import SIZE_MULTIPLE
from .onnx_session import INPUT_NAME
from .resnet_unet import ConsecutiveNeighbors, PixelShuffle, StackNeighbors

OPSET, IR_VERSION = 17, 8
# Beyond this, a probability is 0 or 1 anyway, and the 256 levels are better spent inside.
MAX_LOGIT = 8.0
UNQUANTIZED_TAG = "_float"
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class _GraphBuilder:
    """Collects nodes and initializers in topological order."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add_node(
        self, operator: str, *inputs: str | Array, tag: str = "", **attributes: Any
    ) -> str:
        """Add a node, whose array inputs become initializers, and return its output's name."""
        name = f"{operator}{len(self.nodes)}{tag}"
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        self.nodes.append(onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def add_constant(self, values: Array, name: str = "") -> str:
        name = name or f"constant{len(self.initializers)}"
        values = values.astype(np.int64 if values.dtype.kind == "i" else np.float32)
        self.initializers.append(onnx.numpy_helper.from_array(values, name))
        return name

    def add_gather_node(self, tensor: str, index: int) -> str:
        return self.add_node("Gather", tensor, np.array(index), tag=UNQUANTIZED_TAG)


def convert_to_onnx(network: keras.Model) -> onnx.ModelProto:
    """Return the graph of `network`. Only its input and output have channels last."""
    graph = _GraphBuilder()
    # For each Keras tensor: its name in the graph, and the zero padding that is still pending.
    tensors = {id(network.inputs[0]): (INPUT_NAME, 0)}
    for layer in network.layers[1:]:
        names, paddings = zip(
            *(tensors[id(x)] for x in keras.tree.flatten(layer.input)), strict=True
        )
        if isinstance(layer, layers.ZeroPadding2D):
            tensors[id(layer.output)] = names[0], layer.padding[0][0]
        else:
            tensors[id(layer.output)] = _convert_keras_layer(graph, layer, names, paddings[0]), 0
    output = graph.add_node("Transpose", tensors[id(network.outputs[0])][0], perm=TO_CHANNELS_LAST)
    inputs, outputs = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in [(INPUT_NAME, network.input_shape), (output, network.output_shape)]
    )
    return onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, network.name, inputs, outputs, graph.initializers),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


def _convert_keras_layer(
    graph: _GraphBuilder, layer: layers.Layer, inputs: tuple[str, ...], padding: int
) -> str:
    x = inputs[0]
    match layer:
        case layers.Rescaling():
            return _add_input_rescaling(graph, layer)
        case ConsecutiveNeighbors():
            return _add_neighbor_indices(graph)
        case StackNeighbors():
            return _add_neighbor_stack(graph, *inputs)
        case layers.Conv2D():
            kernel, bias = layer.get_weights()
            pads = [len(kernel) // 2 if layer.padding == "same" else padding] * 4
            kernel_name = graph.add_constant(kernel.transpose(3, 2, 0, 1), f"{layer.name}.kernel")
            return graph.add_node("Conv", x, kernel_name, bias, strides=layer.strides, pads=pads)
        case layers.ReLU():
            return graph.add_node("Relu", x)
        case layers.Add():
            return graph.add_node("Add", *inputs)
        case layers.MaxPooling2D():
            # It follows a ReLU, so ignoring the padding is the same as padding with zeros.
            size, strides = layer.pool_size, layer.strides
            return graph.add_node(
                "MaxPool", x, kernel_shape=size, strides=strides, pads=[padding] * 4
            )
        case layers.UpSampling2D():
            return _add_upsampling_nodes(graph, x)
        case PixelShuffle():
            x = graph.add_node("Clip", x, np.array(-MAX_LOGIT), np.array(MAX_LOGIT))
            return graph.add_node("DepthToSpace", x, blocksize=2)
    raise NotImplementedError(type(layer).__name__)


def _add_input_rescaling(graph: _GraphBuilder, layer: layers.Rescaling) -> str:
    """Broadcast over many pixels at a time, which is ten times faster than over one's channels."""
    scale, offset = (np.tile(values, SIZE_MULTIPLE) for values in (layer.scale, layer.offset))
    x = graph.add_node("Reshape", INPUT_NAME, np.array([-1, len(scale)]))
    x = graph.add_node("Add", graph.add_node("Mul", x, scale), offset, tag=UNQUANTIZED_TAG)
    x = graph.add_node("Reshape", x, graph.add_node("Shape", INPUT_NAME))
    return graph.add_node("Transpose", x, perm=TO_CHANNELS_FIRST)


def _add_upsampling_nodes(graph: _GraphBuilder, x: str) -> str:
    """Gather whole pixels and rows, which is three times faster than Resize in int8."""
    x, two = graph.add_node("Transpose", x, perm=TO_CHANNELS_LAST), np.array(2)
    output_shape = graph.add_node("Mul", graph.add_node("Shape", x), two)
    for axis in (2, 1):
        length = graph.add_gather_node(output_shape, axis)
        indices = graph.add_node(
            "Div", graph.add_node("Range", np.array(0), length, np.array(1)), two
        )
        x = graph.add_node("Gather", x, indices, axis=axis)
    return graph.add_node("Transpose", x, perm=TO_CHANNELS_FIRST)


def _add_neighbor_indices(graph: _GraphBuilder) -> str:
    """Add the `[2, slice]` indices of each slice's previous and next slice."""
    slice_count = graph.add_gather_node(graph.add_node("Shape", INPUT_NAME), 0)
    indices = graph.add_node("Range", np.array(0), slice_count, np.array(1))
    shifted = graph.add_node("Sub", indices, np.array([[1], [-1]]))
    last_index = graph.add_node("Sub", slice_count, np.array(1))
    return graph.add_node("Max", graph.add_node("Min", shifted, last_index), np.array(0))


def _add_neighbor_stack(graph: _GraphBuilder, x: str, neighbors: str) -> str:
    """Concatenate with channels last, the layout in which int8 convolutions run."""
    x = graph.add_node("Transpose", x, perm=TO_CHANNELS_LAST)
    previous, following = (
        graph.add_node("Gather", x, graph.add_gather_node(neighbors, side)) for side in (0, 1)
    )
    stacked = graph.add_node("Concat", previous, x, following, axis=3)
    return graph.add_node("Transpose", stacked, perm=TO_CHANNELS_FIRST)
