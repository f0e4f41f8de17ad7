"""The way into the store: waiting for a turn, sharing a commit, and acting only once."""
