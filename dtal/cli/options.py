"""Options that several commands share."""

import functools
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dtal import progress

if TYPE_CHECKING:
    from dtal.campaign.campaign import Campaign

Handler = Callable[..., None]
FILE = click.Path(dir_okay=False, path_type=Path)
file = click.argument("file", type=FILE)
_LISTS = ("--classes", "--features", "--vote-features", "--missing", "--answers")


def say(text: str, err: bool = False) -> None:
    """Print a message, clear of the progress line."""
    with progress.aside():
        click.echo(text, err=err)


class Command(click.Command):
    """Lets ``--classes A B C`` take all of its values, which click's options cannot."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = None
        for arg in args:
            if arg.startswith("-") and not re.fullmatch(r"-[\d.]+", arg):
                flag = arg if arg in _LISTS else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(arg)
        return super().parse_args(ctx, spread)


def bundle(
    options: list[Any], names: list[str], build: Callable[..., dict[str, Any]]
) -> Callable[[Handler], Handler]:
    """Add options, and hand the command what ``build`` makes of their values."""

    def decorate(handler: Handler) -> Handler:
        @functools.wraps(handler)
        def wrapper(**given: Any) -> None:
            built = build(*(given.pop(name) for name in names))
            handler(**given, **built)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), wrapper)

    return decorate


_ROLES = ["item", "annotator", "label"]
columns = bundle(
    [
        click.option(
            f"--{role}-column",
            metavar="NAME",
            help=f"The column of the {role}, if its name is unusual.",
        )
        for role in _ROLES
    ],
    [f"{role}_column" for role in _ROLES],
    lambda *names: {
        "columns": {role: name for role, name in zip(_ROLES, names, strict=True) if name}
    },
)


class _Imported(click.ParamType):
    """A built-in name, or ``module:name`` for the user's own object. A class is instantiated."""

    name = "name"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if not isinstance(value, str) or ":" not in value:
            return value
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        try:
            found = pkgutil.resolve_name(value)
            return found() if isinstance(found, type) else found
        except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
            self.fail(f"{value!r} cannot be loaded: {error}. Write it as module:name.", param, ctx)


IMPORTED = _Imported()
model = click.option(
    "--model",
    type=IMPORTED,
    help="consensus (the default), ordinal, item-effect, bwa, ebcc, majority, crowd-accuracy, "
    "bernoulli, gaussian, input-bernoulli, input-gaussian, dawid-skene, mace, or your own as "
    "module:name.",
)
RULE_HELP = "What voi goes by: loss-reduction, information-gain, uncertainty or module:name."


def _own_parts(model: Any, policy: Any, rule: Any) -> dict[str, Any]:
    if policy is not None and rule is not None:
        raise click.UsageError("Give --policy or --acquisition, not both.")
    return {"own": {"model": model, "policy": rule if policy is None else policy}}


own_parts = bundle(
    [
        click.option(
            f"--{name}",
            type=IMPORTED,
            metavar="MODULE:NAME",
            help=f"Your own {what}, if it has one.",
        )
        for name, what in (("model", "model"), ("policy", "policy"), ("acquisition", "rule"))
    ],
    ["model", "policy", "acquisition"],
    _own_parts,
)


def opened(path: Path, **own: Any) -> "Campaign":
    from dtal.campaign.campaign import Campaign

    return Campaign.open(path, **own)
