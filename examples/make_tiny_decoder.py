"""Writes a small decoder with a key-value cache. Its weights are seeded, not trained.

python examples/make_tiny_decoder.py [FILE]

It needs numpy and onnx. Each output `present.*` is the next call's input `past_key_values.*`.
"""

import sys

import numpy as np
import onnx

VOCABULARY, WIDTH, LAYERS = 256, 128, 2
HEADS, SHARED_HEADS = 4, 2  # Of queries, and of keys and values.
FEATURES = WIDTH // HEADS

LAYER = """
    normed{i} = RMSNormalization(x{i}, gain)
    q{i} = MatMul(normed{i}, query{i})
    k{i} = MatMul(normed{i}, key{i})
    v{i} = MatMul(normed{i}, value{i})
    heads{i}, "present.{i}.key", "present.{i}.value" =
        Attention<is_causal = 1, q_num_heads = {heads}, kv_num_heads = {shared_heads}>(
            q{i}, k{i}, v{i}, "", "past_key_values.{i}.key", "past_key_values.{i}.value")
    mixed{i} = MatMul(heads{i}, mix{i})
    active{i} = Gelu(mixed{i})
    x{next} = Add(x{i}, active{i})
"""


def caches(prefix: str, length: str) -> str:
    return ", ".join(
        f'float[batch, {SHARED_HEADS}, {length}, {FEATURES}] "{prefix}.{layer}.{kind}"'
        for layer in range(LAYERS)
        for kind in ("key", "value")
    )


def tiny_decoder() -> onnx.ModelProto:
    layers = "".join(
        LAYER.format(i=i, next=i + 1, heads=HEADS, shared_heads=SHARED_HEADS) for i in range(LAYERS)
    )
    model = onnx.parser.parse_model(f"""<ir_version: 11, opset_import: ["": 23]>
        decoder (int64[batch, tokens] input_ids, {caches("past_key_values", "past")})
            => (float[batch, tokens, {VOCABULARY}] logits, {caches("present", "total")}) {{
            x0 = Gather(embedding, input_ids)
            {layers}
            logits = MatMul(x{LAYERS}, scorer)
        }}""")

    shapes = {"embedding": (VOCABULARY, WIDTH), "scorer": (WIDTH, VOCABULARY)}
    for i in range(LAYERS):
        shapes |= {f"{name}{i}": (WIDTH, WIDTH) for name in ("query", "mix")}
        shapes |= {f"{name}{i}": (WIDTH, SHARED_HEADS * FEATURES) for name in ("key", "value")}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, WIDTH**-0.5, shape) for name, shape in shapes.items()}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(values.astype(np.float32), name)
        for name, values in (weights | {"gain": np.ones(WIDTH)}).items()
    )
    return model


def main(path: str = "tiny_decoder.onnx") -> None:
    onnx.save(tiny_decoder(), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
