"""What the client raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from tenon._flags import in_python_words


class Error(Exception):
    """Any failure."""


class InputError(Error, ValueError):
    """The input is at fault, as when the `tenon` command exits with 2."""


class UnsupportedError(InputError):
    """The input is valid, and needs something that Tenon does not have."""

    # Whether the model may yet be supported, once the values of its small inputs are given.
    needs_inputs: bool = False


class FarmError(Error):
    """The farm is at fault or the job died, as when the `tenon` command exits with 3."""


class NoAnswerError(FarmError):
    """The server did not answer in time, or stayed away."""


class MissingBlobError(FarmError):
    """The server lacks a blob that a call names. It may evict any that no live job needs."""


# By gRPC's code: INVALID_ARGUMENT, OUT_OF_RANGE and UNIMPLEMENTED.
_INPUT_FAULTS: dict[int, type[Error]] = {3: InputError, 11: InputError, 12: UnsupportedError}


def error_of(code: int, message: str, needs_inputs: bool = False) -> Error:
    error = _INPUT_FAULTS.get(code, FarmError)(in_python_words(message))
    if isinstance(error, UnsupportedError):
        error.needs_inputs = needs_inputs
    return error


@contextmanager
def blaming_files() -> Iterator[None]:
    """Turns a failure to read or write a user's file into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
