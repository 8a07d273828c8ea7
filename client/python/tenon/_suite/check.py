"""Runs a suite's cases side by side."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from google.protobuf.message import DecodeError

from tenon._api import v1
from tenon._blobs import FilePath
from tenon._connection import Connection
from tenon._errors import Error, InputError, NoAnswerError
from tenon._options import Options, named_keep, patterns_of
from tenon._request import Request
from tenon._results import CheckReport
from tenon._sources import Source, read_source
from tenon._suite.cases import Case, read_data_set
from tenon._suite.report import Baseline, CaseResult, SuiteReport, read_baseline
from tenon._suite.settings import apply_settings
from tenon._suite.sweep import Variant, fan_out, name_with
from tenon._tensors import Arrays


@dataclass(frozen=True)
class _Trial:
    """One case on one target."""

    case: Case
    target: str
    options: Options
    known_failure: str = ""
    error: Error | None = None  # In its settings.


def check_suite(
    connection: Connection,
    cases: Sequence[Case],
    variants: Sequence[Variant],
    baseline: FilePath | SuiteReport | None,
) -> SuiteReport:
    before = None if baseline is None else read_baseline(baseline)
    trials = list(_trials(cases, variants))
    has_timeout = any(trial.options.get("timeout") for trial in trials)
    outages: list[Error] = []

    def perform(trial: _Trial) -> CaseResult:
        return _run(connection, trial, before, outages)

    return SuiteReport(fan_out(connection, perform, trials, has_timeout=has_timeout))


def _trials(cases: Sequence[Case], variants: Sequence[Variant]) -> Iterator[_Trial]:
    pairs = [(variant, case) for variant in variants for case in cases]
    for number, (variant, found) in enumerate(pairs, start=1):
        own, target = variant.options.copy(), variant.target
        case = replace(found, name=name_with(found.name, variant.settings))
        if own.get("shrink") is not None and len(pairs) > 1:
            # The number keeps apart names that differ only in what a file's name should not have.
            name = re.sub(r"[^A-Za-z0-9-]", "_", f"{number}-{case.name}-{target}"[:100])
            own["shrink"] = Path(own["shrink"], name)
        yield _with_settings(_Trial(case, target, own))


def _with_settings(trial: _Trial) -> _Trial:
    if trial.case.folder is None:
        return trial
    try:
        options, known_failure = apply_settings(trial.case.folder, trial.target, trial.options)
    except InputError as error:
        return replace(trial, error=error)
    if known_failure and "shrink" not in options:
        options = options | Options(no_divergence=True)
    return replace(trial, options=options, known_failure=known_failure)


def _run(
    connection: Connection, trial: _Trial, baseline: Baseline | None, outages: list[Error]
) -> CaseResult:
    """A server that has been given up, as `outages` records, is not waited for again."""
    case, options, target = trial.case, trial.options, trial.target
    start = time.monotonic()
    checks: list[CheckReport] = []
    error = trial.error or next(iter(outages), None)
    try:
        if error is None:
            source = read_source(case.model, options.get("meta"), options.get("kernels", {}))
            target = _compiled_targets(source) or target
            checks += _checks(connection, case, source, options)  # It keeps those before an error.
    except Error as raised:
        error = raised
        if isinstance(raised, NoAnswerError):
            outages.append(raised)
    before = None if baseline is None else baseline.get((case.name, target), "")
    seconds = time.monotonic() - start
    return CaseResult(case.name, target, tuple(checks), error, seconds, trial.known_failure, before)


def _compiled_targets(source: Source) -> str:
    if source.artifact is None:
        return ""
    try:
        manifest = v1.Manifest.FromString(bytes(source.blobs.get(source.artifact.digest, b"")))
    except DecodeError:
        return ""  # The server says what is wrong with it.
    return ", ".join(manifest.targets.targets)


def _checks(
    connection: Connection, case: Case, source: Source, options: Options
) -> Iterator[CheckReport]:
    if case.data_sets and "expected" in options:
        raise InputError(f"the folder brings its own outputs; to give expected, name {case.model}")
    options = options.copy()
    has_outputs = "against" not in options

    def read(folder: Path) -> tuple[Arrays, Arrays]:
        return read_data_set(case.model, folder, has_outputs=has_outputs)

    folders: Sequence[Path | None] = case.data_sets or (None,)
    for folder in folders:
        inputs: Arrays = ()
        if folder is not None:
            inputs, options["expected"] = read(folder)
        # The first check gives the layers and the nodes to keep of them all.
        patterns = patterns_of(options.get("keep"))
        more = case.data_sets[1:] if options.get("layers") or "auto" in patterns else ()
        request = Request(connection, "check", source, inputs, options.copy())
        report = replace(request, data_sets=[*map(read, more)]).prepared().perform()
        options["layers"] = False
        if report.keep is not None:
            options["keep"] = [*named_keep(options), *report.keep.nodes]
        yield report
        if report.first_divergence is not None:  # Only the first of a case is looked into.
            options["no_divergence"] = True
