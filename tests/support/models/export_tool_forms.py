"""Writes the archive of small seeded networks, as each of ONNX Runtime's tools leaves them.

    python -m tests.support.models.export_tool_forms tests/models/tool_forms.tar.xz

It runs in the genai environment. The archive has NETWORK/FORM.onnx, and beside that FORM.npz with
the inputs of each run and what ONNX Runtime gives for them.
"""

import io
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer
from onnxruntime.transformers import fusion_options, optimizer

from tests.support.models.export_functions import strip_notes
from tests.support.models.genai import build_decoder, decoder_inputs, without_accuracy_levels
from tests.support.models.inputs import Tensors, normal, tokens
from tests.support.models.quantized import write_quantized

VOCABULARY = 40
# The batch and the length of each run.
RUNS = [(1, 7), (3, 12)]

# It reads the first file, and writes the second.
Tool = Callable[[Path, Path], object]


class Cnn(torch.nn.Module):
    """A residual block with a squeeze and excitation, two pooled branches, and a classifier."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 8, 3, padding=1)
        self.depthwise = torch.nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.gate = torch.nn.Conv2d(8, 8, 1)
        self.mix = torch.nn.Conv2d(16, 16, 1)
        self.hidden = torch.nn.Linear(16, 32)
        self.classes = torch.nn.Linear(32, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        functional = torch.nn.functional
        x = self.stem(image).relu()
        y = functional.relu6(self.depthwise(x))
        x = x + y * self.gate(functional.adaptive_avg_pool2d(y, 1)).sigmoid()
        x = torch.cat([functional.max_pool2d(x, 2), functional.avg_pool2d(x, 2)], 1)
        x = functional.adaptive_avg_pool2d(functional.leaky_relu(self.mix(x)), 1).flatten(1)
        logits: torch.Tensor = self.classes(self.hidden(x).relu())
        return logits


class Encoder(torch.nn.Module):
    """One layer of BERT, in the spelling that the optimisers' patterns expect."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.segments = (
            torch.nn.Embedding(rows, 32) for rows in (VOCABULARY, 16, 2)
        )
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(32) for _ in range(3))
        for parameter in self.norms.parameters():
            parameter.data += torch.randn(32) / 4
        self.query, self.key, self.value, self.out = (torch.nn.Linear(32, 32) for _ in range(4))
        self.up, self.down = torch.nn.Linear(32, 64), torch.nn.Linear(64, 32)
        self.register_buffer("ramp", torch.arange(16)[None])

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        def heads(x: torch.Tensor) -> torch.Tensor:
            return x.view(*x.shape[:-1], 2, 16).permute(0, 2, 1, 3)

        places = self.places(self.get_buffer("ramp")[:, : input_ids.shape[1]])
        x = self.norms[0](self.words(input_ids) + self.segments(token_type_ids) + places)
        penalty = (1.0 - attention_mask[:, None, None, :].float()) * -10000.0
        scores = heads(self.query(x)) @ heads(self.key(x)).transpose(-1, -2) / 4.0 + penalty
        mixed = (scores.softmax(-1) @ heads(self.value(x))).permute(0, 2, 1, 3)
        x = self.norms[1](self.out(mixed.reshape(*mixed.shape[:-2], 32)) + x)
        y: torch.Tensor = self.norms[2](self.down(torch.nn.functional.gelu(self.up(x))) + x)
        return y


class Lstm(torch.nn.Module):
    """A bidirectional tagger."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(8, 16, batch_first=True, bidirectional=True)
        self.tags = torch.nn.Linear(32, 10)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        tags: torch.Tensor = self.tags(self.lstm(frames)[0])
        return tags


NETWORKS: dict[str, tuple[type[torch.nn.Module], Callable[[int, int], Tensors]]] = {
    "cnn": (Cnn, lambda batch, _: {"image": normal(batch, 3, 8, 8, seed=batch)}),
    "encoder": (Encoder, partial(tokens, vocabulary=VOCABULARY)),
    "lstm": (Lstm, lambda batch, length: {"frames": normal(batch, length, 8, seed=batch)}),
}


def optimize(source: Path, result: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(result)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def fuse(source: Path, result: Path, *, multi_head: bool = False, halves: bool = False) -> None:
    options = fusion_options.FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    model = optimizer.optimize_model(str(source), "bert", 2, 32, options, opt_level=0)
    if halves:
        model.convert_float_to_float16()
    model.save_model_to_file(str(result))


def to_few_bits(source: Path, result: Path, **options: Any) -> None:
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(str(source), block_size=16, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(result))


def chain(first: Tool, second: Tool) -> Tool:
    def both(source: Path, result: Path) -> None:
        first(source, between := result.with_suffix(".first.onnx"))
        second(between, result)

    return both


def tools_for(network: str, samples: list[Tensors]) -> dict[str, Tool]:
    def statically(source: Path, result: Path, **options: Any) -> None:
        write_quantized(source, samples, result, **options)

    static = partial(statically, activation_type=quantization.QuantType.QUInt8)
    qdq = partial(statically, per_channel=True)
    # The quantiser cannot infer the types that operators of other domains give.
    typed = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    unsigned = quantization.QuantType.QUInt8
    dynamic = partial(
        quantization.quantize_dynamic,
        extra_options=typed,
        **({"weight_type": unsigned} if network == "cnn" else {"per_channel": True}),
    )
    tools: dict[str, Tool] = {
        "float-optimized": optimize,
        "static-qdq": qdq,
        "static-qdq-optimized": chain(static, optimize),
        "static-qoperator": partial(static, quant_format=quantization.QuantFormat.QOperator),
        "wide-qdq": partial(
            static,
            activation_type=quantization.QuantType.QUInt16,
            extra_options={"UseQDQContribOps": True},
        ),
        "dynamic": dynamic,
        "dynamic-optimized": chain(dynamic, optimize),
    }
    if network != "cnn":
        tools["float-4-bits"] = partial(to_few_bits, op_types_to_quantize=("MatMul", "Gather"))
        tools["float-8-bits"] = partial(to_few_bits, bits=8, is_symmetric=True)
    if network == "encoder":
        tools["float-fused"] = fuse
        tools["float-fused-multi-head"] = partial(fuse, multi_head=True)
        tools["half-fused"] = partial(fuse, halves=True)
        tools["dynamic-fused"] = chain(fuse, dynamic)
    return tools


def export(network: torch.nn.Module, inputs: Tensors, path: Path) -> None:
    axes = {0: "batch"} if isinstance(network, Cnn) else {0: "batch", 1: "length"}
    torch.onnx.export(
        network.eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        output_names=["output"],
        opset_version=17,
        dynamo=False,
        dynamic_axes=dict.fromkeys([*inputs, "output"], axes),
    )


def write_llama(folder: Path) -> Path:
    """With the tokenizer that the builder insists on."""
    configuration = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=32,
        initializer_range=0.2,
        tie_word_embeddings=True,
    )
    transformers.LlamaForCausalLM(configuration).save_pretrained(folder)
    transformers.GPT2Tokenizer(vocab={"a": 0}, merges=[]).save_pretrained(folder)
    return folder


def recorded(path: Path, runs: list[Tensors]) -> bytes:
    """It asks for exact sums of bytes, and for no rounding that `accuracy_level` only allows."""
    model = without_accuracy_levels(onnx.load(path))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    # The optimiser may narrow the inputs.
    dtypes = {
        port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        for port in model.graph.input
    }
    arrays: dict[str, Any] = {}
    for run, given in enumerate(runs):
        inputs = {name: value.astype(dtypes[name]) for name, value in given.items()}
        outputs = zip(names, session.run(names, inputs), strict=True)
        arrays |= {f"{run}/{name}": value for name, value in (*inputs.items(), *outputs)}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def main() -> None:
    with tarfile.open(sys.argv[1], "w:xz") as archive, tempfile.TemporaryDirectory() as scratch:

        def add(name: str, path: Path, runs: list[Tensors]) -> None:
            model = onnx.load(path)
            strip_notes(model.graph)
            files = {".onnx": model.SerializeToString(), ".npz": recorded(path, runs)}
            for suffix, data in files.items():
                entry = tarfile.TarInfo(name + suffix)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))

        for name, (network, inputs) in NETWORKS.items():
            torch.manual_seed(0)
            export(network(), inputs(2, 9), source := Path(scratch, f"{name}.onnx"))
            runs = [inputs(*sizes) for sizes in RUNS]
            for form, tool in tools_for(name, runs).items():
                tool(source, path := Path(scratch, f"{name}-{form}.onnx"))
                add(f"{name}/{form}", path, runs)

        torch.manual_seed(0)
        llama = write_llama(Path(scratch, "llama"))
        for form, precision in {"float": "fp32", "float-4-bits": "int4"}.items():
            path = build_decoder(["-i", str(llama)], precision, Path(scratch, form))
            steps = [(2, 6, 0), (3, 1, 9), (1, 4, 5)]
            add(
                f"decoder/{form}",
                path,
                [decoder_inputs(path, *sizes, features=16) for sizes in steps],
            )


if __name__ == "__main__":
    main()
