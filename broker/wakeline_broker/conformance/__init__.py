"""Checks that a worker program, in any language, does the protocol's duties."""

from wakeline_broker.conformance.checks import DUTIES
from wakeline_broker.conformance.program import CannotRun
from wakeline_broker.conformance.runner import Finding, check
from wakeline_broker.conformance.sandbox import PATIENCE

__all__ = ["DUTIES", "PATIENCE", "CannotRun", "Finding", "check"]
