"""Decoders with a cache, as PyTorch exports them.

The ports have the names that Hugging Face's exporters give them: each `present.*` is the next
call's `past_key_values.*`. It needs the models environment.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

Tensors = dict[str, torch.Tensor]
Axes = dict[str, dict[int, str]]

# Above 1, which the tracer would take for a constant, and all different.
_BATCH, _LENGTH, _PAST = 2, 3, 5


def _cache_of(tensors: tuple[torch.Tensor, ...]) -> transformers.DynamicCache:
    cache = transformers.DynamicCache()
    for layer, (key, value) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(key, value, layer)
    return cache


def _tensors_of(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _past(layers: int, shape: tuple[int, ...], part: str = "") -> Tensors:
    return {
        f"past_key_values.{layer}.{part}{kind}": torch.zeros(shape)
        for layer in range(layers)
        for kind in ("key", "value")
    }


class _Language(torch.nn.Module):
    def __init__(self, network: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, attention_mask, *past = inputs
        result = self.network(
            input_ids=input_ids,
            attention_mask=attention_mask,
            past_key_values=_cache_of(tuple(past)),
            use_cache=True,
        )
        return result.logits, *_tensors_of(result.past_key_values)


class _Speech(torch.nn.Module):
    """Whisper's decoder. The encoder's keys and values pass through it unchanged."""

    def __init__(self, network: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        input_ids, *past = inputs
        own, encoded = tuple(past[: len(past) // 2]), tuple(past[len(past) // 2 :])
        cache = transformers.EncoderDecoderCache(_cache_of(own), _cache_of(encoded))
        result = self.network.model.decoder(
            input_ids=input_ids,
            # Only its presence counts, once the cache has its keys and values.
            encoder_hidden_states=encoded[0].new_zeros(1, 1, self.network.config.d_model),
            past_key_values=cache,
            use_cache=True,
        )
        present = _tensors_of(result.past_key_values.self_attention_cache)
        return self.network.proj_out(result.last_hidden_state), *present, *encoded


def _export(
    network: torch.nn.Module, examples: Tensors, axes: Axes, path: Path, opset: int
) -> None:
    past = [name for name in examples if name.startswith("past_key_values")]
    torch.onnx.export(
        network.eval(),
        tuple(examples.values()),
        path,
        input_names=list(examples),
        output_names=["logits", *(name.replace("past_key_values", "present") for name in past)],
        dynamic_shapes=(tuple(axes[name] for name in examples),),
        opset_version=opset,
        verbose=False,
    )


def export_language(network: transformers.PreTrainedModel, path: Path, opset: int = 18) -> None:
    """From operator set 23, the exporter writes ONNX's own Attention and RotaryEmbedding."""
    config = network.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    features = config.hidden_size // config.num_attention_heads
    past = _past(config.num_hidden_layers, (_BATCH, heads, _PAST, features))
    examples = {
        "input_ids": torch.ones(_BATCH, _LENGTH, dtype=torch.long),
        "attention_mask": torch.ones(_BATCH, _PAST + _LENGTH, dtype=torch.long),
    }
    axes: Axes = {
        "input_ids": {0: "batch_size", 1: "sequence_length"},
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
    } | {name: {0: "batch_size", 2: "past_sequence_length"} for name in past}
    _export(_Language(network), examples | past, axes, path, opset)


def _write_language(repository: str) -> Callable[[Path], None]:
    def write(folder: Path) -> None:
        network = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
        export_language(network, folder / "model.onnx")
        transformers.AutoTokenizer.from_pretrained(repository).save_pretrained(folder)

    return write


def _write_whisper(folder: Path) -> None:
    """Also writes inputs.npz: the encoder's keys and values for a seeded spectrogram."""
    network = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    config = network.eval().config
    heads = config.decoder_attention_heads
    features = config.d_model // heads
    own = _past(config.decoder_layers, (_BATCH, heads, _PAST, features), "decoder.")
    encoded = _past(config.decoder_layers, (_BATCH, heads, 1500, features), "encoder.")
    axes: Axes = (
        {"input_ids": {0: "batch_size", 1: "sequence_length"}}
        | {name: {0: "batch_size", 2: "past_sequence_length"} for name in own}
        | {name: {0: "batch_size"} for name in encoded}
    )
    tokens = {"input_ids": torch.ones(_BATCH, _LENGTH, dtype=torch.long)}
    _export(_Speech(network), tokens | own | encoded, axes, folder / "model.onnx", 18)

    torch.manual_seed(0)
    with torch.no_grad():
        first = network(torch.randn(1, 80, 3000), decoder_input_ids=torch.tensor([[50258]]))
    values = _tensors_of(first.past_key_values.cross_attention_cache)
    arrays = {name: value.numpy() for name, value in zip(encoded, values, strict=True)}
    np.savez(folder / "inputs.npz", allow_pickle=False, **arrays)


WRITERS: dict[str, Callable[[Path], None]] = {
    "smollm2-cached": _write_language("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "distilgpt2-cached": _write_language("distilbert/distilgpt2"),
    "whisper-cached": _write_whisper,
}
