"""How a job ended, and the call that asks that of many jobs at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeVar

from wakeline.client.jobs.failures import JobCancelled, JobFailed
from wakeline.client.jobs.parents import read_output
from wakeline.records.jobs import JobStatus
from wakeline.transport.polling import Poller
from wakeline.transport.rpc import Rpc
from wakeline.v1.job_pb2 import Job, WaitJobResponse, WatchJobsRequest, WatchJobsResponse
from wakeline.v1.types_pb2 import STATE_CANCELLED, STATE_SUCCEEDED, Content

T = TypeVar("T")

MOST_WATCHED = 1000


class Ending(NamedTuple):
    output: Content
    unsuccessful: Job | None

    @classmethod
    def of(cls, response: WaitJobResponse) -> Self:
        return cls(response.output, None if response.job.state == STATE_SUCCEEDED else response.job)

    def result(self, decode: Callable[[bytes, str, str], T]) -> T:
        if (job := self.unsuccessful) is None:
            return read_output(self.output, decode)
        error = JobCancelled if job.state == STATE_CANCELLED else JobFailed
        raise error(JobStatus.from_proto(job))


def watch(poller: Poller, ids: Sequence[str], seconds: float = 0) -> Rpc[WatchJobsResponse]:
    request = WatchJobsRequest(ids=ids, wait_seconds=min(poller.left(), seconds))
    return poller.rpc(lambda s: s.jobs.WatchJobs, request)


def endings_in(response: WatchJobsResponse, ids: Sequence[str]) -> dict[str, Ending]:
    return {
        ids[each.index]: Ending(each.output, each.job if each.HasField("job") else None)
        for each in response.ended
    }
