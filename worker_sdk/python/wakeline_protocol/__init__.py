"""What the SDK and the broker must agree on, beyond the messages. It imports neither."""
