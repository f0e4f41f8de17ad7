"""The manual agrees with itself and with the code."""

import inspect
import re
import runpy
from pathlib import Path

import wakeline
from wakeline import App, Retry, codec
from wakeline.client import schedules
from wakeline.client.enqueueing import dependencies
from wakeline.client.workflows import builder
from wakeline.declarations import definitions
from wakeline.worker import options
from wakeline.worker.observing import deliveries
from wakeline.worker.process import main
from wakeline_broker.access import token_file
from wakeline_broker.core import isolation, limits, retry
from wakeline_protocol import cron

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
KIB, MIB = 2**10, 2**20
YEAR = 365.25 * 86400


def links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def settings(heading):
    """The first two columns of the table under a heading."""
    section = (DOCS / "reference/settings.md").read_text().split(f"\n## {heading}\n")[1]
    return dict(re.findall(r"^\| (.*?) \| (.*?) \|", section.split("\n## ")[0], re.M)[1:])


def default(function, parameter):
    return inspect.signature(function).parameters[parameter].default


def test_every_link_leads_to_a_file_and_a_heading():
    patterns = ("*.md", "docs/**/*.md", "examples/*.md", "worker_sdk/*/*.md")
    pages = [page for pattern in patterns for page in ROOT.glob(pattern)]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in pages
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert pages
    assert broken == []


def test_the_contents_list_every_page():
    listed = {target for target, _ in links(DOCS / "README.md")}
    assert {page.resolve() for page in DOCS.rglob("*.md")} - listed == {DOCS / "README.md"}


def test_every_guarantee_names_tests_that_exist():
    _, *guarantees = (DOCS / "guarantees.md").read_text().split("\n- ")
    assert guarantees
    for guarantee in guarantees:
        tests = re.findall(r"\[(test_\w+)\]\((\S+\.py)\)", guarantee)
        assert len(tests) == guarantee.count("\n  - ") > 0, guarantee
        for name, path in tests:
            assert f"def {name}(" in (DOCS / path).read_text(), f"{path} has no {name}"


def test_the_sdk_reference_has_every_public_name():
    rows = re.findall(r"^(?:\|.*|`App\()", (DOCS / "reference/sdk.md").read_text(), re.M)
    assert set(wakeline.__all__) - set(re.findall(r"`(\w+)", "\n".join(rows))) == set()


def test_the_state_diagram_is_current():
    diagram = runpy.run_path(ROOT / "scripts/state_diagram.py")["diagram"]()
    assert diagram in (DOCS / "architecture.md").read_text(), "run make diagram"


def test_the_command_reference_is_current():
    page = runpy.run_path(ROOT / "scripts/cli_reference.py")["page"]()
    assert page == (DOCS / "reference/cli.md").read_text(), "run make reference"


def test_the_figures_of_defaults_and_limits_are_the_codes():
    def policy(each):
        return [each.attempts, each.backoff, each.max_backoff]

    actual = {
        "A job's retries": policy(retry.JOB_RETRY),
        "Lease expiries [while alone](../guides/crashing-jobs.md) before dead-lettering": [
            isolation.STRIKES
        ],
        "A delivery's timeout": [default(App.observer, "timeout")],
        "A delivery's retries": policy(retry.DELIVERY_RETRY),
        "An app's patience with an absent broker": [default(App, "patience")],
        "Payload, output, checkpoint": [limits.CONTENT_BYTES / MIB],
        "Payload or output before compression": [codec.MAX_EXPANDED_BYTES / MIB],
        "Failure detail": [limits.FAILURE_BYTES / KIB],
        "Progress message": [limits.PROGRESS_BYTES / KIB],
        "Names, queues, keys, tags, worker and observer ids": [limits.LABEL_BYTES],
        "Tags on a job": [limits.TAGS],
        "Headers on a job": [limits.HEADERS, limits.HEADER_BYTES],
        "Priority": [-limits.PRIORITY, limits.PRIORITY],
        "Attempts in a retry policy": [limits.ATTEMPTS],
        "Durations": [limits.SECONDS / YEAR],
        "Slots of a worker": [limits.SLOTS],
        "Worker processes": [main.MAX_PROCESSES],
        "Names, and queues, that one worker lists": [limits.DECLARATIONS],
        "Schedules that one app declares": [definitions.MAX_SCHEDULES],
        "A queue's concurrency and per-key limits": [1, limits.COUNT],
        "A queue's weight": [1, options.MAX_WEIGHT],
        "A schedule's interval": [schedules.MIN_EVERY_SECONDS],
        "A cron expression": [cron._MAX_LENGTH],
        "Parents of a job": [limits.PARENTS, dependencies.PARENT_BYTES],
        "One workflow": [builder.MAX_STEPS, builder.MAX_EDGES, builder.MAX_BYTES / MIB],
        "Stuck deliveries of one observer in one worker": [deliveries._MOST_RUNNING],
        "Queues of a token": [token_file.QUEUES],
        "One gRPC message": [4, limits.BATCH],
    }
    rows = settings("Defaults") | settings("Limits")
    figures = {row: re.findall(r"(?<![\w-])-?\d[\d,]*(?:\.\d+)?", rows[row]) for row in actual}
    assert {row: [float(n.replace(",", "")) for n in figures[row]] for row in actual} == actual
    assert policy(Retry()) == policy(retry.JOB_RETRY)
