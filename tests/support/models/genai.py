"""Decoders as the model builder of onnxruntime-genai writes them.

    python -m tests.support.models.genai FOLDER NAME

writes SmolLM2, with weights of four bits, as FOLDER/NAME/model.onnx. It runs in the genai
environment.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.support.models.inputs import Tensors, normal

# NumPy comes first, or the builder loads the machine's libstdc++, which may be too old for onnx.
_BUILDER = """
import numpy, runpy
runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
"""


def build_decoder(source: list[str], precision: str, folder: Path) -> Path:
    """`source` is the builder's flags that name the model. It needs the genai environment."""
    with tempfile.TemporaryDirectory() as cache:
        flags = [*source, "-p", precision, "-e", "cpu", "-o", str(folder), "-c", cache]
        options = ["--extra_options", "hf_token=false"]
        subprocess.run(
            [sys.executable, "-c", _BUILDER, *flags, *options], stdout=sys.stderr, check=True
        )
    return folder / "model.onnx"


def decoder_inputs(model: Path, batch: int, length: int, past: int, *, features: int) -> Tensors:
    """Seeded tokens, after a seeded cache. The file leaves open how many features a head has."""
    graph = onnx.load(model, load_external_data=False).graph
    vocabulary = graph.output[0].type.tensor_type.shape.dim[2].dim_value
    inputs: Tensors = {
        "input_ids": np.random.default_rng(0).integers(vocabulary, size=(batch, length)),
        "attention_mask": np.ones((batch, past + length), np.int64),
    }
    for seed, port in enumerate(graph.input):
        if port.name.startswith("past_key_values"):
            heads = port.type.tensor_type.shape.dim[1].dim_value
            inputs[port.name] = normal(batch, heads, past, features, seed=seed)
    return inputs


def without_accuracy_levels(model: onnx.ModelProto) -> onnx.ModelProto:
    """So that ONNX Runtime multiplies in float32, and does not round activations to bytes."""
    for attribute in (each for node in model.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return model


def main() -> None:
    folder, name = Path(sys.argv[1]), sys.argv[2]
    print(f"dev: fetching {name}", file=sys.stderr)
    # A model appears by rename, together with its external data.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        staged = Path(scratch, name)
        build_decoder(["-m", "HuggingFaceTB/SmolLM2-135M-Instruct"], "int4", staged)
        staged.rename(folder / name)


if __name__ == "__main__":
    main()
