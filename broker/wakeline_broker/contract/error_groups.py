"""Which errors are alike: those whose first lines differ only in what varies from job to job."""

import re
from http import HTTPStatus

LENGTH = 200

_READ = 1000
_STATUS = r"[1-5]\d\d\b"
_PHRASES = "|".join(re.escape(status.phrase) for status in HTTPStatus if status >= 300)
# The first alternative that fits wins. What is in a named group stays.
_PARTS = re.compile(
    rf"""
    (?=\w)(?:(?<![a-z])|(?=\d))  # Where any part can start. This only saves time.
    (?:
    (?P<code>  # A number that names the cause.
        \b(?:https?(?:/[\d.]+)?|status|response|error)(?:[ _]?(?:error|code))?[ :=('"\[]*{_STATUS}
      | \b(?:returned|answered|responded|got|received)(?:\ with)?\ {_STATUS}(?!\ [a-z]+s\b|[.,]\d)
      | \b{_STATUS}(?=[ :,(]+(?:{_PHRASES}|client\ error|server\ error|message=))
      | \b(?:errno|winerror|sqlstate|signal|error[ _]code|exit(?:ed\ with)?[ _]?(?:code|status))
        [ :=]*-?\d{{1,5}}\b
    )
    | (?P<scheme>\b[a-z]{{2,12}}://)(?:[^\s/@]*@)?(?P<host>[^\s/?\#'"<>]*)[^\s'"<>]*  # A URL.
    | (?<![\w.+%-])(?<!\w')\w[\w.+%'-]*@[\w-]+(?:\.[\w-]+)*  # An email address.
    | \b[0-9a-f]{{8,}}(?:-[0-9a-f]{{4,}})*\b | \b0x[0-9a-f]+  # A UUID, a hash, an address.
    | (?<![a-z\d])(?=[a-z\d]*\d[a-z]+\d|[a-z]*\d+[a-z]{{3}})(?!\d+T\d)[a-z\d]{{8,}}  # A random id.
    | \d{{4}}-\d\d-\d\d(?:[T ]\d[\d:.]*\d(?:Z|[+-]\d\d:?\d\d)?)?  # A time.
    | \d+(?:[.,:]\d+)*
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DIGITS = re.compile(r"\d+")


def group_of(error_type: str, message: str) -> str:
    """One printable line, so that it survives a form, a terminal and a copy."""
    first_line = message.lstrip()[:_READ].partition("\n")[0]
    general = _PARTS.sub(_general, _printable(first_line))
    return f"{_printable(error_type)}: {general}"[:LENGTH].strip()


def _general(part: re.Match[str]) -> str:
    if part["scheme"]:
        return f"{part['scheme']}{_DIGITS.sub('#', part['host'])}/#"
    return part["code"] or "#"


def _printable(text: str) -> str:
    if not text.isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    return " ".join(text.split())
