"""The operators of ai.onnx.ml other than trees, beside ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon
from tests.support.models.agreement import run_onnxruntime
from tests.support.models.classical import TRANSFORMS, coarse, model_of
from tests.support.models.onnx_text import require_agreement_on


def numbers(seed, count, scale=1.0):
    return (np.random.default_rng(seed).normal(size=count) * scale).tolist()


def smooth(count):
    return {"x": np.reshape(numbers(9, count * 4), (count, 4)).astype(np.float32)}


def parse(text):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 4]>{text}'
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_preparing_features(compile_model, dtype):
    operators = [
        ("Scaler", {"offset": numbers(0, 4), "scale": numbers(1, 4)}),
        ("Scaler", {"offset": [1.5], "scale": [3.0]}),
        *(("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("OneHotEncoder", {"cats_int64s": [1, -2, 0, 2**40]}),
    ]
    if dtype == np.float32:
        operators += [
            ("Binarizer", {"threshold": 0.5}),
            ("Imputer", {"imputed_value_floats": numbers(2, 4), "replaced_value_float": 1.0}),
        ]
    else:
        operators.append(
            ("Imputer", {"imputed_value_int64s": [2**60 + 1], "replaced_value_int64": 1})
        )
    model, path = compile_model(model_of(operators, ["n", 4], dtype))
    x = np.concatenate([coarse(0, 20, 4), [[0, 0, 0, 0], [-1, -2, -1, -2]]]).astype(dtype)
    require_agreement_on(model, path, [{"x": x}, {"x": x[:1]}], 1e-6)


def test_choosing_and_joining_features(compile_model):
    model, path = compile_model(
        parse("""
        g (float[n, f] x, int64[n, 3] k, double[3] v, int64[a, b] i) => (
            float[?, ?] filled, float[?, ?] joined, float[?, ?] chosen, double[?, ?] row) {
            filled = ai.onnx.ml.Imputer<imputed_value_floats=[7.0], replaced_value_float=nan>(x)
            kept = Cast<to=1>(k)
            joined = ai.onnx.ml.FeatureVectorizer<inputdimensions=[3, 2, 5]>(x, kept, kept)
            chosen = ai.onnx.ml.ArrayFeatureExtractor(x, i)
            row = ai.onnx.ml.ArrayFeatureExtractor(v, i)
        }""")
    )
    inputs = [
        {
            "x": np.where(coarse(1, 6, width) > 1, np.float32("nan"), coarse(0, 6, width)),
            "k": np.arange(18).reshape(6, 3),
            "v": np.array([1.5, 2.5, 3.5]),
            "i": np.array([[1, 0], [1, 1]]),
        }
        for width in (2, 7)
    ]
    require_agreement_on(model, path, inputs, 0)
    with pytest.raises(tenon.InputError, match="out of range"):
        model.run(inputs[0] | {"i": np.array([[2]])})


def test_an_unknown_category_fails_the_call(compile_model):
    operator = ("OneHotEncoder", {"cats_int64s": [4, 2], "zeros": 0})
    model, path = compile_model(model_of([operator], ["n"], np.int64))
    require_agreement_on(model, path, [{"x": np.array([2, 4, 2])}], 0)
    with pytest.raises(tenon.InputError, match="in none of its categories"):
        model.run(x=np.array([2, 3]))


def test_encoding_labels(compile_model):
    keys = (np.random.default_rng(0).permutation(5000) * 3 + 2**60).tolist()
    integers = [
        {"keys_int64s": keys, "values_int64s": keys[::-1], "default_int64": 2**61 + 1},
        {"keys_int64s": keys[:1], "values_floats": [0.5]},
    ]
    model, path = compile_model(
        model_of([("LabelEncoder", each) for each in integers], ["n", 2], np.int64, opset=4)
    )
    x = np.array([*keys[:20], min(keys) - 1, max(keys) + 1, keys[0] + 1, max(keys)]).reshape(-1, 2)
    require_agreement_on(model, path, [{"x": x}], 0)

    reals = [
        {"keys_floats": [1.5, np.nan, 0, -np.inf], "values_int64s": [1, 2, 3, 4]},
        {
            "keys_tensor": numpy_helper.from_array(np.array([2, 1.5], np.float32)),
            "values_tensor": numpy_helper.from_array(np.array([8, 9], np.float32)),
            "default_tensor": numpy_helper.from_array(np.array([42], np.float32)),
        },
    ]
    model, path = compile_model(model_of([("LabelEncoder", a) for a in reals], ["n"], opset=4))
    x = np.array([1.5, np.nan, -0.0, -np.inf, np.inf, 2, 1], np.float32)
    require_agreement_on(model, path, [{"x": x}], 0)


def test_the_last_of_equal_keys_counts(client):
    operator = ("LabelEncoder", {"keys_int64s": [1, 2, 1], "values_int64s": [5, 6, 7]})
    model = client.compile(model_of([operator], [2], np.int64, opset=4))
    assert model.run(x=np.array([1, 2]))["y0"].tolist() == [7, 6]


def test_linear_models(compile_model):
    three = {"coefficients": numbers(0, 12), "intercepts": numbers(1, 3)}
    one = {"coefficients": numbers(2, 4), "intercepts": [0.25]}
    operators = [
        (op, weights | more | {"post_transform": transform})
        for transform in TRANSFORMS[:4]
        for op, weights, more in [
            ("LinearClassifier", three, {"classlabels_ints": [4, 9, -1], "multi_class": 1}),
            ("LinearClassifier", one, {"classlabels_ints": [5, 7]}),
            ("LinearRegressor", three, {"targets": 3}),
            ("LinearRegressor", one, {}),
        ]
    ]
    operators.append(("LinearRegressor", {"coefficients": numbers(3, 8), "targets": 2}))
    model, path = compile_model(model_of(operators, ["n", "f"]))
    require_agreement_on(model, path, [smooth(1), smooth(23)])
    with pytest.raises(tenon.InputError, match="takes 4 features"):
        model.run(x=coarse(0, 2, 3))


def test_linear_models_of_many_features(compile_model):
    first, other = numbers(0, 515, 0.1), numbers(1, 515, 0.1)
    two = {"classlabels_ints": [5, 7], "intercepts": [0.5, -0.25]}
    operators = [
        ("LinearClassifier", two | {"coefficients": first + [-each for each in first]}),
        ("LinearClassifier", two | {"coefficients": first + other}),
        ("LinearRegressor", {"coefficients": first}),
    ]
    model, path = compile_model(model_of(operators, ["n", 515]))
    require_agreement_on(model, path, [{"x": coarse(0, 5, 515)}])


def test_the_probit_of_one_row(compile_model):
    p = np.array([0, 1e-4, 0.02, 0.3, 0.45, 0.5, 0.8, 0.999, 1, 1.5], np.float32)
    attributes = {"coefficients": p.tolist(), "targets": len(p), "post_transform": "PROBIT"}
    model, path = compile_model(model_of([("LinearRegressor", attributes)], [1]))
    require_agreement_on(model, path, [{"x": np.ones(1, np.float32)}])


def machine(counts, kernel="RBF", degree=3.0, probabilities=False):
    pairs, total = len(counts) * (len(counts) - 1) // 2, sum(counts)
    attributes = {
        "classlabels_ints": [10 - 3 * i for i in range(len(counts))],
        "vectors_per_class": counts,
        "support_vectors": numbers(0, total * 4),
        "coefficients": numbers(1, total * (len(counts) - 1)),
        "rho": numbers(2, pairs, 0.1),
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, degree],
    }
    if probabilities:
        attributes |= {"prob_a": numbers(3, pairs, 2), "prob_b": numbers(4, pairs)}
    return attributes


def test_support_vector_classifiers(compile_model):
    linear = {"rho": [0.1], "kernel_params": [0.0, 0, 0]}
    cases = [
        *(machine([3, 4]) | {"post_transform": each} for each in TRANSFORMS[:3]),
        machine([3, 4], probabilities=True),
        machine([3, 0, 2, 2], probabilities=True),
        machine([3, 0, 2, 2], "SIGMOID") | {"post_transform": "SOFTMAX"},
        linear | {"classlabels_ints": [3, 1, 2], "coefficients": numbers(5, 12)},
        linear | {"classlabels_ints": [3, 1], "coefficients": numbers(5, 8)},
    ]
    model, path = compile_model(model_of([("SVMClassifier", a) for a in cases], ["n", 4]))
    require_agreement_on(model, path, [smooth(1), smooth(21)])


def test_support_vector_regressors(compile_model):
    vectors = {"n_supports": 7, "support_vectors": numbers(0, 28), "coefficients": numbers(1, 7)}
    kernels = [("LINEAR", 0), ("POLY", 2), ("POLY", 3), ("POLY", 4), ("RBF", 0), ("SIGMOID", 0)]
    cases = [vectors | {"kernel_type": k, "kernel_params": [0.3, 0.5, d]} for k, d in kernels]
    cases.append(cases[4] | {"one_class": 1})
    cases.append({"n_supports": 0, "coefficients": numbers(2, 4), "kernel_params": [0.0, 0, 0]})
    operators = [("SVMRegressor", each | {"rho": [0.1]}) for each in cases]
    model, path = compile_model(model_of(operators, ["n", 4]))
    require_agreement_on(model, path, [smooth(21)])


def test_distances_far_from_zero(client, save):
    attributes = machine([3, 4])
    attributes["support_vectors"] = np.add(attributes["support_vectors"], 1e4).tolist()
    path = save(model_of([("SVMClassifier", attributes)], ["n", 4]))
    require_agreement_on(client.compile(path), path, [{"x": smooth(9)["x"] + 1e4}])


def zipped(labels):
    model = model_of([("Normalizer", {"norm": "L1"})], ["n", 3])
    model.graph.node.append(
        helper.make_node("ZipMap", ["y0"], ["z"], domain="ai.onnx.ml", **labels)
    )
    key = onnx.TensorProto.STRING if "classlabels_strings" in labels else onnx.TensorProto.INT64
    score = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(key, score))
    model.graph.output[0].CopyFrom(helper.make_value_info("z", maps))
    return model


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [2, 5, 8]}, {"classlabels_strings": ["a", "b", "c"]}]
)
def test_a_final_zipmap_gives_its_matrix(client, save, labels):
    path, inputs = save(zipped(labels)), {"x": coarse(0, 4, 3)}
    expected = np.float32([list(row.values()) for row in run_onnxruntime(path, inputs)["z"]])
    model = client.compile(path)
    np.testing.assert_allclose(model.run(inputs)["z"], expected, 1e-6, strict=True)
    assert model.check(inputs, expected={"z": expected})


def test_a_test_folder_may_hold_maps_or_their_matrix(farm, save, tmp_path):
    path, x = save(zipped({"classlabels_int64s": [2, 5, 8]})), coarse(0, 4, 3)
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), data / "input_0.pb")
    maps = [
        {key: np.float32(score) for key, score in row.items()}
        for row in run_onnxruntime(path, {"x": x})["z"]
    ]

    def status_with(expected):
        (data / "output_0.pb").write_bytes(expected.SerializeToString())
        return json.loads(farm.call("check", tmp_path, "--json").stdout)["cases"][0]["status"]

    assert status_with(numpy_helper.from_list(maps)) == "passed"
    assert status_with(numpy_helper.from_list(maps[::-1])) == "failed"
    matrix = np.array([list(row.values()) for row in maps])
    assert status_with(numpy_helper.from_array(matrix)) == "passed"
    (data / "output_0.pb").write_bytes(
        numpy_helper.from_list([maps[0], {2: np.float32(1)}]).SerializeToString()
    )
    result = farm.call("check", tmp_path)
    assert "must have the same keys" in result.stdout + result.stderr


LINEAR = {"coefficients": numbers(0, 8), "intercepts": [0.0, 0.0]}


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("LinearClassifier", LINEAR | {"classlabels_strings": ["no", "yes"]}),
        ("SVMClassifier", {"classlabels_strings": ["no", "yes"]}),
        ("TreeEnsembleClassifier", {"classlabels_strings": ["no", "yes"]}),
        ("OneHotEncoder", {"cats_strings": ["red"]}),
        ("LabelEncoder", {"keys_floats": [1.0], "values_strings": ["one"]}),
        ("LabelEncoder", {"classes_strings": ["one"]}),
        ("CategoryMapper", {"cats_int64s": [1], "cats_strings": ["one"]}),
    ],
)
def test_strings_are_refused(client, op, attributes):
    with pytest.raises(tenon.UnsupportedError, match=f"{op} .*strings.* not supported"):
        client.compile(model_of([(op, attributes)], ["n", 4]))


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("Scaler", {"offset": [1.0, 2.0]}, "its offset has 2 numbers"),
        ("Imputer", {"imputed_value_int64s": [1]}, "its imputed_value_floats has 0 numbers"),
        ("Normalizer", {"norm": "L3"}, "L3"),
        ("FeatureVectorizer", {"inputdimensions": [-1]}, "a count for each input"),
        ("OneHotEncoder", {"cats_int64s": [1, 1]}, "distinct"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "one length"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "its keys are int64"),
        ("ZipMap", {"classlabels_int64s": [1]}, "takes 1 features"),
        ("LinearRegressor", LINEAR | {"targets": 0}, "at least one target"),
        ("LinearRegressor", LINEAR | {"targets": 2**62}, "coefficients must have the shape"),
        ("LinearRegressor", LINEAR, "takes 8 features"),
        ("LinearClassifier", LINEAR, "no classlabels_ints"),
        ("LinearClassifier", LINEAR | {"classlabels_ints": [1, 2, 3]}, "coefficients must have"),
        ("SVMClassifier", machine([3, 4]) | {"vectors_per_class": [7]}, "a count for each"),
        ("SVMClassifier", machine([3, 4]) | {"vectors_per_class": [9, -2]}, "a count for each"),
        ("SVMClassifier", machine([3, 4]) | {"vectors_per_class": [3, 5]}, "coefficients must"),
        ("SVMClassifier", machine([3, 4, 1]) | {"rho": [0.0]}, r"rho must have the shape \[3\]"),
        ("SVMClassifier", machine([3, 4]) | {"prob_a": [1.0]}, "prob_b must have the shape"),
        ("SVMClassifier", machine([3, 4]) | {"kernel_params": [1.0]}, "gamma, coef0 and degree"),
        ("SVMRegressor", {"n_supports": 0, "coefficients": [1.0] * 4}, "it has no rho"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(client, op, attributes, message):
    with pytest.raises(tenon.InputError, match=message):
        client.compile(model_of([(op, attributes)], ["n", 4]))
