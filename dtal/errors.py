"""What dtal raises and warns about."""

import inspect
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the fix."""


class ModelError(ValueError):
    """A truth or annotator model breaks the contract of its base class."""


class DataWarning(UserWarning):
    """Something in the data was set aside, merged, or limits what can be learned."""


class MisfitWarning(DataWarning):
    """The model shows signs of not fitting the crowd."""


class ConvergenceWarning(UserWarning):
    """A fitter stopped before it converged."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called dtal, however many calls and decorators lie between."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("dtal", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message, and count the rest."""
    values = list(values)
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
