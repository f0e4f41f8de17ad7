"""`wakeline conformance`."""

import asyncio
import signal
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from wakeline.escaping import escape_controls
from wakeline_broker.cli.options import duration, option
from wakeline_broker.cli.terminal import CommandError, UsageError, say
from wakeline_broker.conformance import DUTIES, PATIENCE, CannotRun, Finding, check
from wakeline_broker.server import BrokerError


def conformance(
    *command: str,
    duty: Annotated[
        tuple[str, ...], option("DUTY", f"Check only this duty: {', '.join(DUTIES)}.")
    ] = (),
    drop_hints: Annotated[bool, option("DROP_HINTS", "Let no hint reach the worker.")] = False,
    patience: Annotated[
        float, duration("PATIENCE", "How long to wait for each step.", positive=True)
    ] = PATIENCE,
) -> int:
    """Check that a worker does the protocol's duties.

    Args:
        command: After --, a program that implements the test jobs, with its arguments.
    """
    if not command:
        raise UsageError("the worker's command is missing; write wakeline conformance -- COMMAND")
    for name in duty:
        if name not in DUTIES:
            raise UsageError(f"--duty is {name!r}; it must be one of {', '.join(DUTIES)}")
    duties = [name for name in DUTIES if name in duty or not duty]
    try:
        findings = check(command, duties, drop_hints=drop_hints, patience=patience)
        verdicts = asyncio.run(_print(findings))
    except (CannotRun, BrokerError) as error:
        raise CommandError(error) from None
    except asyncio.CancelledError:
        raise CommandError("stopped before every duty was checked") from None
    skipped = f", {verdicts['skipped']} skipped" if verdicts["skipped"] else ""
    print(f"{verdicts['passed']} passed, {verdicts['FAILED']} failed{skipped}")
    return 1 if verdicts["FAILED"] else 0


async def _print(findings: AsyncGenerator[Finding]) -> Counter[str]:
    """Counts the verdicts."""
    task = asyncio.current_task()
    assert task is not None
    # The workers have sessions of their own, so no signal from the terminal ends them.
    for signum in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
    verdicts = Counter[str]()
    async with aclosing(findings):
        async for finding in findings:
            verdict = "FAILED" if finding.failure else "skipped" if finding.skipped else "passed"
            detail = finding.failure or finding.skipped or DUTIES[finding.duty].summary
            print(f"{verdict:<7} {finding.duty:<11}  {escape_controls(detail)}", flush=True)
            for line in finding.output.splitlines():
                say(f"        | {line}")
            verdicts[verdict] += 1
    return verdicts
