"""Which kind of database a URL is for."""


def scheme_of(url: str) -> str:
    """Without JDBC's prefix, or the driver that SQLAlchemy names after a plus. Empty if none."""
    prefix, separator, _ = url.strip().removeprefix("jdbc:").partition("://")
    return prefix.partition("+")[0].lower() if separator else ""
