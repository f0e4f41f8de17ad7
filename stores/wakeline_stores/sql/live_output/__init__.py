"""What jobs emit: a head for each job, and its items in chunks."""
