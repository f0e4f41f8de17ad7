"""`wakeline tokens`. It edits a file, and needs no broker."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from cyclopts import App

from wakeline_broker.access import AccessError, Permission, token_file
from wakeline_broker.cli.options import Json, Queues, comma_list, option
from wakeline_broker.cli.output import print_done, print_rows
from wakeline_broker.cli.terminal import CommandError, UsageError, as_command_error, say
from wakeline_broker.core import limits
from wakeline_broker.core.refusal import Refusal

tokens = App(name="tokens", help="Create, list and revoke access tokens.")

TokensFile = Annotated[Path, option("TOKENS_FILE", "The file that the broker is given.")]


@tokens.command
def create(
    name: str,
    /,
    *,
    permissions: Annotated[
        tuple[str, ...], comma_list("PERMISSIONS", f"`all`, or some of {', '.join(Permission)}.")
    ],
    tokens_file: TokensFile,
    queues: Queues = (),
    json: Json = False,
) -> None:
    """Create a token, and print its secret. It cannot be shown again."""
    if not re.match(token_file.NAME, name):
        raise UsageError(f"the name is {name[:80]!r}; use up to 64 letters, digits and _.@-")
    if unknown := set(permissions) - {"all", *Permission}:
        choices = ", ".join(Permission)
        raise UsageError(f"--permissions has {min(unknown)!r}; use all, or some of {choices}")
    try:
        queues = limits.labels("--queues", queues, token_file.QUEUES)
    except Refusal as refusal:
        raise UsageError(refusal) from None
    granted = [each for each in Permission if each in permissions or "all" in permissions]
    secret = token_file.new_secret()
    with as_command_error(AccessError), token_file.editing(tokens_file, make_folder=True) as stored:
        if any(token.name == name for token in stored):
            raise CommandError(f"there is a token {name!r} already; revoke it, or use another name")
        digest = token_file.digest(secret)
        stored.append(token_file.Token(name, digest, granted, list(queues) or None))
    print_done(secret, {"name": name, "secret": secret}, json=json)
    say(f"Created the token {name}. Keep its secret now: only a hash is stored.")


@tokens.command(name="list")
def list_tokens(*, tokens_file: TokensFile, json: Json = False) -> None:
    """List the tokens, without their secrets."""
    with as_command_error(AccessError):
        stored = token_file.read(tokens_file)
    print_rows(
        [{"name": t.name, "permissions": t.permissions, "queues": t.queues} for t in stored],
        {
            "name": lambda row: row["name"],
            "permissions": lambda row: _granted(row["permissions"]),
            "queues": lambda row: tuple(row["queues"] or ["(all)"]),
        },
        json=json,
        empty="There is no token. Make one with `wakeline tokens create`.",
    )


@tokens.command
def revoke(name: str, /, *, tokens_file: TokensFile, json: Json = False) -> None:
    """Revoke a token. Brokers that read the file end its streams within a second."""
    with as_command_error(AccessError), token_file.editing(tokens_file) as stored:
        if all(token.name != name for token in stored):
            raise CommandError(f"there is no token {name!r}; `wakeline tokens list` lists them")
        stored[:] = [token for token in stored if token.name != name]
    print_done(f"Revoked the token {name}.", {"name": name}, json=json)


def _granted(permissions: Iterable[str] | None) -> tuple[str, ...]:
    """As `--permissions` takes them."""
    granted = tuple(permissions or ())
    return ("all",) if set(granted) == set(Permission) else granted
