"""DBOS inside its caller and with no queue, which is its fastest way. Prints its figures.

Arguments: URL JOBS SIGNALS.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from dbos import DBOS

from benchmarks.durable import method

THREADS = (2, 8, 20)
"""It gets the best of these."""


def echo(number: int) -> int:
    return number


def main(url: str, jobs: int, signals: int) -> None:
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    recorded_echo = DBOS.step()(echo)

    def add_up(calls: int) -> int:
        return sum(recorded_echo(number) for number in range(calls))

    def listen() -> float:
        sent: float = DBOS.recv("go", timeout_seconds=60)
        return time.time() - sent

    adding, listening = DBOS.workflow()(add_up), DBOS.workflow()(listen)

    def rate(count: int, calls: int, threads: int) -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            if set(pool.map(adding, [calls] * count)) != {sum(range(calls))}:
                raise RuntimeError("a workflow gave the wrong sum")
        return count * calls / (time.perf_counter() - started)

    delays = []
    DBOS.launch()
    rate(1, method.CALLS, 1)
    serial = rate(1, jobs, 1)
    together = max(rate(jobs, method.CALLS, threads) for threads in THREADS)
    for _ in range(signals):
        handle = DBOS.start_workflow(listening)
        time.sleep(method.SIGNAL_GAP)
        DBOS.send(handle.workflow_id, time.time(), "go")
        delays.append(handle.get_result() * 1000)
    DBOS.destroy()
    figures = {method.TOGETHER: together, method.SERIAL: serial, method.SIGNAL: median(delays)}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
