"""The feed of transitions, its observers, and each job's own timeline."""
