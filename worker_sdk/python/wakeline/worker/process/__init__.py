"""A worker as a whole process: signals, probes, and the supervisor of several."""
