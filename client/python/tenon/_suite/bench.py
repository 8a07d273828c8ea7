"""Times a suite's cases, each with every combination of a sweep's values."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tenon._api import Message, v1
from tenon._blobs import FilePath
from tenon._connection import Connection
from tenon._errors import Error, InputError, NoAnswerError, UnsupportedError
from tenon._options import Options
from tenon._request import Request
from tenon._results import Timing
from tenon._suite.cases import Case, read_data_set
from tenon._suite.settings import apply_settings
from tenon._suite.sweep import Variant, fan_out
from tenon._suite.timing_report import TimedCase, TimingReport, read_timings
from tenon._tensors import Arrays

# From a case, the inputs of its data set if it has one, and its options.
MakeRequest = Callable[[Case, Arrays | None, Options], Request]


def time_suite(
    connection: Connection,
    cases: Sequence[Case],
    variants: Sequence[Variant],
    baseline: FilePath | TimingReport | None,
    make_request: MakeRequest,
) -> TimingReport:
    earlier = {} if baseline is None else read_timings(baseline)
    # A data set has sizes of its own, so a sweep of sizes does without.
    takes_data = all(
        each.options.get("dims") == variants[0].options.get("dims") for each in variants
    )
    outages: list[Error] = []  # A server that has been given up is not waited for again.

    def perform(trial: tuple[Case, Variant]) -> TimedCase:
        case, variant = trial
        timed = TimedCase(case.name, variant.target, variant.settings, variant.options)
        start = time.monotonic()
        try:
            if outages:
                raise outages[0]
            if case.folder is not None:
                options, known = apply_settings(case.folder, timed.target, timed.options)
                timed = replace(timed, options=options, known_failure=known)
            request = _request_of(case, timed.options, make_request, takes_data=takes_data)
            timing = _time(request, earlier.get(timed.key, v1.Baseline()))
            timed = replace(
                timed, timing=timing, is_new=baseline is not None and not timing.baseline
            )
        except Error as error:
            timed = replace(timed, error=error)
            if isinstance(error, NoAnswerError):
                outages.append(error)
        return replace(timed, seconds=time.monotonic() - start)

    trials = [(case, variant) for case in cases for variant in variants]
    has_timeout = any(variant.options.get("timeout") for variant in variants)
    return TimingReport(fan_out(connection, perform, trials, has_timeout=has_timeout))


def _request_of(
    case: Case, options: Options, make_request: MakeRequest, *, takes_data: bool
) -> Request:
    if not (case.data_sets and takes_data):
        return make_request(case, None, options)
    if "expected" in options:
        raise InputError(f"the folder brings its own outputs; to give expected, name {case.model}")
    folder = case.data_sets[0]
    checks = not options.get("no_check") and any(folder.glob("output_*.pb"))
    inputs, expected = read_data_set(case.model, folder, has_outputs=checks)
    return make_request(case, inputs, options | Options(expected=expected))


def _time(request: Request, baseline: Message) -> Timing:
    timing: Timing = request.with_baseline(baseline).perform()
    if baseline.digest and timing.baseline is None:
        raise UnsupportedError("this server compares with no baseline; upgrade it")
    artifact = request.source.artifact
    return timing if timing.artifact else replace(timing, artifact=(artifact.digest, artifact.size))
