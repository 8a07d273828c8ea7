"""What a suite is given, and the table that it gives back."""

import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from tests.support.farm import Farm, start_farm
from tests.support.models.agreement import REAL_MODEL_TOLERANCE, save_tensors
from tests.support.models.catalog import MODELS
from tests.support.models.inputs import Tensors, inputs_for

# The models that are measured: a title, and a name in the catalog.
_MEASURED = {
    "ResNet-18": "resnet18-torchscript",
    "ResNet-50": "resnet50-torchscript",
    "MobileNetV2": "mobilenetv2",
    "MiniLM-L6, 128 tokens": "minilm-xenova",
}


@dataclass(frozen=True)
class Workload:
    title: str
    model: Path
    inputs: Tensors
    inputs_file: Path
    artifact: Path | None = None  # What Tenon runs, if not a compile for these inputs.
    tolerance: float = REAL_MODEL_TOLERANCE


@dataclass(frozen=True)
class Setting:
    """An empty folder, and what ./dev has built and fetched."""

    scratch: Path

    @property
    def programs(self) -> Path:
        return Path(os.environ["TENON_BIN"])

    def cold_farm(self, name: str = "farm") -> AbstractContextManager[Farm]:
        return start_farm(self.programs, self.scratch / name)

    def workloads(self) -> list[Workload]:
        return [self.workload(title) for title in _MEASURED]

    def workload(self, title: str) -> Workload:
        name = _MEASURED[title]
        inputs = inputs_for(MODELS[name])
        model = Path(os.environ["TENON_MODELS"], name, "model.onnx")
        return Workload(title, model, inputs, save_tensors(self.scratch / f"{name}.npz", inputs))

    def custom(self, title: str, model: onnx.ModelProto, inputs: Tensors) -> Workload:
        path = (self.scratch / re.sub(r"\W+", "-", title)).with_suffix(".onnx")
        onnx.save(model, path)
        return Workload(title, path, inputs, save_tensors(path.with_suffix(".npz"), inputs))


@dataclass
class Table:
    """Prints as Markdown."""

    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells])

    def __str__(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"{table}\n\n{'; '.join(sorted(self.notes))}" if self.notes else table
