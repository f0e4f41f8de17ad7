"""Finds an app from `module:attribute`, and the other way round."""

import importlib
import os
import sys
import sysconfig
import traceback
from functools import reduce
from pathlib import Path

from wakeline.app import App
from wakeline.errors import WakelineError
from wakeline.worker import logs

_LIBRARIES = (
    "<",
    str(Path(__file__).parent.parent) + os.sep,
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
)


def load_app(target: str, *, url: str | None = None) -> App:
    """`url` overrides the app's own."""
    app = load_attribute(target, App)
    if not isinstance(app, App):
        raise WakelineError(f"{target} is a {type(app).__name__}; name a wakeline.App")
    if url is not None:
        app.url = url
    return app


def load_attribute(target: str, kind: type) -> object:
    """Imports `module:attribute`, from the working directory too. `kind` only shapes the advice."""
    noun = kind.__name__.lower()
    module_name, _, attribute = target.partition(":")
    if not attribute or not module_name or module_name.endswith(".py") or "/" in module_name:
        raise WakelineError(f"the {noun} is {target!r}; write MODULE:ATTRIBUTE, as in tasks:{noun}")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        with logs.set_up_by_app():
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise WakelineError(_explain(module_name, error)) from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        found = [name for name, value in vars(module).items() if type(value) is kind]
        adding = f"add `{attribute} = App()` to it" if kind is App else "define it there"
        remedy = f"try {module_name}:{found[0]}" if found else adding
        raise WakelineError(f"{module_name} has no attribute {attribute!r}; {remedy}") from None


def find_target(app: App) -> str:
    """Returns a `module:attribute` from which another process can import the app."""
    # The main script goes last: importing it is safe only if it guards what it runs.
    for name, module in sorted(sys.modules.copy().items(), key=lambda item: item[0] == "__main__"):
        variables = getattr(module, "__dict__", {}).copy()
        attribute = next((key for key, value in variables.items() if value is app), None)
        if attribute is None or name == "__mp_main__":
            continue
        if spec := variables.get("__spec__"):
            return f"{spec.name}:{attribute}"
        if path := variables.get("__file__"):
            return f"{Path(path).stem}:{attribute}"
    raise WakelineError(
        'a handler with executor="process" needs an app that its process can import; '
        'make the app a module\'s global, or pass target="module:app"'
    )


def _explain(module_name: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return (
            f"cannot find the module {module_name!r} in {os.getcwd()} or among the installed "
            "packages; run this from the folder that holds it"
        )
    if isinstance(error, SyntaxError) and error.filename:
        message, place = error.msg, f"{error.filename}, line {error.lineno}"
    else:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        frame = (own or frames)[-1]
        message, place = " ".join(str(error).split()), f"{frame.filename}, line {frame.lineno}"
    return f"cannot import {module_name}: {type(error).__name__}: {message} ({place})"
