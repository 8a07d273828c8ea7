"""A job that is ready to submit."""

from dataclasses import dataclass
from typing import Any

from tenon._api import Message
from tenon._blobs import Blobs
from tenon._connection import Connection
from tenon._errors import Error, error_of
from tenon._options import Kind, Options, job_spec
from tenon._results import CheckReport, Outputs, Timing
from tenon._sources import Source
from tenon._tensors import Arrays, decode_tensor
from tenon.te._nodes import with_excerpt


@dataclass(frozen=True)
class Request:
    """The server must have the blobs of `source`."""

    connection: Connection
    kind: Kind
    source: Source
    inputs: Arrays
    options: Options
    against: Message = None  # For a benchmark: the artifact of a second model.

    def upload(self) -> Message:
        """Sends what the server lacks of the tensors, and returns the JobSpec."""
        blobs = Blobs()
        spec = job_spec(self.kind, self.source, self.inputs, self.options, blobs)
        if self.against is not None:
            spec.against_artifact.CopyFrom(self.against)
        self.connection.upload(blobs)
        return spec

    def outcome(self, last_event: Message) -> Any:
        """What the job gave: for a compile, its CompileResult."""
        if last_event.HasField("error"):
            raise error_of(last_event.error.code, with_excerpt(last_event.error.message))
        execution = last_event.result.execution
        match self.kind:
            case "compile":
                return last_event.result.compile
            case "check":
                return CheckReport.of(last_event.job, execution)
            case "bench" if not execution.HasField("bench"):
                wrong = ", ".join(each.name for each in execution.check.outputs if not each.passed)
                raise Error(f"the outputs are wrong ({wrong}), so no time counts; see check()")
            case "bench":
                return Timing.of(last_event.job, execution)
        download = self.connection.download
        arrays = {each.name: decode_tensor(each.tensor, download) for each in execution.outputs}
        return Outputs.of(arrays, execution)

    def perform(self) -> Any:
        return self.outcome(self.connection.submit_and_wait(self.upload()))
