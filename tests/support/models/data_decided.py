"""Detectors and speech synthesisers: models in which the data decides extents.

It runs in the models environment. Each writer fills a folder with model.onnx and inputs.npz.
"""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import torch
from torchvision.models import detection

from tests.support.models.catalog import KOKORO_IMAGINARY, KOKORO_PHASES
from tests.support.models.inputs import Tensors


def _picture(height: int, width: int) -> torch.Tensor:
    """Has features at every scale, so that places differ to a detector."""
    layers = [
        torch.nn.functional.interpolate(torch.rand(1, 3, side, side), (height, width))
        for side in (3, 9, 27, 81)
    ]
    return torch.cat(layers).mean(0)


def _calibrate(network: torch.nn.Module) -> None:
    """Gives the batch norms the statistics of seeded weights, which keeps the scores apart."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            layer.train()
    with torch.no_grad():
        network([_picture(240, 320) for _ in range(4)])
    network.eval()


def _ssdlite() -> torch.nn.Module:
    """As in a trained one, most boxes are background, and the scores of the others differ."""
    network = detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None)
    _calibrate(network)

    def spread(layer: Any, _: object, logits: torch.Tensor) -> None:
        layer.weight *= 2 / logits.std()
        layer.bias[:: network.head.classification_head.num_columns] = 12

    blocks = network.head.classification_head.module_list
    hooks = [block[-1].register_forward_hook(spread) for block in blocks]
    with torch.no_grad():
        network([_picture(240, 320)])
    for hook in hooks:
        hook.remove()
    network.detections_per_img = 100
    return network


def _faster_rcnn() -> torch.nn.Module:
    network = detection.fasterrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, min_size=480, max_size=800
    )
    _calibrate(network)
    return network


def _detector(make: Callable[[], torch.nn.Module], folder: Path) -> None:
    torch.manual_seed(0)
    torch.onnx.export(
        make(),
        ([_picture(240, 320)],),
        folder / "model.onnx",
        input_names=["image"],
        dynamo=False,
        dynamic_axes={"image": {1: "height", 2: "width"}},
    )
    np.savez(folder / "inputs.npz", image=_picture(375, 500).numpy())


def _download(repository: str, file: str, inputs: Tensors, folder: Path) -> None:
    shutil.copyfile(huggingface_hub.hf_hub_download(repository, file), folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)


def _piper(folder: Path) -> None:
    phonemes = np.zeros((1, 81), np.int64)  # A blank stands between each two.
    phonemes[0, ::2] = np.random.default_rng(0).integers(14, 60, 41)
    inputs = {
        "input": phonemes,
        "input_lengths": np.array([81]),
        "scales": np.array([0, 1, 0], np.float32),  # Of noise, of length, and of noise again.
    }
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    _download("rhasspy/piper-voices", file, inputs, folder)


def _kokoro(folder: Path) -> None:
    random = np.random.default_rng(0)
    inputs: Tensors = {
        "input_ids": np.pad(random.integers(43, 68, (1, 22)), [(0, 0), (1, 1)]),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    _download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", inputs, folder)
    _replace_phases(folder)


def _replace_phases(folder: Path) -> None:
    """Has Kokoro read imaginary parts in place of phases, and keeps the file as whole.onnx.

    Where no voice sounds, they are the phases of rounding errors, on which no two engines agree.
    """
    (folder / "model.onnx").rename(folder / "whole.onnx")
    model = onnx.load(folder / "whole.onnx")
    for node in model.graph.node:
        node.input[:] = [KOKORO_IMAGINARY if name == KOKORO_PHASES else name for name in node.input]
    onnx.save(model, folder / "model.onnx")


WRITERS: dict[str, Callable[[Path], None]] = {
    "ssdlite": functools.partial(_detector, _ssdlite),
    "faster-rcnn": functools.partial(_detector, _faster_rcnn),
    "piper": _piper,
    "kokoro": _kokoro,
}
