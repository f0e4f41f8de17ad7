"""What it costs to get from one job to the next: short jobs, an ordered key, and a chain."""
