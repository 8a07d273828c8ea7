"""The benchmark's models, in PyTorch, with random weights."""

# PyTorch is not installed where the linters run.
# mypy: allow-subclassing-any

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.gpu.catalog import Workload

Model = tuple[nn.Module, list[Tensor]]  # With its inputs.


class _Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def _matmul(side: int) -> Model:
    return _Function(torch.matmul), [torch.randn(side, side) for _ in "ab"]


def _elementwise(*shape: int) -> Model:
    return _Function(lambda a, b: functional.relu(a + b)), [torch.randn(shape) for _ in "ab"]


def _softmax(*shape: int) -> Model:
    return _Function(lambda x: functional.softmax(x, -1)), [torch.randn(shape)]


def _column_sums(*shape: int) -> Model:
    return _Function(lambda x: x.sum((0,))), [torch.randn(shape)]


def _attention(*shape: int) -> Model:
    """The shape is of the batch, the heads, the positions and a head."""
    attend = _Function(functional.scaled_dot_product_attention)
    return attend, [torch.randn(shape) for _ in "qkv"]


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            _convolution(inputs, width, 1, 1),
            nn.ReLU(),
            _convolution(width, width, 3, stride),
            nn.ReLU(),
            _convolution(width, 4 * width, 1, 1),
        )
        self.shortcut = (
            nn.Identity() if inputs == 4 * width else _convolution(inputs, 4 * width, 1, stride)
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.branch(x) + self.shortcut(x))


def _resnet(batch: int, side: int, width: int, *stage_blocks: int) -> Model:
    layers = [_convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    channels = width
    for stage, count in enumerate(stage_blocks):
        for block in range(count):
            layers.append(_Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    layers += [_Function(lambda x: x.mean((2, 3))), nn.Linear(channels, 1000)]
    return nn.Sequential(*layers), [torch.randn(batch, 3, side, side)]


class _EncoderLayer(nn.Module):
    def __init__(self, heads: int, head_size: int) -> None:
        super().__init__()
        width = heads * head_size
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in "qkv")
        self.merge = nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        q, k, v = [
            project(x).reshape(batch, tokens, self.heads, -1).permute(0, 2, 1, 3)
            for project in self.projections
        ]
        attended = functional.scaled_dot_product_attention(q, k, v, mask).permute(0, 2, 1, 3)
        x = self.first_norm(x + self.merge(attended.reshape(batch, tokens, width)))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


class _Encoder(nn.Module):
    def __init__(self, tokens: int, layers: int, heads: int, head_size: int, words: int) -> None:
        super().__init__()
        width = heads * head_size
        self.words = nn.Embedding(words, width)
        self.positions = nn.Parameter(torch.empty(tokens, width))
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(_EncoderLayer(heads, head_size) for _ in range(layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.positions)
        for layer in self.layers:
            x = layer(x, mask)
        return x


def _encoder(batch: int, tokens: int, layers: int, heads: int, head_size: int, words: int) -> Model:
    """BERT's architecture, with the last quarter of the tokens masked."""
    mask = torch.zeros(batch, 1, 1, tokens)
    mask[..., 3 * tokens // 4 :] = -1e4
    ids = torch.randint(words, (batch, tokens))
    return _Encoder(tokens, layers, heads, head_size, words), [ids, mask]


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = x.shape[3] // 2
    return x * cos + torch.cat([-x.narrow(3, half, half), x.narrow(3, 0, half)], 3) * sin


class _DecoderLayer(nn.Module):
    def __init__(self, heads: int, groups: int, head_size: int, inner: int) -> None:
        super().__init__()
        width = heads * head_size
        self.projections = nn.ModuleList(
            nn.Linear(width, count * head_size, bias=False) for count in (heads, groups, groups)
        )
        self.merge = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, width, bias=False)
        self.first_norm, self.second_norm = (nn.RMSNorm(width, 1e-5) for _ in range(2))

    def forward(
        self, x: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        _, groups, _, head_size = keys.shape
        normed = self.first_norm(x)
        # With one token, the heads of a group are the rows of one query.
        q, k, v = [each(normed).reshape(1, groups, -1, head_size) for each in self.projections]
        keys, values = torch.cat([keys, _rotate(k, cos, sin)], 2), torch.cat([values, v], 2)
        attended = functional.scaled_dot_product_attention(_rotate(q, cos, sin), keys, values)
        x = x + self.merge(attended.reshape(1, -1))
        normed = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed)), keys, values


class _Decoder(nn.Module):
    def __init__(
        self, layers: int, heads: int, groups: int, head_size: int, inner: int, words: int
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(words, heads * head_size)
        self.layers = nn.ModuleList(
            _DecoderLayer(heads, groups, head_size, inner) for _ in range(layers)
        )
        self.norm = nn.RMSNorm(heads * head_size, 1e-5)

    def forward(self, token: Tensor, cos: Tensor, sin: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """Returns the logits, and then each layer's keys and values with the token's appended."""
        x = self.words(token)
        present = []
        for number, layer in enumerate(self.layers):
            x, keys, values = layer(x, cos, sin, past[2 * number], past[2 * number + 1])
            present += [keys, values]
        return functional.linear(self.norm(x), self.words.weight), *present


def _decoder(
    positions: int, layers: int, heads: int, groups: int, head_size: int, inner: int, words: int
) -> Model:
    """One token of Llama's architecture, with tied embeddings, after `positions` earlier ones."""
    angles = (positions * 1e5 ** (-torch.arange(0, head_size, 2) / head_size)).repeat(2)
    past = [torch.randn(1, groups, positions, head_size) for _ in range(2 * layers)]
    inputs = [torch.randint(words, (1,)), angles.cos(), angles.sin(), *past]
    return _Decoder(layers, heads, groups, head_size, inner, words), inputs


MODELS: dict[str, Callable[..., Model]] = {
    "matmul": _matmul,
    "elementwise": _elementwise,
    "softmax": _softmax,
    "column_sums": _column_sums,
    "attention": _attention,
    "resnet": _resnet,
    "encoder": _encoder,
    "decoder": _decoder,
}


def convert(model: Model, dtype: torch.dtype) -> Model:
    """Changes the module in place."""
    module, inputs = model
    return module.to(dtype), [x.to(dtype) if x.is_floating_point() else x for x in inputs]


def make(workload: Workload, device: str) -> Model:
    """Returns it in float32, with weights and inputs that the workload's dtype holds exactly."""
    torch.manual_seed(0)
    with torch.device(device):
        module, inputs = MODELS[workload.model](*workload.sizes)
    module.eval().requires_grad_(False)
    for name, weight in module.state_dict().items():
        if weight.dim() > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif weight.dim() == 1:
            weight.normal_(float(name.endswith(("weight", "running_var"))), 0.1)
    return convert(convert((module, inputs), getattr(torch, workload.dtype)), torch.float32)
