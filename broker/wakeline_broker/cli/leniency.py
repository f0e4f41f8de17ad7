"""Corrects cyclopts where it is too strict or too lenient with any option's value."""

import re
from collections.abc import Sequence
from typing import get_args

from cyclopts import App, ArgumentCollection, CoercionError

_WHOLE = re.compile(r"\s*[+-]?\d[\d_]*(\.0*)?(e\+?\d+)?\s*", re.IGNORECASE)
_SWITCHES = {"on": "true", "off": "false"}


def read_as_meant(_: App, __: Sequence[str], arguments: ArgumentCollection) -> None:
    """Takes a choice in any case, and refuses a fraction, which cyclopts would round."""
    for argument in arguments:
        kinds = get_args(argument.hint) or (argument.hint,)
        for index, token in enumerate(argument.tokens):
            word = token.value.strip().lower()
            if int in kinds and not _WHOLE.fullmatch(word):
                raise CoercionError(argument=argument, token=token, target_type=int)
            if bool in kinds and word in _SWITCHES:
                argument.tokens[index] = token.evolve(value=_SWITCHES[word])
            elif word in (argument.get_choices() or ()):
                argument.tokens[index] = token.evolve(value=word)
