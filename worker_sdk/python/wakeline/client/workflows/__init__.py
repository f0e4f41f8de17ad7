"""Named graphs of jobs: building one, sending it, and following it."""
