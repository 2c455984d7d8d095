"""The `reconciler` program: its commands, and its exit statuses."""

import io
import os
import re
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from reconciler.cli.output import complain, say
from reconciler.core.errors import BadInput, Invalid, NothingToDo, Unreachable
from reconciler.core.text import without_logins

# Each panel of the help, with its commands as MODULE.FUNCTION. A module is imported only to run
# one of its commands, or to list them all.
_PANELS = {
    "To begin": [
        "sandbox.sandbox",
        "starting.init",
        "importing.import_",
        "starting.schema",
        "completion.completion",
    ],
    "With files alone": ["offline.validate", "offline.plan", "offline.render"],
    "With Git alone": [
        "reading.status",
        "waiting.wait",
        "reading.history",
        "controls.approve",
        "controls.approve_deletion",
        "controls.rollback",
        "controls.restart",
    ],
    "With Git, or with --now through the cluster": [
        "controls.pause",
        "controls.resume",
        "controls.abort",
        "controls.retry",
        "controls.suspend",
    ],
    "With your metrics": ["analyze.analyze"],
    "With a cluster": ["live.run", "activator.activator", "live.diff", "live.demo"],
}


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer's help puts `<bool>` after a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:  # a URL in the wrong place is quoted back
            error.message = without_logins(error.message)
            raise


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def build_app(first_argument: str) -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        callback=_options,
        help="Push a revision to Git, and it rolls out in stages, inside its pod budget.",
        no_args_is_help=True,
        # Boxes and colours are for terminals. Typer would force them on GitHub Actions' logs.
        rich_markup_mode="rich" if sys.stdout.isatty() and sys.stderr.isatty() else None,
        pretty_exceptions_enable=False,  # they would print local variables, which may be secrets
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = {}
    for title, places in _PANELS.items():
        for module, function in (place.split(".") for place in places):
            name = function.rstrip("_").replace("_", "-")  # `import_` is `import`
            commands[name] = title, module, function
    if first_argument in commands:
        commands = {first_argument: commands[first_argument]}
    for name, (title, module, function) in commands.items():
        command = getattr(import_module(f"reconciler.cli.{module}"), function)
        summary = command.__doc__.partition("\n")[0]  # or plain help would cut it short
        app.command(name, cls=_Command, rich_help_panel=title, short_help=summary)(command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        say(f"reconciler {metadata.version('reconciler')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _first_argument() -> str:
    """Of this run, or of the line that a shell asks us to complete, once that word is whole."""
    if "_RECONCILER_COMPLETE" not in os.environ:
        return "".join(sys.argv[1:2])
    line = os.environ.get("_TYPER_COMPLETE_ARGS") or os.environ.get("COMP_WORDS", "")
    words = re.match(r"\s*\S+\s+(\S+)\s", line)
    return words[1] if words else ""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what a pipe gets must not depend on the locale
    try:
        build_app(_first_argument())(prog_name="reconciler")
    except NothingToDo as nothing:
        say(str(nothing))
    except Invalid as error:
        complain(*error.problems)
        sys.exit(4 if any(each.may_pass for each in error.problems) else 2)
    except (BadInput, Unreachable) as error:
        complain(f"reconciler: {error}")
        sys.exit(2 if isinstance(error, BadInput) else 4)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:  # a path that the system will not take, or a file we may not read
        if error.filename is None:
            raise
        complain(f"reconciler: {error.filename}: {error.strerror}")
        sys.exit(2)
