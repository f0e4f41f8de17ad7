"""What jobs emit: `emitting` stores it, `pages` reads it, and `following` waits for more."""
