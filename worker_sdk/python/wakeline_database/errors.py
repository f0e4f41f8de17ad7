"""The errors that a store or its database raises on purpose. Each is one line for an operator."""


class StoreError(Exception):
    """The store cannot be used as it is configured. The message names the cause and the remedy."""


class SchemaError(StoreError):
    """The schema is missing, or is not the version that this code needs."""

    def __init__(self, message: str, *, found: int | None, needed: int) -> None:
        super().__init__(message)
        self.found = found
        self.needed = needed


class StoreFull(StoreError):
    """A write was refused, whole, for lack of disk space."""


class StoreUnreachable(StoreError):
    """No server takes the store's connections just now."""

    def __init__(self, message: str, *, why: str = "") -> None:
        super().__init__(message)
        self.why = why
        """The cause in a few words that anyone may see: no address, user or database."""
