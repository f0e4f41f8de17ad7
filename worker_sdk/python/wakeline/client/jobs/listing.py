"""Lists the jobs that match a filter."""

from wakeline.client.jobs.filters import Filter, check_filter
from wakeline.records.jobs import JobStatus
from wakeline.transport.connection import Connection
from wakeline.transport.paging import Listing
from wakeline.v1 import job_pb2

_JOBS_PER_PAGE = 500


def list_jobs(connection: Connection, filter: Filter, *, oldest_first: bool) -> Listing[JobStatus]:
    wanted = check_filter(filter)
    return Listing(
        lambda cursor: connection.rpc(
            lambda stubs: stubs.jobs.ListJobs,
            job_pb2.ListJobsRequest(
                filter=wanted, limit=_JOBS_PER_PAGE, cursor=cursor, oldest_first=oldest_first
            ),
        ),
        lambda page: map(JobStatus.from_proto, page.jobs),
    )
