"""Models of one ONNX operator each, with their inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, numpy_helper

from tests.support.models.builder import GraphBuilder
from tests.support.models.inputs import Tensors

# How far from ONNX Runtime's an output may be, as a share of its largest value.
OPERATOR_TOLERANCE = 2e-5

_random = np.random.default_rng(0)


@dataclass
class Fixed:
    """An operand that is an initializer. A bare array is an input, and None is left out."""

    value: ArrayLike


Operand = NDArray[Any] | Fixed | None


@dataclass
class Call:
    op: str
    operands: tuple[Operand, ...]
    opset: int
    outputs: int
    attributes: dict[str, Any]

    def build(self) -> tuple[onnx.ModelProto, Tensors]:
        graph = GraphBuilder(opset=self.opset)
        inputs: Tensors = {}
        names = []
        for operand in self.operands:
            if operand is None:
                names.append("")
            elif isinstance(operand, Fixed):
                names.append(graph.constant(operand.value))
            else:
                names.append(graph.input(f"x{len(inputs)}", operand.shape, operand.dtype))
                inputs[names[-1]] = operand
        results = graph.node_with_outputs(self.op, names, [""] * self.outputs, **self.attributes)
        return graph.model(*results), inputs


def floats(*shape: int) -> NDArray[np.float32]:
    return np.asarray(2 * _random.standard_normal(shape), np.float32)


def positives(*shape: int) -> NDArray[np.float32]:
    return np.abs(floats(*shape)) + np.float32(0.1)


def integers(
    *shape: int, low: int = -4, high: int = 5, dtype: DTypeLike = np.int64
) -> NDArray[Any]:
    return _random.integers(low, high, shape).astype(dtype)


def flags(*shape: int) -> NDArray[np.bool_]:
    return _random.random(shape) < 0.5


def weights(*shape: int) -> Fixed:
    return Fixed(floats(*shape))


def case(op: str, *operands: Operand, opset: int = 20, outputs: int = 1, **attributes: Any) -> Call:
    return Call(op, operands, opset, outputs, attributes)


SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -100, 100], np.float32)

UNARY = [
    "Abs",
    "Ceil",
    "Erf",
    "Exp",
    "Floor",
    "Gelu",
    "Neg",
    "Reciprocal",
    "Relu",
    "Sigmoid",
    "Tanh",
]
ARITHMETIC = ["Add", "Sub", "Mul", "Div", "Max", "Min"]
COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]

ELEMENTWISE = [
    *(case(op, floats(3, 37)) for op in UNARY),
    *(case(op, floats(3, 37)) for op in ["HardSigmoid", "HardSwish", "Identity", "LeakyRelu"]),
    *(case(op, positives(3, 37)) for op in ["Log", "Sqrt"]),
    *(case(op, SPECIAL) for op in ["Erf", "Exp", "IsNaN", "Log", "Sigmoid", "Sqrt", "Tanh"]),
    *(case(op, integers(3, 19)) for op in ["Abs", "Neg"]),
    case("Gelu", floats(3, 37), approximate="tanh"),
    case("HardSigmoid", floats(3, 37), alpha=0.4, beta=0.1),
    case("LeakyRelu", floats(3, 37), alpha=-0.5),
    case("PRelu", floats(2, 3, 19), weights(3, 1)),
    case("Clip", floats(3, 37), Fixed(-1.0), floats()),
    case("Clip", floats(3, 37), None, Fixed(0.5)),
    case("Clip", floats(3, 37), min=-1.0, max=0.5, opset=10),
    case("Dropout", floats(3, 19), Fixed(0.5)),
    *(case(op, floats(2, 1, 19), floats(3, 1)) for op in ARITHMETIC),
    *(case(op, integers(3, 19), integers(19, low=1)) for op in ARITHMETIC),
    *(case("Mod", integers(3, 19), 2 * integers(19) + 1, fmod=fmod) for fmod in [0, 1]),
    case("Add", floats(), floats()),
    *(case(op, floats(3, 5), floats(3, 5), floats(3, 5)) for op in ["Max", "Mean", "Min", "Sum"]),
    case("Pow", floats(3, 19), Fixed(2.0)),
    case("Pow", positives(3, 19), floats(19)),
    *(case(op, integers(3, 19), integers(19)) for op in COMPARISONS),
    *(case(op, flags(3, 19), flags(19)) for op in ["And", "Or", "Xor"]),
    case("Not", flags(3, 19)),
    case("Where", flags(3, 1), floats(19), floats(2, 3, 19)),
    case("Cast", floats(3, 19), to=TensorProto.INT32),
    case("Cast", integers(3, 19), to=TensorProto.FLOAT),
    case("Cast", integers(3, 19), to=TensorProto.BOOL),
    case("Cast", flags(3, 19), to=TensorProto.FLOAT),
    case("Cast", floats(3, 19), to=TensorProto.DOUBLE),
    case("CastLike", floats(3, 19), integers(1)),
]

SHAPES = [
    case("Concat", floats(2, 3, 5), floats(2, 1, 5), weights(2, 4, 5), axis=-2),
    case("Constant", value=numpy_helper.from_array(floats(2, 3))),
    case("ConstantOfShape", Fixed([2, 3]), value=numpy_helper.from_array(np.array([7]))),
    case("Expand", floats(3, 1), Fixed([2, 1, 5])),
    case("Flatten", floats(2, 3, 4), axis=-1),
    case("Flatten", floats(2, 3, 4), axis=0),
    case("Gather", floats(3, 5, 7), integers(2, 4), axis=1),
    case("Gather", floats(3, 5), Fixed(-1)),
    case("Gather", weights(5, 19), integers(6, dtype=np.int32)),
    case("GatherElements", floats(3, 5), integers(2, 19), axis=1),
    case("GatherND", floats(5, 6, 3), integers(4, 2)),
    case("GatherND", floats(2, 6, 3), integers(2, 4, 1), batch_dims=1),
    case("Pad", floats(3, 19), Fixed([1, 2, 0, -3]), Fixed(1.5)),
    case("Pad", floats(2, 3, 5), Fixed([1, 2]), None, Fixed([-2])),
    case("Range", Fixed(10), Fixed(1), Fixed(-3)),
    case("Reshape", floats(2, 3, 4), Fixed([0, -1, 2])),
    case("Reshape", floats(2, 3, 4), np.array([4, 6])),
    case("Shape", floats(2, 3, 4), start=1),
    case("Slice", floats(5, 9), Fixed([1, -1]), Fixed([99, 0]), Fixed([0, 1]), Fixed([2, -3])),
    case("Size", floats(2, 3, 4)),
    case("Split", floats(3, 19), Fixed([4, 15]), axis=1, outputs=2),
    case("Split", floats(7, 5), num_outputs=3, outputs=3),
    case("Squeeze", floats(1, 3, 1, 5)),
    case("Squeeze", floats(1, 3, 1, 5), Fixed([-2])),
    case("Transpose", floats(3, 17, 9)),
    case("Transpose", floats(2, 3, 17, 9), perm=[0, 2, 3, 1]),
    case("Unsqueeze", floats(3, 5), Fixed([0, -1])),
    case("Unsqueeze", floats(3, 5), axes=[1], opset=11),
]

REDUCTIONS = [
    *(
        case(f"Reduce{kind}", floats(3, 5, 19), Fixed(axes), keepdims=0)
        for kind in ["Max", "Mean", "Min", "Prod", "Sum"]
        for axes in [[1], [0, -1]]
    ),
    case("ReduceSum", integers(3, 19), Fixed([1])),
    case("ReduceMean", floats(3, 5, 19), axes=[1], opset=11),
    case("ReduceMean", floats(3, 5, 19)),
    *(case("Softmax", 20 * floats(3, 5, 19), axis=axis) for axis in [0, 1, -1]),
    case("Softmax", floats(3, 5, 19), axis=1, opset=11),
    case("LayerNormalization", floats(3, 5, 19), weights(19), weights(19)),
    case("LayerNormalization", floats(3, 5, 19), floats(5, 19), axis=1, epsilon=0.5),
    case("BatchNormalization", floats(2, 5, 3, 7), *map(weights, [5] * 3), Fixed(positives(5))),
    case("LayerNormalization", floats(3, 19), weights(19), outputs=3),
    *(case(op, floats(2, 19, 5, 7)) for op in ["GlobalAveragePool", "GlobalMaxPool"]),
    *(
        case(
            "AveragePool",
            floats(2, 19, 9, 7),
            kernel_shape=[3, 3],
            pads=[1] * 4,
            count_include_pad=counts,
        )
        for counts in [None, 1]
    ),
    case("AveragePool", floats(1, 3, 11), kernel_shape=[2], strides=[2], ceil_mode=1),
    case("MaxPool", floats(2, 19, 9, 7), kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 2, 1]),
    case("MaxPool", floats(1, 3, 8, 8), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    case("MaxPool", floats(1, 3, 9, 9), kernel_shape=[2, 2], dilations=[2, 3]),
    case("MaxPool", floats(1, 3, 9, 8), kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
]

PRODUCTS = [
    case("MatMul", floats(13, 301), weights(301, 35)),
    case("MatMul", floats(1, 600), weights(600, 1)),
    case("MatMul", floats(157, 19), floats(19, 33)),
    case("MatMul", weights(7, 19), floats(2, 19, 33)),
    case("MatMul", floats(2, 1, 7, 5), floats(3, 5, 17)),
    case("MatMul", floats(5), floats(3, 5, 17)),
    case("MatMul", floats(3, 7, 5), floats(5)),
    case("Gemm", floats(7, 19), weights(33, 19), weights(33), transB=1),
    case("Gemm", floats(19, 7), floats(19, 33), floats(7, 1), transA=1, alpha=0.5, beta=-2.0),
    case("Gemm", floats(7, 19), floats(19, 33)),
    case("Conv", floats(2, 5, 9, 11), weights(19, 5, 1, 1), weights(19)),
    case("Conv", floats(1, 5, 9, 11), weights(19, 5, 1, 1), strides=[2, 2]),
    case("Conv", floats(2, 35, 15, 29), weights(37, 35, 3, 3), weights(37), pads=[1] * 4),
    case("Conv", floats(1, 64, 7, 7), weights(48, 64, 3, 3), pads=[1] * 4),
    case("Conv", floats(1, 32, 16, 16), weights(32, 32, 3, 3)),
    case("Conv", floats(1, 3, 11, 9), floats(7, 3, 3, 2), strides=[2, 3], pads=[0, 1, 2, 3]),
    case("Conv", floats(1, 4, 11, 9), weights(7, 4, 3, 3), dilations=[2, 3], pads=[2] * 4),
    case("Conv", floats(1, 4, 8, 9), weights(7, 4, 3, 4), strides=[2, 2], auto_pad="SAME_UPPER"),
    case("Conv", floats(2, 4, 19), weights(7, 4, 3), weights(7), strides=[2], pads=[1, 0]),
    case("Conv", floats(1, 6, 9, 9), weights(9, 2, 3, 3), group=3),
    case("Conv", floats(1, 19, 9, 9), weights(19, 1, 3, 3), weights(19), group=19, pads=[1] * 4),
]


def _recurrent(op: str, gates: int, outputs: int, **attributes: Any) -> Call:
    """Both directions, over sequences of three lengths."""
    given = [weights(2, gates * 5, 3), weights(2, gates * 5, 5), weights(2, gates * 10)]
    lengths = np.array([7, 2, 5], np.int32)
    operands: tuple[Operand, ...] = (floats(7, 3, 3), *given, lengths, floats(2, 3, 5))
    return Call(
        op, operands, 17, outputs, {"hidden_size": 5, "direction": "bidirectional"} | attributes
    )


_CORNERS = positives(2, 150, 2)
_UNITS = np.tanh(floats(77))

# Those that the importer composes, at sizes that ONNX's own tests do not reach.
COMPOSED = [
    *(
        case(op, floats(77))
        for op in ("Sin", "Atan", "Sinh", "Cosh", "Asinh", "Round", "Softplus", "Elu")
    ),
    *(case(op, _UNITS) for op in ("Tan", "Asin", "Acos", "Atanh")),
    case("Pow", integers(77), integers(77, low=0, high=9).astype(np.float32)),
    case("Acosh", positives(77) + 1),
    case("Mod", floats(77) * 100, floats(77), fmod=1),
    case(
        "ArgMax", integers(5, 301, 3, low=0, high=9).astype(np.float32), axis=1, select_last_index=1
    ),
    case("CumSum", floats(3, 1001), Fixed(1), exclusive=1, reverse=1),
    case(
        "TopK",
        integers(3, 1001, 2, low=0, high=200).astype(np.float32),
        Fixed([77]),
        axis=1,
        outputs=2,
    ),
    case("Unique", integers(1001, low=0, high=300).astype(np.float32), sorted=0, outputs=4),
    case("NonZero", flags(7, 19, 33)),
    case("NonZero", np.zeros((3, 4), np.float32)),
    case(
        "NonMaxSuppression",
        np.concatenate([_CORNERS, _CORNERS + positives(2, 150, 2)], 2),
        floats(2, 3, 150),
        Fixed([2**62]),
        Fixed([0.3]),
        Fixed([-1.0]),
    ),
    case(
        "ScatterElements",
        floats(50, 7),
        integers(333, 6, low=-50, high=50),
        floats(333, 6),
        reduction="add",
    ),
    case(
        "ScatterND",
        floats(9, 11, 5),
        integers(70, 2, low=0, high=9),
        floats(70, 5),
        reduction="max",
        opset=18,
    ),
    case("Einsum", floats(3, 5, 5, 7), floats(7, 3, 4), floats(4, 2), equation="biij,jbk,kl->lbi"),
    case(
        "Conv",
        floats(2, 4, 5, 7, 6),
        weights(6, 2, 2, 3, 3),
        group=2,
        strides=[2, 1, 2],
        pads=[1, 0, 1, 0, 2, 1],
    ),
    case(
        "ConvTranspose",
        floats(2, 6, 5, 7),
        weights(6, 5, 3, 4),
        weights(10),
        group=2,
        strides=[2, 3],
        dilations=[2, 1],
        pads=[1, 0, 2, 3],
        output_padding=[1, 2],
    ),
    case(
        "MaxPool", floats(2, 3, 9, 11), kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4, outputs=2
    ),
    case(
        "AveragePool", floats(1, 2, 5, 7, 6), kernel_shape=[2, 3, 3], strides=[2] * 3, pads=[1] * 6
    ),
    case("Resize", floats(1, 3, 9, 11), None, None, Fixed([1, 3, 20, 7]), mode="linear"),
    case("Resize", floats(1, 3, 9, 11), None, Fixed([1.0, 1.0, 2.0, 1.5]), mode="cubic"),
    *(
        case(
            "Resize",
            floats(1, 2, 9, 11),
            Fixed([0, 0, 0.1, 0.2, 1, 1, 0.9, 0.7]) if "crop" in coordinates else None,
            Fixed([1.0, 1.0, 0.6, 1.7]),
            mode=mode,
            coordinate_transformation_mode=coordinates,
        )
        for coordinates, mode in [
            ("align_corners", "nearest"),
            ("align_corners", "linear"),
            ("align_corners", "cubic"),
            ("tf_crop_and_resize", "linear"),
        ]
    ),
    *(
        case("Resize", floats(1, 1, 20, 20), Fixed([1.0, 1.0, *scales]), opset=10)
        for scales in [(0.6, 0.7), (1.1, 0.35)]
    ),
    case("Resize", floats(1, 1, 9, 9), None, Fixed([1.0, 1.0, 0.6, 1.1]), nearest_mode="floor"),
    case(
        "MaxUnpool",
        floats(1, 2, 2, 2),
        np.array([0, 8, 11, 17, 31, 27, 40, 43]).reshape(1, 2, 2, 2),
        Fixed([1, 2, 5, 5]),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    case(
        "BatchNormalization",
        floats(2, 3, 4, 5),
        *(Fixed(positives(3, 4, 5)) for _ in range(4)),
        spatial=0,
        opset=8,
    ),
    case("GroupNormalization", floats(2, 6, 5, 7), weights(6), weights(6), num_groups=3, opset=21),
    case("GridSample", floats(2, 3, 9, 11), floats(2, 5, 7, 2) / 2, padding_mode="reflection"),
    case("Pad", floats(5, 7), Fixed([2, 6, 4, 1]), mode="reflect"),
    case("Det", floats(5, 6, 6)),
    case(
        "MatMulInteger",
        integers(13, 301, low=0, high=256, dtype=np.uint8),
        integers(301, 35, low=0, high=256, dtype=np.uint8),
    ),
    _recurrent("RNN", 1, 2),
    _recurrent("GRU", 3, 2, linear_before_reset=1),
    _recurrent("LSTM", 4, 3, clip=2.0),
]

CALLS = ELEMENTWISE + SHAPES + REDUCTIONS + PRODUCTS + COMPOSED
