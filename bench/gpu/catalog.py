"""What the GPU benchmark measures. It needs no PyTorch, which takes seconds to import."""

from dataclasses import dataclass

ENGINES = ("tenon", "eager", "compiled")


@dataclass(frozen=True)
class Workload:
    model: str  # A key of workloads.MODELS.
    dtype: str
    sizes: tuple[int, ...]  # The model's arguments.
    allows_tf32: bool = False

    @property
    def is_network(self) -> bool:
        return self.model in ("resnet", "encoder", "decoder")

    @property
    def is_bound_by_memory(self) -> bool:
        return self.model in ("elementwise", "softmax", "column_sums")

    @property
    def tolerance(self) -> float:
        """An element's error may be this share of its magnitude plus the outputs' RMS."""
        if self.dtype == "float32" and not self.allows_tf32:
            return 1e-3
        return 5e-2 if self.is_network else 2e-2


_VARIANTS = (("float32", 1), ("float16", 1), ("float16", 32))

WORKLOADS = {
    "matmul_bfloat16": Workload("matmul", "bfloat16", (4096,)),
    "matmul_float32": Workload("matmul", "float32", (4096,)),
    "matmul_tf32": Workload("matmul", "float32", (4096,), allows_tf32=True),
    "elementwise": Workload("elementwise", "float32", (16384, 4096)),
    "softmax": Workload("softmax", "float32", (16384, 4096)),
    "column_sums": Workload("column_sums", "float32", (65536, 512)),
    "attention_16x128": Workload("attention", "float16", (4, 16, 4096, 128)),
    "attention_32x64": Workload("attention", "float16", (4, 32, 4096, 64)),
    **{
        f"resnet50_{dtype}_b{batch}": Workload("resnet", dtype, (batch, 224, 64, 3, 4, 6, 3))
        for dtype, batch in _VARIANTS
    },
    **{
        f"minilm_{dtype}_b{batch}": Workload("encoder", dtype, (batch, 128, 6, 12, 32, 30522))
        for dtype, batch in _VARIANTS
    },
    "smollm2_float16": Workload("decoder", "float16", (128, 30, 9, 3, 64, 1536, 49152)),
}
