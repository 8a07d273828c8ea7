"""What the GPU benchmark measures, in PyTorch, with random weights."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[..., Tensor]


@dataclass(frozen=True)
class Workload:
    function: Layer
    inputs: list[Tensor]
    allows_tf32: bool = False
    is_bound_by_memory: bool = False
    is_network: bool = False


class Maker:
    """Makes workloads whose tensors have one device and one dtype."""

    def __init__(self, device: str, dtype: torch.dtype) -> None:
        self._device = device
        self._dtype = dtype
        torch.manual_seed(0)

    def matmul(self, *, allows_tf32: bool = False) -> Workload:
        return Workload(torch.matmul, [self._normal(4096, 4096) for _ in "ab"], allows_tf32)

    def elementwise(self) -> Workload:
        inputs = [self._normal(16384, 4096) for _ in "ab"]
        return Workload(lambda a, b: functional.relu(a + b), inputs, is_bound_by_memory=True)

    def softmax(self) -> Workload:
        return Workload(
            lambda x: functional.softmax(x, -1),
            [self._normal(16384, 4096)],
            is_bound_by_memory=True,
        )

    def resnet50(self) -> Workload:
        stem = self._convolution(3, 64, 7, 2)
        blocks, channels = [], 64
        for width, count, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
            for index in range(count):
                blocks.append(self._bottleneck(channels, width, stride if index == 0 else 1))
                channels = 4 * width
        classify = self._linear(channels, 1000)

        def network(image: Tensor) -> Tensor:
            x = functional.max_pool2d(functional.relu(stem(image)), 3, 2, 1)
            for block in blocks:
                x = block(x)
            return classify(x.mean((2, 3)))

        return Workload(network, [self._normal(1, 3, 224, 224)], is_network=True)

    def minilm(self) -> Workload:
        """MiniLM-L6's shapes, on 128 tokens."""
        words, positions = self._normal(30522, 384), self._normal(1, 128, 384)
        norm = self._layer_norm(384)
        layers = [self._encoder(384, heads=12) for _ in range(6)]

        def network(ids: Tensor, mask: Tensor) -> Tensor:
            x = norm(functional.embedding(ids, words) + positions)
            for layer in layers:
                x = layer(x, mask)
            return x

        mask = torch.zeros(1, 1, 1, 128, device=self._device, dtype=self._dtype)
        mask[..., 96:] = -1e4
        return Workload(
            network, [torch.randint(30522, (1, 128), device=self._device), mask], is_network=True
        )

    def _normal(self, *shape: int, scale: float = 1, mean: float = 0) -> Tensor:
        return (torch.randn(shape, device=self._device) * scale + mean).to(self._dtype)

    def _convolution(self, inputs: int, outputs: int, size: int, stride: int) -> Layer:
        weight = self._normal(outputs, inputs, size, size, scale=(inputs * size**2) ** -0.5)
        statistics = [self._normal(outputs, scale=0.1, mean=mean) for mean in (0, 1, 1, 0)]
        return lambda x: functional.batch_norm(
            functional.conv2d(x, weight, None, stride, size // 2), *statistics
        )

    def _bottleneck(self, inputs: int, width: int, stride: int) -> Layer:
        narrow = self._convolution(inputs, width, 1, 1)
        mix = self._convolution(width, width, 3, stride)
        widen = self._convolution(width, 4 * width, 1, 1)
        project = self._convolution(inputs, 4 * width, 1, stride) if inputs != 4 * width else None
        relu = functional.relu
        return lambda x: relu(widen(relu(mix(relu(narrow(x))))) + (project(x) if project else x))

    def _linear(self, inputs: int, outputs: int) -> Layer:
        weight, bias = (
            self._normal(outputs, inputs, scale=inputs**-0.5),
            self._normal(outputs, scale=0.1),
        )
        return lambda x: functional.linear(x, weight, bias)

    def _layer_norm(self, width: int) -> Layer:
        scale, shift = self._normal(width, scale=0.1, mean=1), self._normal(width, scale=0.1)
        return lambda x: functional.layer_norm(x, (width,), scale, shift)

    def _encoder(self, width: int, heads: int) -> Layer:
        *projections, merge = (self._linear(width, width) for _ in range(4))
        up, down = self._linear(width, 4 * width), self._linear(4 * width, width)
        first_norm, second_norm = self._layer_norm(width), self._layer_norm(width)

        def layer(x: Tensor, mask: Tensor) -> Tensor:
            split = [
                each(x).reshape(1, -1, heads, width // heads).permute(0, 2, 1, 3)
                for each in projections
            ]
            attended = functional.scaled_dot_product_attention(*split, mask)
            x = first_norm(x + merge(attended.permute(0, 2, 1, 3).reshape(1, -1, width)))
            return second_norm(x + down(functional.gelu(up(x))))

        return layer


WORKLOADS: dict[str, Callable[[str], Workload]] = {
    "matmul_bfloat16": lambda device: Maker(device, torch.bfloat16).matmul(),
    "matmul_float32": lambda device: Maker(device, torch.float32).matmul(),
    "matmul_tf32": lambda device: Maker(device, torch.float32).matmul(allows_tf32=True),
    "elementwise": lambda device: Maker(device, torch.float32).elementwise(),
    "softmax": lambda device: Maker(device, torch.float32).softmax(),
    "resnet50": lambda device: Maker(device, torch.float32).resnet50(),
    "minilm": lambda device: Maker(device, torch.float32).minilm(),
}
