"""A case's tenon.json."""

import json
import math
import re
from pathlib import Path
from typing import Any

from tenon._blobs import read_file
from tenon._errors import InputError
from tenon._options import Options

_KEYS = ("rtol", "atol", "dims", "timeout", "known_failure")
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
_SPAN = r"([\d.]+)(ns|us|ms|s|m|h|d|$)"
# A comment, or a string, in which there is none.
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def apply_settings(folder: Path, target: str, options: Options) -> tuple[Options, str]:
    """Returns the options with the settings that they leave open, and any known failure."""
    path = folder / "tenon.json"
    if not path.exists():
        return options, ""
    data = bytes(read_file(path))
    try:
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", data.decode("utf-8-sig"))
        return _apply(_for_target(json.loads(text), target), target, options)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: {error}") from error


def _entry_for(by_target: dict[str, Any], target: str) -> Any:
    """That of the whole target, or else of its kind."""
    return by_target.get(target, by_target.get(target.partition(" ")[0]))


def _for_target(settings: Any, target: str) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise ValueError("it must hold an object")
    own = _entry_for(settings.pop("targets", {}), target) or {}
    dims = [each.get("dims", {}) for each in (settings, own)]
    if not all(isinstance(each, dict) for each in dims):
        raise ValueError('dims: it must be an object, such as {"batch": 1}')
    return {**settings, **own, "dims": dims[0] | dims[1]}


def _apply(settings: dict[str, Any], target: str, options: Options) -> tuple[Options, str]:
    for key in settings.keys() - _KEYS:
        raise ValueError(
            f"{key}: there is no such setting; there are {', '.join(_KEYS)} and targets"
        )
    merged = Options()
    if "rtol" in settings:
        merged["rtol"] = _tolerance("rtol", settings["rtol"])
    if "atol" in settings:
        merged["atol"] = _tolerance("atol", settings["atol"])
    if "timeout" in settings:
        merged["timeout"] = _seconds(str(settings["timeout"]))
    merged |= options
    if dims := {name: _dimension(name, size) for name, size in settings["dims"].items()}:
        merged["dims"] = {**dims, **options.get("dims", {})}
    reason = settings.get("known_failure")
    reason = _entry_for(reason, target) if isinstance(reason, dict) else reason
    if not isinstance(reason, str | None):
        raise ValueError("known_failure: it must be a text that gives the reason")
    return merged, reason or ""


def _dimension(name: str, value: object) -> int | tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:\.\.(\d+))?", str(value))
    if match is None:
        raise ValueError(f'dims: "{name}={value}" is not of the form NAME=8 or NAME=1..512')
    return int(match[1]) if match[2] is None else (int(match[1]), int(match[2]))


def _tolerance(key: str, value: object) -> float:
    if not 0 <= (tolerance := float(str(value))) < math.inf:
        raise ValueError(f"{key}: {value} is not a number of at least 0")
    return tolerance


def _seconds(text: str) -> float:
    seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_SPAN, text))
    if re.sub(_SPAN, "", text) or seconds <= 0:
        raise ValueError(f'timeout: "{text}" is not a positive time, such as 90s or 1h30m')
    return seconds
