"""Subjobs: the jobs that an entry of a journal creates, and what ties them to their owner."""
