"""Downloads the real models and writes each as FOLDER/NAME/model.onnx.

    python -m tests.support.models.export FOLDER NAME...

It runs in the models environment. The exporters keep their defaults, so that the files are the
ones a user would bring.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import timm
import torch
import transformers

from tests.support.models import data_decided, decoders
from tests.support.models.catalog import FAMILIES, MODELS, QUANTIZED_MINILM, Model
from tests.support.models.families import write_family
from tests.support.models.zoo import SPECIMENS, Wrapped, seeded

WRITERS = data_decided.WRITERS | decoders.WRITERS


class _Encoder(torch.nn.Module):
    """A BERT whose arguments and results are plain tensors, as the exporters need."""

    def __init__(self, repository: str) -> None:
        super().__init__()
        self.bert = transformers.AutoModel.from_pretrained(repository)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        result = self.bert(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        )
        return result.last_hidden_state, result.pooler_output


def _export(
    network: torch.nn.Module,
    examples: dict[str, torch.Tensor],
    outputs: list[str],
    open_axes: dict[int, str],
    path: Path,
    *,
    dynamo: bool,
) -> None:
    torch.onnx.export(
        network.eval(),
        tuple(examples.values()),
        path,
        input_names=list(examples),
        output_names=outputs,
        dynamo=dynamo,
        dynamic_shapes=[open_axes] * len(examples) if dynamo else None,
        dynamic_axes=None if dynamo else dict.fromkeys(examples, open_axes),
        verbose=False,
    )


def _write(model: Model, path: Path) -> None:
    # The examples have a batch of two, because the tracer takes a dimension of one for a constant.
    dynamo = model.exporter == "dynamo"
    if model.exporter is None:
        shutil.copyfile(huggingface_hub.hf_hub_download(model.repository, "onnx/model.onnx"), path)
    elif model.takes == "image":
        torch.manual_seed(0)
        network = (
            seeded(timm.create_model(model.repository))
            if model.is_seeded
            else timm.create_model(f"hf-hub:{model.repository}", pretrained=True)
        )
        image = {"input": torch.zeros(2, 3, 224, 224)}
        _export(network, image, ["logits"], {0: "batch"}, path, dynamo=dynamo)
    else:
        tokens = {
            "input_ids": torch.arange(32).reshape(2, 16),
            "attention_mask": (torch.arange(32).reshape(2, 16) < 24).long(),
            "token_type_ids": torch.zeros(2, 16, dtype=torch.long),
        }
        outputs = ["last_hidden_state", "pooler_output"]
        open_axes = {0: "batch", 1: "sequence"}
        _export(_Encoder(model.repository), tokens, outputs, open_axes, path, dynamo=dynamo)


def _write_specimen(name: str, folder: Path) -> None:
    """Also writes inputs.npz, whose open dimensions differ from those that were traced."""
    kind, _, exporter = name.rpartition("-")
    torch.manual_seed(0)
    specimen = SPECIMENS[kind]()
    traced = specimen.examples(2, 16)
    axes = {key: specimen.open_axes(key) for key in traced}
    dynamo = exporter == "dynamo"
    torch.onnx.export(
        Wrapped(specimen).eval(),
        tuple(traced.values()),
        folder / "model.onnx",
        input_names=list(traced),
        dynamo=dynamo,
        dynamic_shapes=(tuple(axes.values()),) if dynamo else None,
        dynamic_axes=None if dynamo else axes,
        verbose=False,
    )
    inputs = {key: value.numpy() for key, value in specimen.examples(1, 23).items()}
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)


def main() -> None:
    folder = Path(sys.argv[1])
    for name in sys.argv[2:]:
        print(f"dev: fetching {name}", file=sys.stderr)
        # A model appears by rename, together with its external data.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            if name in MODELS:
                _write(MODELS[name], staged / "model.onnx")
            elif name == QUANTIZED_MINILM:
                repository = MODELS["minilm-xenova"].repository
                file = huggingface_hub.hf_hub_download(repository, "onnx/model_quantized.onnx")
                shutil.copyfile(file, staged / "model.onnx")
            elif name in FAMILIES.values():
                write_family(name, staged)
            elif name in WRITERS:
                WRITERS[name](staged)
            else:
                _write_specimen(name, staged)
            staged.rename(folder / name)


if __name__ == "__main__":
    main()
