"""A worker's declarations in the form that claims use, worked out once and not for each claim."""

from collections import Counter
from typing import NamedTuple

from wakeline_broker.contract import Claim, Declaration
from wakeline_stores.sql.columns import pack

_KEPT = 256


class Declared(NamedTuple):
    by_name: dict[str, Declaration]
    names: list[str]
    """Sorted by code point."""
    retries: list[str | None]
    """The commonest policy, and then each name's own, or None if it has that one."""
    timeouts: list[float | None]
    """Each name's. Like `retries`, it leaves out the Nones at its end."""


# By identity, since hashing hundreds of declarations would cost as much as the work saved. An entry
# keeps its tuple alive, so that no other can get its id.
_known: dict[int, tuple[tuple[Declaration, ...], Declared]] = {}


def declared(claim: Claim) -> Declared:
    declarations = claim.declarations
    if (known := _known.get(id(declarations))) is None:
        if len(_known) >= _KEPT:
            _known.clear()
        known = _known[id(declarations)] = declarations, _prepare(declarations)
    return known[1]


def _prepare(declarations: tuple[Declaration, ...]) -> Declared:
    by_name = {each.name: each for each in declarations}
    names = sorted(by_name)
    policies = [pack(by_name[name].retry) for name in names]
    usual = [policy for policy, _ in Counter(policies).most_common(1)]
    retries = [*usual, *(None if policy in usual else policy for policy in policies)]
    timeouts = [by_name[name].timeout for name in names]
    for values in (retries, timeouts):
        while values and values[-1] is None:
            values.pop()
    return Declared(by_name, names, retries, timeouts)
