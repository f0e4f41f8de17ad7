"""What the stores and the outbox share: reading a URL, connecting, telling faults apart, migrating.

It imports neither the SDK nor the broker, so that both can import it.
"""
