"""The numbered scripts that make a set of tables, and the check of its version."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import ClassVar, Literal, TypeAlias

from wakeline_database.errors import SchemaError

Engine: TypeAlias = Literal["postgres", "sqlite"]

DEFAULT_SCHEMA = "wakeline"


@dataclass(frozen=True, eq=False)  # Hashed for every statement, which is cheapest by identity.
class VersionedSchema:
    """One deployment's tables in one engine. The store and the outbox each have a subclass."""

    engine: Engine
    name: str

    scripts_folder: ClassVar[str]
    """A package, then a path in it. It holds a file for each version, or a folder of its parts."""
    version_table: ClassVar[str]
    compatibility_table: ClassVar[str]
    """For each `version`, the `oldest` whose code can still use it."""
    # For messages.
    title: ClassVar[str]
    absence: ClassVar[str]
    migrate_command: ClassVar[str]

    @property
    def prefix(self) -> str:
        """What `wl.` stands for."""
        return f'"{self.name}".' if self.engine == "postgres" else f"{self.name}_"

    @property
    def version(self) -> int:
        """The version that this code needs."""
        return len(_scripts(self.scripts_folder, self.engine))

    @property
    def serves_this_code(self) -> str:
        """In SQL: whether a newer version only added to the one needed, and so counts as that."""
        return f"""EXISTS (
            SELECT 1 FROM wl.{self.compatibility_table}
            WHERE version = (SELECT max(version) FROM wl.{self.version_table})
              AND oldest <= {self.version})"""

    def has_table(self, table: str) -> str:
        """In SQL: whether it exists. On PostgreSQL this needs no right."""
        if self.engine == "postgres":
            return f"""EXISTS (SELECT FROM pg_tables
                               WHERE schemaname = '{self.name}' AND tablename = '{table}')"""
        return f"EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'wl.{table}' COLLATE NOCASE)"

    @property
    def migrate_advice(self) -> str:
        option = "" if self.name == DEFAULT_SCHEMA else f" --schema {self.name}"
        return self.migrate_command.format(option=option)

    def render(self, sql: str) -> str:
        sql = sql.replace("wl.", self.prefix).replace("{schema}", self.name)
        return sql.replace("{version}", str(self.version))

    def scripts(self, after: int | None = None) -> list[str]:
        """The scripts that come after a version, in order. Each can be run again."""
        every = _scripts(self.scripts_folder, self.engine)
        return [self.render(script) for script in every[after or 0 :]]

    def check(self, found: int | None) -> None:
        needed = self.version
        if found == needed:
            return
        if found is None:
            message = f"{self.absence} {self.name!r}; {self.migrate_advice}"
        else:
            remedy = self.migrate_advice if found < needed else "upgrade Wakeline"
            message = (
                f"{self.title} {self.name!r} is at version {found}, "
                f"but this Wakeline needs version {needed}; {remedy}"
            )
        raise SchemaError(message, found=found, needed=needed)


@cache
def _scripts(folder: str, engine: Engine) -> list[str]:
    package, *path = folder.format(engine=engine).split("/")
    return _read_each(files(package).joinpath(*path))


def _read_each(folder: Traversable) -> list[str]:
    numbered = (path for path in folder.iterdir() if path.name[0].isdigit())
    return [
        "".join(_read_each(path)) if path.is_dir() else path.read_text("utf-8")
        for path in sorted(numbered, key=lambda path: path.name)
    ]
