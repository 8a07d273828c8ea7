"""Models of other kinds than the benchmark's, each with inputs to trace it and inputs to run it.

It runs in the models environment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import transformers

Examples = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Specimen:
    network: torch.nn.Module
    call: Callable[..., tuple[torch.Tensor, ...]]  # It takes the network, and the inputs in order.
    examples: Callable[[int, int], Examples]  # By the batch and the sequence.
    open_axes: Callable[[str], dict[int, str]]  # By the input's name.


def _vision(network: torch.nn.Module, *fields: str, side: int = 224) -> Specimen:
    def call(own: Any, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = own(image)
        return tuple(result[field] for field in fields) or (result,)

    return Specimen(
        network,
        call,
        lambda batch, _: {"image": torch.randn(batch, 3, side, side)},
        lambda _: {0: "batch"},
    )


def _ids(batch: int, sequence: int) -> torch.Tensor:
    return torch.randint(5, 20_000, (batch, sequence))


def _mask(batch: int, sequence: int) -> torch.Tensor:
    return (torch.arange(batch * sequence).reshape(batch, sequence) < batch * sequence - 2).long()


def _text(network: torch.nn.Module) -> Specimen:
    return Specimen(
        network,
        lambda own, ids, mask: (own(input_ids=ids, attention_mask=mask)[0],),
        lambda batch, sequence: {"ids": _ids(batch, sequence), "mask": _mask(batch, sequence)},
        lambda _: {0: "batch", 1: "sequence"},
    )


def _gpt2_with_cache(repository: str) -> Specimen:
    network = transformers.AutoModelForCausalLM.from_pretrained(repository)
    layers, heads = network.config.n_layer, network.config.n_head

    def call(
        own: Any, ids: torch.Tensor, mask: torch.Tensor, past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[layer, 0], past[layer, 1], layer)
        logits = own(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def examples(batch: int, sequence: int) -> Examples:
        past = torch.randn(layers, 2, batch, heads, sequence, network.config.n_embd // heads)
        return {"ids": _ids(batch, 3), "mask": _mask(batch, sequence + 3), "past": past}

    axes = {"ids": {0: "batch"}, "mask": {0: "batch", 1: "total"}, "past": {2: "batch", 4: "seen"}}
    return Specimen(network, call, examples, axes.__getitem__)


def _whisper(repository: str, *, decodes: bool) -> Specimen:
    network = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    if not decodes:
        return Specimen(
            network.model.encoder,
            lambda own, mel: (own(mel)[0],),
            lambda batch, _: {"mel": torch.randn(batch, 80, 3000)},
            lambda _: {0: "batch"},
        )
    return Specimen(
        network,
        lambda own, ids, mask, heard: (
            own(
                decoder_input_ids=ids,
                decoder_attention_mask=mask,
                encoder_outputs=(heard,),
                use_cache=False,
            ).logits,
        ),
        lambda batch, sequence: {
            "ids": _ids(batch, sequence),
            "mask": _mask(batch, sequence),
            "heard": torch.randn(batch, 1500, 384),
        },
        lambda name: {0: "batch"} if name == "heard" else {0: "batch", 1: "sequence"},
    )


def _t5(repository: str) -> Specimen:
    # The dynamo exporter fails on T5's default attention.
    network = transformers.T5ForConditionalGeneration
    return Specimen(
        network.from_pretrained(repository, attn_implementation="eager"),
        lambda own, ids, mask, answer: (
            own(
                input_ids=ids, attention_mask=mask, decoder_input_ids=answer, use_cache=False
            ).logits,
        ),
        lambda batch, sequence: {
            "ids": _ids(batch, sequence),
            "mask": _mask(batch, sequence),
            "answer": _ids(batch, 5),
        },
        lambda name: {0: "batch"} if name == "answer" else {0: "batch", 1: "sequence"},
    )


def _wav2vec2(repository: str) -> Specimen:
    return Specimen(
        transformers.AutoModelForCTC.from_pretrained(repository),
        lambda own, sound: (own(sound).logits,),
        lambda batch, sequence: {"sound": torch.randn(batch, 700 * sequence)},
        lambda _: {0: "batch", 1: "samples"},
    )


_auto = transformers.AutoModel.from_pretrained

SPECIMENS: dict[str, Callable[[], Specimen]] = {
    "mobilenetv2": lambda: _vision(timm.create_model("mobilenetv2_100")),
    "vit": lambda: _vision(
        transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
        "logits",
    ),
    "distilgpt2": lambda: _gpt2_with_cache("distilbert/distilgpt2"),
    "detr": lambda: _vision(
        transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"),
        "logits",
        "pred_boxes",
        side=250,
    ),
    "whisper-encoder": lambda: _whisper("openai/whisper-tiny", decodes=False),
    "whisper-decoder": lambda: _whisper("openai/whisper-tiny", decodes=True),
    "dinov2": lambda: _vision(_auto("facebook/dinov2-small"), "last_hidden_state"),
    "distilbert": lambda: _text(_auto("distilbert/distilbert-base-uncased")),
    "mpnet": lambda: _text(_auto("sentence-transformers/all-mpnet-base-v2")),
    "t5": lambda: _t5("google-t5/t5-small"),
    "wav2vec2": lambda: _wav2vec2("facebook/wav2vec2-base-960h"),
}


def seeded(network: torch.nn.Module) -> torch.nn.Module:
    """Gives random values to biases and gains that are all alike: 0 and 1 hide faults."""
    for vector in network.state_dict().values():
        if vector.dim() == 1 and vector.is_floating_point() and vector.min() == vector.max():
            vector.add_(0.2 * torch.rand_like(vector))
    return network


class Wrapped(torch.nn.Module):
    """A specimen as the exporters need it."""

    def __init__(self, specimen: Specimen) -> None:
        super().__init__()
        self.network, self._call = seeded(specimen.network), specimen.call

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self._call(self.network, *inputs)
