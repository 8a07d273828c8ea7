"""ONNX's 8-bit floats and its types of 4 and 2 bits: casts, weights, ports, files and checks."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tenon
from tests.support.models.agreement import run_onnxruntime
from tests.support.models.inputs import normal

E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
E8M0, E2M1 = np.dtype(ml_dtypes.float8_e8m0fnu), np.dtype(ml_dtypes.float4_e2m1fn)
FLOAT8 = [E4M3, np.dtype(ml_dtypes.float8_e4m3fnuz), E5M2, np.dtype(ml_dtypes.float8_e5m2fnuz)]
INTEGERS = [np.dtype(getattr(ml_dtypes, name)) for name in ("int4", "uint4", "int2", "uint2")]
INT4, UINT4, INT2, _ = INTEGERS
CODED = [*FLOAT8, E8M0, E2M1, *INTEGERS]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in (cast|multiply):RuntimeWarning")


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def bits_of(dtype):
    return (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits


def every(dtype):
    return np.arange(2 ** bits_of(dtype)).astype(f"u{dtype.itemsize}").view(dtype)


def some(dtype, *shape, seed=0):
    finite = every(dtype)[np.isfinite(every(dtype).astype(np.float32))]
    return finite[np.random.default_rng(seed).integers(len(finite), size=shape)]


class Graph:
    """A model whose every node's first output is an output, unless it is `hidden`."""

    def __init__(self, opset=25):
        self.opset, self.inputs, self.weights, self.nodes, self.outputs = opset, {}, [], [], []

    def input(self, array):
        self.inputs[name := f"x{len(self.inputs)}"] = np.asarray(array)
        return name

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, op, *inputs, hidden=False, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        self.outputs += [] if hidden else [name]
        return name

    def model(self, *, is_open=False):
        ports = [
            helper.make_tensor_value_info(
                name, code_of(x.dtype), [None] * x.ndim if is_open else x.shape
            )
            for name, x in self.inputs.items()
        ]
        outputs = map(helper.make_empty_tensor_value_info, self.outputs)
        graph = helper.make_graph(self.nodes, "g", ports, list(outputs), self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def by_onnx(self):
        values = ReferenceEvaluator(self.model()).run(None, self.inputs)
        return dict(zip(self.outputs, values, strict=True))


def assert_same(found, expected):
    """The same bits, but that any NaN is as good as another."""
    assert list(found) == list(expected)
    for name, value in expected.items():
        assert (found[name].dtype, found[name].shape) == (value.dtype, value.shape), name
        is_nan = np.isnan(value.astype(np.float64))
        np.testing.assert_array_equal(np.isnan(found[name].astype(np.float64)), is_nan, name)
        word = f"u{value.itemsize}"
        np.testing.assert_array_equal(
            found[name].view(word)[~is_nan], value.view(word)[~is_nan], name
        )


@pytest.fixture(params=["llvm", "cuda"])
def run(request, client):
    def run_graph(graph, **options):
        is_gpu = request.param == "cuda"
        model = client.compile(graph.model(**options), target=request.param, emulate=is_gpu)
        return model.run(graph.inputs)

    return run_graph


def test_every_value_becomes_a_wider_type(run):
    graph, expected = Graph(), {}
    for dtype in CODED:
        x = graph.input(every(dtype))
        wider = [np.float32, np.float16, np.float64] if dtype in (E5M2, E8M0) else [np.float32]
        for to in [np.float32, np.int64] if dtype in INTEGERS else wider:
            name = graph.node("Cast", x, to=code_of(to))
            expected[name] = every(dtype).astype(np.float64).astype(to)
    assert_same(run(graph), expected)


def around_every_boundary(source):
    """Each value of each format and each tie, the numbers beside them, and the special ones."""
    if source.itemsize == 2:
        return every(source)
    points = [[0, np.inf, np.nan, np.finfo(source).max]]
    for dtype in [*FLOAT8, E8M0, E2M1]:
        values = every(dtype).astype(np.float64)
        values = np.unique(np.abs(values[np.isfinite(values)]))
        step = values[-1] - values[-2]
        values = np.append(values, [values[-1] + step, values[-1] + 2 * step])
        points += [values, (values[1:] + values[:-1]) / 2]
    x = np.unique(np.concatenate(points)).astype(source)
    x = np.concatenate([x, np.nextafter(x, source.type(0)), np.nextafter(x, source.type(np.inf))])
    return np.concatenate([x, -x])


def as_odd_float32(x):
    """It rounds to a few bits as `x` should. ml_dtypes may round a float64 twice."""
    x = x.astype(np.float64)
    near = x.astype(np.float32)
    near = np.where(np.abs(near) > np.abs(x), np.nextafter(near, np.float32(0)), near)
    return (near.view(np.uint32) | (np.isfinite(x) & (near != x))).view(np.float32)


def as_power(x, saturates, mode):
    """By the table in the specification of Cast. The sign is dropped."""
    size = np.abs(x.astype(np.float64))
    fraction, exponent = np.frexp(np.clip(size, 2.0**-127, 2.0**127))
    goes_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}[mode]
    fits = ~np.isnan(size) if saturates else (size >= 2.0**-127) & (size <= 2.0**127)
    return np.where(fits, exponent + 126 + goes_up, 255).astype(np.uint8).view(E8M0)


@pytest.mark.filterwarnings("ignore:overflow encountered in nextafter:RuntimeWarning")
@pytest.mark.parametrize("source", ["float32", "float64", "float16", "bfloat16"])
def test_floats_round_once_at_every_boundary(run, source):
    x = around_every_boundary(np.dtype(source))
    odd = as_odd_float32(x)
    graph, expected = Graph(), {}
    name, numbers = graph.input(x), graph.input(x[~np.isnan(odd)])
    # A half takes the way of a float32, and has many more values here.
    is_half = x.itemsize == 2
    for saturate in (0, 1):
        for dtype in [FLOAT8[saturate + 2]] if is_half else FLOAT8:
            most = float(ml_dtypes.finfo(dtype).max) if saturate else np.inf
            cast = graph.node("Cast", name, to=code_of(dtype), saturate=saturate)
            expected[cast] = np.clip(odd, -most, most).astype(dtype)
        for mode in [] if is_half else ["up", "down", "nearest"]:
            cast = graph.node("Cast", name, to=code_of(E8M0), saturate=saturate, round_mode=mode)
            expected[cast] = as_power(x, saturate, mode)
    expected[graph.node("Cast", numbers, to=code_of(E2M1))] = odd[~np.isnan(odd)].astype(E2M1)
    assert_same(run(graph, is_open=True), expected)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_the_expected_powers_are_onnxs_for_normal_numbers(mode):
    x = np.ldexp(1 + np.arange(16, dtype=np.float32) / 16, np.arange(-126, 127)[:, None])
    assert_same({"": as_power(x, True, mode)}, {"": numpy_helper.to_float8e8m0(x, True, mode)})


def test_integers_and_other_coded_types_as_sources(run):
    graph, expected = Graph(), {}
    whole, reals = np.arange(-600, 600, dtype=np.int32), np.arange(-80, 80, dtype=np.float32) / 4
    x, y = graph.input(whole), graph.input(reals)
    for dtype in INTEGERS:
        expected[graph.node("Cast", x, to=code_of(dtype))] = whole.astype(dtype)
        expected[graph.node("Cast", y, to=code_of(dtype))] = np.rint(reals).astype(dtype)
    expected[graph.node("Cast", x, to=code_of(E4M3), saturate=0)] = np.float32(whole).astype(E4M3)
    large = graph.input(np.int64([2**60 - 1, 2**60, 2**60 + 1, 3 * 2**59 - 1, 3 * 2**59, 5]))
    for mode, powers in [("up", [60, 60, 61, 61, 61, 3]), ("nearest", [60, 60, 60, 60, 61, 2])]:
        cast = graph.node("Cast", large, to=code_of(E8M0), round_mode=mode)
        expected[cast] = np.exp2(np.float32(powers)).astype(E8M0)
    cast = graph.node("CastLike", graph.input(every(E5M2)), graph.weight(some(E4M3, 1)))
    expected[cast] = np.clip(every(E5M2).astype(np.float32), -448, 448).astype(E4M3)
    assert_same(run(graph), expected)


def test_constants_fold_to_what_kernels_give(client):
    graph = Graph(opset=26)
    for dtype in CODED:
        graph.node("Cast", graph.weight(every(dtype)), to=TensorProto.FLOAT)
    for source in (np.float16, np.float32, np.float64):
        for dtype, value in [(E4M3, 17), (E5M2, -3e-5), (E8M0, 5), (E2M1, 2.5)]:
            graph.node("Cast", graph.weight(np.array([value], source)), to=code_of(dtype))
        graph.node("BitCast", graph.weight(source(-1.5)), to=code_of(f"i{source(0).itemsize}"))
        graph.node(
            "BitCast", graph.weight(np.array(77, f"u{source(0).itemsize}")), to=code_of(source)
        )
    assert_same(client.compile(graph.model()).run(), graph.by_onnx())


def test_bit_casts(run, client):
    graph, expected = Graph(opset=26), {}
    for x, to in [
        (every(INT4), E2M1),
        (every(E4M3), np.int8),
        (np.arange(-128, 128, dtype=np.int8), E5M2),
        (every(np.dtype(np.float16)).view(np.int16), BFLOAT16),
        (some(BFLOAT16, 99), np.float16),
        (normal(9), np.int32),
        (np.float64(normal(9)), np.uint64),
    ]:
        expected[graph.node("BitCast", graph.input(x), to=code_of(to))] = x.view(to)
    assert_same(run(graph), expected)
    assert client.submit("check", graph.model(), graph.inputs).result()


@pytest.mark.parametrize("is_open", [False, True])
def test_quantising_by_tensor_axis_and_block(run, is_open):
    graph = Graph()
    x = graph.input(4 * normal(5, 7))
    layouts = [((), {}), ((5,), {"axis": 0}), ((5, 3), {"axis": 1, "block_size": 3})]
    for index, dtype in enumerate([*FLOAT8, E2M1, *INTEGERS]):
        shape, attributes = layouts[index % 3]
        scale = graph.weight(np.float32(0.3 + np.abs(normal(*shape, seed=index))))
        zero = graph.weight(some(dtype, *shape) if dtype in INTEGERS else np.zeros(shape, dtype))
        if dtype == E2M1:
            codes = graph.node(
                "QuantizeLinear", x, scale, output_dtype=code_of(dtype), **attributes
            )
        else:
            codes = graph.node("QuantizeLinear", x, scale, zero, **attributes)
        graph.node("DequantizeLinear", codes, scale, zero, **attributes)
    found = run(graph, is_open=is_open)
    # ONNX's reference adds 0 to a float4, and so has no -0.
    for name, value in graph.by_onnx().items():
        assert found[name].dtype == value.dtype
        np.testing.assert_array_equal(np.float32(found[name]), np.float32(value), name)


def test_blocks_of_float4_with_powers_for_scales(run):
    graph = Graph()
    weight, scale = some(E2M1, 3, 64), np.exp2(np.float32([[-3, 0], [9, 2], [-127, 100]]))
    name = graph.node(
        "DequantizeLinear",
        graph.input(weight),
        graph.weight(scale.astype(E8M0)),
        block_size=32,
        output_dtype=TensorProto.FLOAT,
    )
    assert_same(run(graph), {name: np.float32(weight) * scale.repeat(32, 1)})


def test_a_product_of_8_bit_floats(client):
    graph = Graph()
    a, b = np.arange(-6, 6).reshape(3, 4).astype(E4M3), np.arange(8).reshape(4, 2).astype(E5M2)
    zeros = [graph.weight(np.zeros((), dtype)) for dtype in (E4M3, E5M2, E4M3)]
    half, two = graph.weight(np.float32(0.5)), graph.weight(np.float32(2))
    operands = [graph.input(a), half, zeros[0], graph.weight(b), half, zeros[1], two, zeros[2]]
    expected = {
        graph.node("QLinearMatMul", *operands): (np.float32(a) @ np.float32(b) / 8).astype(E4M3)
    }
    assert_same(client.compile(graph.model()).run(graph.inputs), expected)


@pytest.mark.parametrize("dtype", [E5M2, INT4, INT2], ids=str)
def test_operators_that_move_elements(client, dtype):
    graph = Graph()
    x, ragged = graph.input(some(dtype, 3, 4)), graph.weight(some(dtype, 3, 5, seed=1))
    even, rows = graph.weight(some(dtype, 3, 4, seed=2)), graph.input(np.int64([[2, -1], [0, 1]]))
    graph.node("Identity", x)
    graph.node("Identity", ragged)
    graph.node("Transpose", graph.node("Concat", x, ragged, axis=1))
    graph.node("Reshape", x, graph.node("Shape", even))
    graph.node("Pad", x, graph.weight([0, 1, 2, 0]), graph.weight(some(dtype, 1)[0]))
    graph.node("Where", graph.weight([True, False, False, True]), x, even)
    graph.node("Constant", value=numpy_helper.from_array(some(dtype, 7)))
    graph.node(
        "ConstantOfShape", graph.weight([2, 3]), value=numpy_helper.from_array(every(dtype)[3:4])
    )
    for table, axis in [(x, 0), (even, 0), (even, 1), (ragged, 0)]:
        graph.node("Gather", table, rows, axis=axis)
    assert_same(client.compile(graph.model(is_open=True)).run(graph.inputs), graph.by_onnx())


def parse(text):
    return onnx.parser.parse_model('<ir_version: 11, opset_import: ["": 25, "own": 1]>\n' + text)


def test_branches_loops_and_functions_pass_them(client):
    model = parse("""
        g (float8e4m3fn[N] x, int4[T, 2] rows, int64 count, bool flag) => (
            float8e4m3fn[N] last, float8e4m3fn[?, N] all, int4[?, ?] chosen, float[T, 2] wide) {
            last, all = Loop(count, , x) <body = b (int64 i, bool c, float8e4m3fn[N] s) => (
                bool d, float8e4m3fn[N] t, float8e4m3fn[N] u) {
                d = Identity(c)  t = own.Twice(s)  u = Identity(s)
            }>
            chosen = If(flag) <
                then_branch = yes () => (int4[?, ?] p) { p = Transpose(rows) },
                else_branch = no () => (int4[?, ?] q) { q = Identity(rows) }>
            wide = Scan(rows) <num_scan_inputs = 1,
                body = c (int4[2] row) => (float[2] r) { r = Cast<to = 1>(row) }>
        }
        <domain: "own", opset_import: ["": 25]>
        Twice (a) => (b) { f = Cast<to = 1>(a)  g = Add(f, f)  b = CastLike(g, a) }""")
    compiled = client.compile(model)
    x, rows = np.float32([0.25, -3, 96]), some(INT4, 5, 2)
    for count, flag in [(0, False), (3, True)]:
        steps = np.minimum(x * np.exp2(np.arange(count + 1))[:, None], 448).astype(E4M3)
        expected = {"last": steps[-1], "all": steps[:-1], "chosen": rows.T.copy() if flag else rows}
        found = compiled.run(x.astype(E4M3), rows, count, flag)
        if count == 0:
            found["all"] = found["all"].reshape(0, 3)
        assert_same(found, expected | {"wide": np.float32(rows)})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, x)", "Add node .* its input 0 is int4, which is only for storage"),
        ("y = MatMul(f, e)", "its input 1 is float8_e5m2, which is only for storage"),
        ("y = Swish(e)", "float8_e5m2, which is only for storage"),
        ("y = Gather(f, x)", "its input 1 is int4"),
        ("y = Reshape(f, x)", "its input 1 is int4"),
        ("y = Concat<axis = 0>(x, e)", "its input 1 must be int4, and is float8_e5m2"),
        ("y = Concat<axis = 0>(f, e)", "its input 1 is float8_e5m2"),
        ("s = SequenceConstruct(x)  y = ConcatFromSequence<axis = 0>(s)", "only for storage"),
        ("y = RandomUniformLike<dtype = 17>(f)", "FLOAT8E4M3FN is only for storage"),
        ("y = DequantizeLinear(x, f, e)", "its zero point must be int4"),
        ("y = QuantizeLinear<output_dtype = 24>(f, f)", "cannot give float8_e8m0fnu"),
        ('y = Cast<to = 24, round_mode = "odd">(f)', "its round_mode is"),
        ("y = BitCast<to = 2>(x)", "types of one width"),
        (
            "y = If(c) <then_branch = a () => (int4[2] p) { p = Identity(x) },"
            "else_branch = b () => (uint8[2] q) { q = Cast<to = 2>(x) }>",
            "is int4 in one place",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(client, body, message):
    ports = "(int4[2] x, float8e5m2[2] e, float[2] f, bool c) => (float[2] y)"
    with pytest.raises(tenon.InputError, match=message):
        client.compile(parse(f"g {ports} {{ {body} }}"))


def test_graph_text_has_only_their_codes(client, tmp_path):
    (tmp_path / "net.rly").write_text('def @main(%x: Tensor[(2), int8]) { cast(%x, dtype="int4") }')
    with pytest.raises(tenon.InputError, match="int4 is only for the tensors of an ONNX model"):
        client.compile(tmp_path / "net.rly")
    graph = Graph()
    graph.node("Cast", graph.input(every(E5M2)), to=code_of(E4M3))
    model = client.compile(graph.model())
    (tmp_path / "net.rly").write_text(model.emit("graph"))
    [codes] = client.compile(tmp_path / "net.rly").run(every(E5M2).view(np.uint8)).values()
    assert_same({"Cast0": codes.view(E4M3)}, model.run(graph.inputs))


@pytest.mark.parametrize("dtype", [INT4, INT2], ids=str)
@pytest.mark.parametrize("is_external", [False, True])
def test_a_weight_stays_packed_in_the_artifact(client, save, tmp_path, dtype, is_external):
    graph = Graph()
    weight, scale = some(dtype, 512, 1024), np.float16(np.abs(normal(512, 2)))
    table, rows = graph.weight(weight), graph.input(np.int64([3, 500]))
    dense = graph.node("DequantizeLinear", table, graph.weight(scale), block_size=512, hidden=True)
    expected = {
        graph.node("Gather", dense, rows): (np.float16(weight) * scale.repeat(512, 1))[[3, 500]],
        graph.node("Gather", table, rows): weight[[3, 500]],
    }
    model = client.compile(save(graph.model(), save_as_external_data=is_external))
    model.save(tmp_path / "model.tenon")
    assert (tmp_path / "model.tenon").stat().st_size < weight.size * bits_of(dtype) / 8 + 40_000
    assert_same(client.compile(tmp_path / "model.tenon").run(graph.inputs), expected)


@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (0, 0), (1, 0), (2, 1)])
@pytest.mark.parametrize("dtype", [INT4, UINT4], ids=str)
def test_gather_block_quantized(client, save, dtype, gather_axis, quantize_axis):
    graph = Graph(opset=21)
    shape = [20, 17, 34]
    operands = [graph.weight(some(dtype, *shape)), graph.input(np.int64([[16, -1], [0, 5]]))]
    shape[quantize_axis] = -(-shape[quantize_axis] // 16)
    operands.append(graph.weight(normal(*shape)))
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    for zero in ([], [graph.weight(some(dtype, *shape, seed=1))]):
        graph.node("GatherBlockQuantized", *operands, *zero, domain="com.microsoft", **attributes)
    found = client.compile(graph.model(is_open=True)).run(graph.inputs)
    assert_same(found, run_onnxruntime(save(graph.model()), graph.inputs))


def identities():
    graph = Graph()
    for dtype in CODED:
        graph.node("Identity", graph.input(some(dtype, 3, 5)))
    return graph


def test_the_command_reads_and_writes_them(farm, save, tmp_path):
    graph = identities()
    model, given = save(graph.model()), []
    for name, value in graph.inputs.items():
        onnx.save_tensor(numpy_helper.from_array(value, name), tmp_path / f"{name}.pb")
        given += ["--input", tmp_path / f"{name}.pb"]
    farm.json("run", model, *given, "-o", tmp_path / "y.safetensors")
    assert farm.call("check", model, *given, "--expect", tmp_path / "y.safetensors").returncode == 0
    data = (tmp_path / "y.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    assert data[end:] == b"".join(x.tobytes() for x in graph.inputs.values())
    assert (header["Identity0"]["dtype"], header["Identity6"]["dtype"]) == ("F8_E4M3", "U8")
    assert header["__metadata__"]["tenon.dtype.Identity6"] == "int4"

    printed = farm.call("run", model, *given).stdout
    for x in graph.inputs.values():
        assert f"[{float(x[0, 0]):g}, {float(x[0, 1]):g}, " in printed
    assert (
        "write a .safetensors" in farm.call("run", model, *given, "-o", tmp_path / "y.npz").stderr
    )
    np.save(tmp_path / "x.npy", graph.inputs["x0"])
    assert "use a .pb or" in farm.call("run", model, "--input", tmp_path / "x.npy").stderr


def test_inputs_are_generated_and_never_cast(client):
    graph = identities()
    model = client.compile(graph.model())
    assert [port.dtype for port in model.outputs] == [dtype.name for dtype in CODED]
    assert model.check()
    with pytest.raises(tenon.InputError, match=r"must be float8_e4m3fn\[3, 5\], but uint8"):
        model.run(graph.inputs | {"x0": graph.inputs["x0"].view(np.uint8)})
    dirty = (graph.inputs["x6"].view(np.uint8) | 0xF0).view(INT4)
    assert_same(model.run(graph.inputs | {"x6": dirty}), graph.by_onnx())


@pytest.mark.parametrize("dtype", [E4M3, E8M0, E2M1, INT4], ids=str)
def test_a_check_excuses_no_wrong_code(client, dtype):
    graph = Graph()
    name = graph.node("Cast", graph.input(1 + np.abs(normal(4000))), to=code_of(dtype))
    model = client.compile(graph.model())
    right = model.run(graph.inputs)[name]
    assert model.check(graph.inputs)
    assert model.check(graph.inputs, expected={name: right})
    for count in (1, 4000):
        wrong = right.copy()
        wrong.view(np.uint8)[:count] ^= 1
        [output] = model.check(graph.inputs, expected={name: wrong}).outputs
        assert (output.passed, output.mismatches) == (False, count)
        assert output.worst[1:] == (float(right[output.worst[0]]), float(wrong[output.worst[0]]))
    [output] = model.check(graph.inputs, expected={name: np.float64(right)}).outputs
    assert not output.passed
    assert dtype.name in output.type_mismatch
