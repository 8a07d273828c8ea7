"""Jobs as a server lists them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from tenon._api import Message
from tenon._connection import Connection

_PAGE = 1000  # See ListRequest.limit.


@dataclass(frozen=True)
class JobRecord:
    """`kind` and `state` are the words that `tenon jobs` prints."""

    id: str
    kind: str
    state: str
    name: str
    tags: dict[str, str]
    submitted: datetime
    finished: datetime | None
    differs: bool  # Whether it is done, and found outputs to be wrong.
    runner: str
    submitter: str
    waiting: str
    parent: str
    target: str
    median_ms: float | None  # For a benchmark that gave a time.

    @classmethod
    def of(cls, job: Message) -> Self:
        return cls(
            job.id,
            _word(job, "kind"),
            _word(job, "state"),
            job.name,
            dict(job.tags),
            _time(job.submit_time_ms),
            _time(job.finish_time_ms) if job.finish_time_ms else None,
            job.differs,
            job.runner,
            job.submitter,
            job.waiting,
            job.parent,
            job.target,
            job.median_ms or None,
        )


def list_jobs(connection: Connection, request: Message, limit: int) -> list[JobRecord]:
    jobs: list[JobRecord] = []
    while len(jobs) < limit:
        request.limit = min(limit - len(jobs), _PAGE)
        page = connection.jobs(request)
        jobs += map(JobRecord.of, page)
        if len(page) < request.limit:
            break
        request.before = page[-1].id
    return jobs


def _word(job: Message, field: str) -> str:
    """Empty for a value that is newer than this client."""
    values = job.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    value = values.get(getattr(job, field))
    return str(value.name).rpartition("_")[2].lower() if value else ""


def _time(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
