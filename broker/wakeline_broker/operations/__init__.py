"""Each thing that a caller can do, written once. gRPC and the dashboard only translate onto it.

An operation is a function of a `Caller` and plain records, named after the protocol's call:
PauseQueue is `queues.pause_queue`. It checks its permission (`permissions.py`), keeps to the
caller's queues (`scope.py`), validates its arguments, audits what it changes, and takes out of its
answer what the caller may not see (`redaction.py`). It says no by raising `Refusal`.
"""
