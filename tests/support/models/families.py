"""Twenty models of as many families, with seeded weights and one fixed shape each.

It runs in the models environment.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers

from tests.support.models.zoo import seeded

Example = tuple[torch.nn.Module, torch.Tensor]


class _FirstResult(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor) -> Any:
        result = self.network(x)
        if isinstance(result, dict):
            return next(iter(result.values()))
        return result[0] if isinstance(result, tuple) else result


def _image(side: int = 224) -> torch.Tensor:
    return torch.randn(1, 3, side, side)


def _timm(name: str, side: int = 224) -> Example:
    return timm.create_model(name), _image(side)


def _torchvision(name: str, example: torch.Tensor, **settings: object) -> Example:
    return torchvision.models.get_model(name, **settings), example


def _transformers(name: str, example: torch.Tensor, **settings: object) -> Example:
    kind = getattr(transformers, name)
    return kind(kind.config_class(**settings)), example


def _tokens() -> torch.Tensor:
    return torch.randint(5, 20_000, (1, 128))


def _whisper_encoder() -> Example:
    return transformers.WhisperModel(transformers.WhisperConfig()).encoder, torch.randn(1, 80, 3000)


def _bilstm() -> Example:
    lstm = torch.nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
    return lstm, torch.randn(1, 128, 256)


_EXAMPLES: dict[str, Callable[[], Example]] = {
    "resnext50": lambda: _torchvision("resnext50_32x4d", _image()),
    "deeplabv3": lambda: _torchvision(
        "deeplabv3_mobilenet_v3_large", _image(320), weights_backbone=None
    ),
    "vit-small": lambda: _timm("vit_small_patch16_224"),
    "whisper-tiny": _whisper_encoder,
    "bilstm": _bilstm,
    "efficientnet": lambda: _timm("efficientnet_b0"),
    "convnext": lambda: _timm("convnext_tiny"),
    "densenet": lambda: _torchvision("densenet121", _image()),
    "shufflenet": lambda: _torchvision("shufflenet_v2_x1_0", _image()),
    "squeezenet": lambda: _torchvision("squeezenet1_1", _image()),
    "inception": lambda: _timm("inception_v3", 299),
    "regnet": lambda: _timm("regnety_008"),
    "swin": lambda: _timm("swin_tiny_patch4_window7_224"),
    "mobilevit": lambda: _timm("mobilevit_xs", 256),
    "segformer": lambda: _transformers("SegformerForSemanticSegmentation", _image(256)),
    "r3d": lambda: _torchvision("r3d_18", torch.randn(1, 3, 8, 112, 112)),
    "distilbert": lambda: _transformers("DistilBertModel", _tokens()),
    "gpt2": lambda: _transformers("GPT2Model", _tokens(), n_layer=6, use_cache=False),
    "wav2vec2": lambda: _transformers("Wav2Vec2Model", torch.randn(1, 32_000)),
    "hifigan": lambda: _transformers("SpeechT5HifiGan", torch.randn(1, 32, 80)),
}


def write_family(name: str, folder: Path) -> None:
    """Writes model.onnx and inputs.npz."""
    torch.manual_seed(0)
    network, example = _EXAMPLES[name]()
    torch.onnx.export(
        _FirstResult(seeded(network)).eval(),
        (example,),
        folder / "model.onnx",
        input_names=["input"],
        dynamo=name == "gpt2",  # The older exporter fails on its mask.
        verbose=False,
    )
    np.savez(folder / "inputs.npz", input=example.numpy())
