"""Calls of a model whose state stays on a runner."""

from collections.abc import Callable, Mapping
from typing import Self

from tenon._api import Message, v1
from tenon._blobs import Blobs
from tenon._request import Request
from tenon._results import Outputs
from tenon._sequences import unpack
from tenon._tensors import AnyArray, Array, decode_tensor, encode_named

# From the arguments of `run` to the inputs by name.
Binder = Callable[
    [tuple[AnyArray | Mapping[str, AnyArray], ...], Mapping[str, AnyArray]], dict[str, AnyArray]
]


class Session:
    """It ends with `close` or a `with` block. Calls from several threads take turns.

    After an InputError it goes on, with the state that it had. Once it has lost its runner or its
    server, or has been idle for too long, every call raises FarmError: nothing is tried again.
    """

    def __init__(self, request: Request, bind: Binder) -> None:
        self._request = request
        self._bind = bind
        self._stream = request.open()
        self.job: str = self._stream.opened.job
        self.runner: str = self._stream.opened.placement.runner

    def __repr__(self) -> str:
        return f"<tenon.Session {self.job} on {self.runner}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the state."""
        self._stream.close()

    def run(self, /, *ordered: AnyArray | Mapping[str, AnyArray], **named: AnyArray) -> Outputs:
        """As `Model.run`, less the state. A state that is given replaces the session's."""
        blobs = Blobs()
        request = v1.SessionRequest(
            call={"inputs": encode_named(self._bind(ordered, named), blobs)}
        )
        if blobs:
            self._stream.check_open()
            self._request.bounded().upload(blobs)
        return Outputs.of(unpack(self._fetch(request)), self._stream.opened.placement)

    def state(self) -> dict[str, Array]:
        """By the names of its inputs, so that another session's first call can take it."""
        return self._fetch(v1.SessionRequest(read_state={}))

    def reset(self) -> None:
        """Empties the state."""
        self._stream.ask(v1.SessionRequest(reset={}))

    def _fetch(self, request: Message) -> dict[str, Array]:
        tensors = self._stream.ask(request).tensors
        download = self._request.bounded().download
        return {each.name: decode_tensor(each.tensor, download) for each in tensors}
