"""What a broker does by itself, in the background: one task to a file."""
