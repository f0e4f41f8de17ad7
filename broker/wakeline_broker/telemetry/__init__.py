"""Metrics and probes, as ASGI routes."""

from wakeline_broker.telemetry.http_routes import routes

__all__ = ["routes"]
