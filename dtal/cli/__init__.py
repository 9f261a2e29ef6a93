"""The command line. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import warnings
from typing import Any

import click

from dtal import progress
from dtal.cli import aggregate, campaign, claims, options, results, simulate
from dtal.errors import ConvergenceWarning, DataWarning, InputError, ModelError
from dtal.version import VERSION


class _Refusal(click.ClickException):
    exit_code = 2


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Searching torch's and SciPy's own objects for garbage is a fifth of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        with warnings.catch_warnings(), progress.waiting():
            warnings.simplefilter("always", DataWarning)
            warnings.simplefilter("always", ConvergenceWarning)
            warnings.showwarning = lambda text, *_: options.say(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except (InputError, ModelError) as error:
                raise _Refusal(str(error)) from None
            except BrokenPipeError:
                raise
            except OSError as error:
                raise _Refusal(
                    f"{error.filename}: {error.strerror}." if error.filename else str(error)
                ) from None


@click.group(
    cls=_Main,
    commands=[
        simulate.simulate,
        aggregate.aggregate,
        *campaign.COMMANDS,
        *claims.COMMANDS,
        *results.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(VERSION)
def main() -> None:
    """Label a pool of items on a budget, with a crowd, an expert and a classifier."""
