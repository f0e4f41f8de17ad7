"""The manual agrees with itself and with the code."""

import re
import runpy
from pathlib import Path

from wakeline import Retry
from wakeline_broker.core.retry import JOB_RETRY

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def links(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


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


def test_the_state_diagram_is_current():
    diagram = runpy.run_path(ROOT / "scripts/state_diagram.py")["diagram"]()
    assert diagram in (DOCS / "architecture.md").read_text(), "run make diagram"


def test_the_generated_reference_is_current():
    pages = runpy.run_path(ROOT / "scripts/reference.py")["pages"]()
    assert {page.name for page in pages} == {"cli.md", "sdk.md", "settings.md"}
    for page, text in pages.items():
        assert text == page.read_text(), "run make reference"


def test_the_sdks_default_retries_are_the_brokers_which_the_manual_gives():
    for field in ("attempts", "backoff", "max_backoff"):
        assert getattr(Retry(), field) == getattr(JOB_RETRY, field)
