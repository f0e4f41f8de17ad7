"""The W3C headers that carry a trace from an enqueue to its attempts."""

from collections.abc import Mapping

from wakeline_protocol import bounds

HEADERS = bounds.TRACE_HEADERS
# W3C asks that this much be passed on. With both headers within it, a job's bound holds.
_LONGEST = {"traceparent": 255, "tracestate": 512}


def context_in(headers: Mapping[str, str]) -> dict[str, str]:
    """The trace headers that can travel with a job. A trace is never a reason to refuse one."""
    return {
        name: value
        for name, longest in _LONGEST.items()
        if (value := headers.get(name))
        and len(value) <= longest
        and value.isascii()
        and value.isprintable()
    }
