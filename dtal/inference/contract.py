"""Call a model's methods, and hold what they return to the contract."""

from typing import Any

import pyro.distributions as dist
import torch
from pyro.poutine.mask_messenger import MaskMessenger
from pyro.poutine.messenger import Messenger
from pyro.poutine.scale_messenger import ScaleMessenger
from torch import Tensor
from torch.distributions import Categorical, Distribution

from dtal.errors import ModelError

_WEIGHING = ScaleMessenger, MaskMessenger


class _Pure(Messenger):
    """Refuses Pyro statements inside a method that must be a pure function."""

    def __init__(self, method: str) -> None:
        super().__init__()
        self.method = method

    def _process_message(self, msg: Any) -> None:
        raise ModelError(
            f"{self.method} calls pyro.{msg['type']}({msg['name']!r}). Every pyro.sample belongs "
            "in prior(), which must return the value in its dict."
        )

    def __enter__(self) -> Any:
        # These handlers act only on sample sites, so here they would pass without a message.
        def refuse(handler: Messenger) -> None:
            raise ModelError(
                f"{self.method} uses poutine.scale or poutine.mask, which work only in prior(). "
                "To weigh items, pass weights= to read_labels; to drop votes, use take_votes."
            )

        for kind in _WEIGHING:
            kind.__enter__ = refuse
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        for kind in _WEIGHING:
            del kind.__enter__
        super().__exit__(*details)


def call(
    part: object, name: str, arguments: tuple[Any, ...], shape: tuple[int, ...], axes: str, k: int
) -> Distribution:
    """Call ``truth``, ``vote`` or ``link``, which gives ``k`` outcomes and this batch shape."""
    method = f"{type(part).__name__}.{name}()"
    expected = f"a distribution whose batch shape broadcasts to ({axes}) = {shape}"
    try:
        with _Pure(method):
            result = getattr(part, name)(*arguments)
    except (RuntimeError, IndexError, KeyError, TypeError) as error:
        shapes = [tuple(argument.shape) for argument in arguments[1:]]
        raise ModelError(
            f"{method} failed on arguments of shapes {shapes} with {error!r}. "
            f"It must return {expected}."
        ) from error
    if not isinstance(result, Distribution):
        raise ModelError(f"{method} must return {expected}, not a {type(result).__name__}.")
    found = tuple(result.batch_shape)
    fits = all(a in (1, b) for a, b in zip(found[::-1], shape[::-1], strict=False))
    if len(found) > len(shape) or result.event_shape or not fits:
        raise ModelError(
            f"{method} must return {expected}, but its batch shape is {found} and its event "
            f"shape {tuple(result.event_shape)}."
        )
    outcomes = k
    if isinstance(result, Categorical):
        outcomes = result.param_shape[-1]
    elif isinstance(result, torch.distributions.Bernoulli):
        outcomes = 2
    if outcomes != k:
        raise ModelError(
            f"{method} must give {k} classes or answers a probability, but it gives {outcomes}."
        )
    return result


def refusing_nan(values: Tensor) -> Tensor:
    """Draws reach further from the prior's centre than any check before the fit."""
    if values.numel() and values.max().isnan():
        raise ModelError(
            "The model gives NaN for some parameters that its prior allows. Give each site a "
            "support that suits its use, such as LogNormal for a value under a root or a logarithm."
        )
    return values


def log_prob(distribution: Distribution, value: Tensor) -> Tensor:
    if not isinstance(distribution, Categorical):
        value = value.to(torch.get_default_dtype())
    return distribution.log_prob(value)


def log_probs(distribution: Distribution, count: int, rank: int) -> Tensor:
    """(count, ...) the log probability of every outcome, before ``rank`` batch axes."""
    if type(distribution) in (Categorical, dist.Categorical):
        # The gradient of log_prob would take as much memory again for each outcome.
        logits = distribution.logits  # type: ignore[attr-defined]
        return logits[(None,) * (rank + 1 - logits.ndim)].movedim(-1, 0)
    return log_prob(distribution, torch.arange(count).view(-1, *[1] * rank))
