"""What people write in a cron expression that cronsim would refuse, or read in a surprising way."""

import re
from functools import lru_cache
from typing import NamedTuple

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_RANGE = re.compile(r"([0-9]+)-([0-9]+)(?:/0*([1-9][0-9]*))?")
_EVERY_DAY = ("*", "*/1")


class _Field(NamedTuple):
    name: str
    values: range
    words: str = ""


_FIELDS = (
    _Field("second", range(60)),
    _Field("minute", range(60)),
    _Field("hour", range(24)),
    _Field("day of the month", range(1, 32)),
    _Field("month", range(1, 13), _MONTHS),
    _Field("day of the week", range(7), _DAYS),
)


@lru_cache(maxsize=1024)
def expand(expression: str) -> str:
    """The same expression without aliases, names, or ranges that wrap round, such as SAT-SUN."""
    expression = _ALIASES.get(expression.strip().lower(), expression)
    written = [
        ",".join(_unwrap(term, field) for term in _number(text, field).split(","))
        for field, text in _fields_of(expression)
    ]
    return " ".join(written) or expression


def check_plain_meaning(expression: str) -> None:
    """Raises ValueError for a valid expression that does not mean what it seems to.

    Only a declaration is checked so. A broker keeps ticking such a schedule as cron would, since it
    may be stored already, or be declared by an older worker.
    """
    fields = _fields_of(expression)
    for field, text in fields:
        for step in map(int, re.findall(r"/([0-9]+)", text)):
            if step > len(field.values):
                raise ValueError(
                    f"cron {expression!r} steps the {field.name} by {step}, but a step starts "
                    f"again after {len(field.values)}; for a longer interval, use every="
                )
    days = [text for _, text in fields[-3::2]]
    if any(each.startswith("*") for each in days) and not set(days) & set(_EVERY_DAY):
        raise ValueError(
            f"cron {expression!r} gives both day fields, one of them with `*`, so cron would need "
            "both to match; for either, write a range, such as 1-31/2 for */2, and for both, "
            "write MON#1 for a first Monday or check current_job().tick in the handler"
        )


def _fields_of(expression: str) -> list[tuple[_Field, str]]:
    """Nothing, if their number is wrong, which cronsim will say."""
    texts = expression.upper().split()
    return list(zip(_FIELDS[-len(texts) :], texts, strict=True)) if len(texts) in (5, 6) else []


def _number(text: str, field: _Field) -> str:
    """Replaces each name, or its first three letters or more, with its number."""

    def number(word: re.Match[str]) -> str:
        named = zip(field.values, field.words.split(), strict=False)
        return next((str(n) for n, name in named if name.startswith(word[0])), word[0])

    return re.sub(r"(?<![0-9#/])[A-Z]{3,}(?![0-9])", number, text)


def _unwrap(term: str, field: _Field) -> str:
    if not (found := _RANGE.fullmatch(term)):
        return term
    first, last, values = int(found[1]), int(found[2]), field.values
    # Sunday is 7 as well as 0.
    if first <= last or last not in values or first > values[-1] + (field.words == _DAYS):
        return term
    wrapped = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, wrapped[:: int(found[3] or 1)]))
