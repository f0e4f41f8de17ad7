"""What jobs emit: `emitting` stores it, and `following` gives it to readers as it comes."""
