"""OpenTelemetry traces. Nothing of it is imported until the application has set a provider."""

import sys

from wakeline.tracing.headers import HEADERS, context_in

__all__ = ["HEADERS", "context_in", "current_context", "is_on"]


def is_on() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    # Another thread may be half-way through importing it.
    if trace is None or not hasattr(trace, "get_tracer_provider"):
        return False
    idle = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
    return not isinstance(trace.get_tracer_provider(), idle)


def current_context() -> dict[str, str]:
    """The headers that name the current span, if there is one."""
    if not is_on():
        return {}
    from wakeline.tracing.spans import headers_of

    return headers_of(None)
