"""Finds a store by its URL's scheme."""

from importlib.metadata import entry_points

from wakeline_broker.contract import (
    DEFAULT_SCHEMA,
    HistoryPolicy,
    Store,
    StoreError,
    StoreFactory,
)
from wakeline_database.urls import scheme_of


def open_store(
    url: str,
    *,
    schema: str = DEFAULT_SCHEMA,
    history_policy: HistoryPolicy = HistoryPolicy.FAILURE_DETAIL,
    auto_migrate: bool = False,
) -> Store:
    """Construct the store that the entry-point group `wakeline.stores` has for a URL."""
    known = entry_points(group="wakeline.stores")
    url = url.strip().removeprefix("jdbc:")
    if (scheme := scheme_of(url)) not in known.names:
        # The rest of the URL may hold a password.
        found = f"the scheme {scheme!r}" if scheme.isalnum() else "no scheme"
        raise StoreError(
            f"the store's URL has {found}; write sqlite:///relative.db, sqlite:////absolute.db or "
            f"postgresql://…; the installed schemes are {', '.join(sorted(known.names))}"
        )
    factory: StoreFactory = known[scheme].load()
    return factory(url, schema=schema, history_policy=history_policy, auto_migrate=auto_migrate)
