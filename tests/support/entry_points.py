"""Lets PyTorch find the backend of a client that is not installed."""

import sys
import tomllib
from pathlib import Path


def publish_entry_points(folder: Path) -> None:
    """Writes those of pyproject.toml as an installer would, and puts `folder` on the path."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    record = folder / "tenon_client-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 0\n"
    )
    with (record / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{k} = {v}" for k, v in points.items()), sep="\n", file=file)
    sys.path.append(str(folder))
