"""What Wakeline and DBOS are both asked to do, and the names of the figures."""

CALLS = 10
"""In each of the jobs that run at once."""
SIGNAL_GAP = 0.1
"""How long a job has waited when its signal is sent."""

TOGETHER = "jobs at once, calls/s"
SERIAL = "one job, calls/s"
SIGNAL = "signal to handler, ms"
