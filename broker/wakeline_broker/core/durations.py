"""Durations as people type them."""

import re

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_WORDS = {"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d"}
_NUMBER = r"(?:\d+(?:\.\d*)?(?:e-?\d+)?|\.\d+)"
_PART = re.compile(rf"({_NUMBER}) ?(?:({'|'.join(_WORDS)})s?|({'|'.join(UNITS)}))(?![a-z]) ?")


def parse_duration(text: str) -> float:
    """Reads `90`, `1h30m` or `2 hours`. Capitals are refused, since `1M` may mean a month."""
    if re.fullmatch(_NUMBER, written := text.strip()):
        return float(written)
    if not written or _PART.sub("", written):
        raise ValueError(f"{text!r} is not a duration; write 500ms, 30s, 5m, 1h30m or 1d")
    parts = _PART.findall(written)
    return sum(float(number) * UNITS[unit or _WORDS[word]] for number, word, unit in parts)
