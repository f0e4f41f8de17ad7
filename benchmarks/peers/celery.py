"""Celery with late acknowledgement and no results.

Arguments: URL load JOBS, or URL work CHILDREN.

With no children it uses the solo pool, and otherwise the prefork pool.
"""

import sys

from celery import Celery

from benchmarks import probe


def noop(text: str) -> None:
    probe.count()


def main(url: str, command: str, count: str) -> None:
    app = Celery("benchmark", broker=url)
    app.conf.update(
        task_acks_late=True,
        task_ignore_result=True,
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    task = app.task(name="noop")(noop)
    if command == "load":
        with app.producer_or_acquire() as producer:
            for number in range(int(count)):
                task.apply_async((probe.text(number),), producer=producer)
    else:
        app.Worker(
            hostname="benchmark@localhost",
            pool_cls="prefork" if int(count) else "solo",
            concurrency=int(count) or 1,
            loglevel="ERROR",
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
