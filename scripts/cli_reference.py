"""Writes the commands and their options into docs/reference/cli.md, from the program's own help."""

from collections.abc import Iterator
from pathlib import Path

from cyclopts import App, Argument

from wakeline_broker.cli import build

PAGE = Path(__file__).parents[1] / "docs/reference/cli.md"
MARKER = "<!-- `make reference` writes the rest of this page. Edit the commands' help instead. -->"
# An option is described once, under the first command that takes it, so these come first.
FIRST = ("broker", "worker", "dev")
CLIENT_OPTIONS = {"--url", "--json", "--patience"}


def page() -> str:
    """The page as it should be: its hand-written start, and then every command."""
    program = build()
    described: set[str] = set()
    blocks = [PAGE.read_text().split(MARKER)[0] + MARKER]
    for name in dict.fromkeys([*FIRST, *subcommands(program)]):
        blocks.append(f"## {name}")
        group = program[name]
        commands = {f"{name} {each}": group[each] for each in subcommands(group)} or {name: group}
        for path, command in commands.items():
            blocks.extend(describe(path, command, described))
    return "\n\n".join(blocks) + "\n"


def subcommands(program: App) -> list[str]:
    return sorted((name for name in program if not name.startswith("-")), key=lambda n: n != "list")


def describe(path: str, command: App, described: set[str]) -> Iterator[str]:
    arguments = [each for each in command.assemble_argument_collection() if each.show]
    usage = [placeholder(each) for each in arguments if not is_option(each)]
    is_client = {each.name for each in arguments} >= CLIENT_OPTIONS
    new, known = [], []
    for argument in filter(needs_describing, arguments):
        if (text := line(argument)) not in described:
            described.add(text)
            new.append(text)
        elif is_option(argument) and not (is_client and argument.name in CLIENT_OPTIONS):
            known.append(f"`{argument.name}`")
    synopsis = f"**`{' '.join(['wakeline', path, *usage])}`**{'†' if is_client else ''}"
    yield f"{synopsis}: {command.help}" + (f" Takes {', '.join(known)}." if known else "")
    if new:
        yield "\n".join(new)


def is_option(argument: Argument) -> bool:
    return argument.name.startswith("--")


def needs_describing(argument: Argument) -> bool:
    """Help as short as "The job's id." adds nothing to the name JOB_ID."""
    return is_option(argument) or len((argument.parameter.help or "").split()) > 3


def placeholder(argument: Argument) -> str:
    return argument.name if argument.required else f"[{argument.name}]"


def line(argument: Argument) -> str:
    notes = [argument.parameter.help or ""]
    if choices := argument.get_choices():
        notes.append(f"One of {', '.join(f'`{each}`' for each in choices)}.")
    if opposite := argument.parameter.negative:
        notes.append(f"Its opposite is `{opposite[0]}`.")
    if argument.required and is_option(argument):
        notes.append("Required.")
    elif shown := default(argument):
        notes.append(f"Default: `{shown}`.")
    usual = "WAKELINE_" + argument.name.removeprefix("--").upper().replace("-", "_")
    notes += [f"Variable: `{each}`." for each in argument.parameter.env_var or () if each != usual]
    return f"- `{argument.name}`: {' '.join(notes)}"


def default(argument: Argument) -> object:
    """As `--help` spells it."""
    if argument.required:
        return None
    value, spell = argument.field_info.default, argument.parameter.show_default
    if callable(spell):
        return spell(value)
    return None if spell is False else "on" if value is True else value


if __name__ == "__main__":
    PAGE.write_text(page())
