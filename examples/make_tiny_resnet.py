"""Writes tiny_resnet.onnx, the network of ./dev demo. Its weights are seeded, not trained.

From the repository's root, with numpy and onnx installed: python -m examples.make_tiny_resnet
"""

from pathlib import Path

import onnx

from tests.support.models.seeded_resnet import seeded_resnet

if __name__ == "__main__":
    model = seeded_resnet(bottleneck=False, width=16, image=(128, 128))
    onnx.save(model, Path(__file__).with_name("tiny_resnet.onnx"))
