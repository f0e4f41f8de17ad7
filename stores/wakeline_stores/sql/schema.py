"""The numbered scripts that make a schema, and the check of its version."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from wakeline_broker.contract import DEFAULT_SCHEMA, SchemaError, StoreError

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

SERVES_THIS_CODE = """EXISTS (
    SELECT 1 FROM wl.schema_compatibility
    WHERE version = (SELECT max(version) FROM wl.schema_version) AND oldest <= {version}
)"""
"""Whether a newer schema only added to the one that this code needs, and so counts as that."""


@dataclass(frozen=True)
class Schema:
    """One deployment's tables in one engine."""

    package: str
    """Holds a script for each version in `schema/`: a file, or a folder of its parts."""
    name: str
    prefix: str
    """What `wl.` stands for."""

    @property
    def version(self) -> int:
        """The version that this code needs."""
        return len(_scripts(self.package))

    def render(self, sql: str) -> str:
        sql = sql.replace("wl.", self.prefix).replace("{schema}", self.name)
        return sql.replace("{version}", str(self.version))

    def scripts(self, after: int | None = None) -> list[str]:
        """The scripts that come after a version, in order. Each can be run again."""
        return [self.render(script) for script in _scripts(self.package)[after or 0 :]]

    def check(self, found: int | None) -> None:
        needed = self.version
        if found == needed:
            return
        option = "" if self.name == DEFAULT_SCHEMA else f" --schema {self.name}"
        migrate = f"run `wakeline schema migrate --store URL{option}`, or pass --auto-migrate"
        if found is None:
            message = f"the store has no schema {self.name!r}; {migrate}"
        else:
            remedy = migrate if found < needed else "upgrade Wakeline"
            message = (
                f"the store's schema {self.name!r} is at version {found}, "
                f"but this Wakeline needs version {needed}; {remedy}"
            )
        raise SchemaError(message, found=found, needed=needed)


@cache
def _scripts(package: str) -> list[str]:
    return _read_each(files(package) / "schema")


def _read_each(folder: Traversable) -> list[str]:
    numbered = (path for path in folder.iterdir() if path.name[0].isdigit())
    return [
        "".join(_read_each(path)) if path.is_dir() else path.read_text("utf-8")
        for path in sorted(numbered, key=lambda path: path.name)
    ]


def check_name(name: str, longest: int, reserved: str) -> None:
    plain = _IDENTIFIER.fullmatch(name) and not f"{name}_".lower().startswith(reserved)
    if not plain or len(name) > longest:
        raise StoreError(
            f"the schema name is {name!r}; it must be 1 to {longest} ASCII letters, digits and "
            f"underscores, and not start with a digit or {reserved!r}"
        )
