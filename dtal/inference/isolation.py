"""Keep fits apart from each other and from the caller's Pyro and torch state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache

import numpy as np
import pyro
import scipy.linalg  # noqa: F401  (loads its BLAS, for the controller to find)
import torch
from threadpoolctl import ThreadpoolController

from dtal.data.limits import check_seed
from dtal.errors import InputError

LOCK = threading.RLock()  # the parameter store, handler stack, RNG and dtype are all global
_POOLS = ThreadpoolController()
_CPU = torch.device("cpu")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Leave the cores to torch. Idle BLAS threads spin, which can triple the time of its steps."""
    with LOCK, _POOLS.limit(limits=1, user_api="blas"):
        yield


def current_device() -> torch.device:
    """Where new tensors go. Before torch 2.8, `torch.get_default_device` overlooks a ``with``."""
    return torch.empty(0).device


@contextmanager
def in_float64(device: torch.device = _CPU) -> Iterator[None]:
    """Make new tensors in float64 on a device, whatever the caller's defaults are."""
    # Naming a device slows every call of torch.
    with LOCK, nullcontext() if device == current_device() else device:
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def evaluating(device: torch.device = _CPU) -> Iterator[None]:
    """Run model code in float64, without argument validation or the caller's handlers."""
    tracking = torch.is_grad_enabled()  # leaving inference mode would turn it on
    with (
        in_float64(device),
        torch.inference_mode(False),
        torch.set_grad_enabled(tracking),
        pyro.poutine.block(),
    ):
        validating = torch.distributions.Distribution._validate_args
        torch.distributions.Distribution.set_default_validate_args(False)
        try:
            yield
        finally:
            torch.distributions.Distribution.set_default_validate_args(validating)


@cache
def _keep_freed_memory() -> None:
    """Spare each step of a fit the page faults on its tensors, which can double its time.

    glibc keeps twice the largest block, up to 32 MiB, that it has seen freed; see mallopt(3).
    """
    np.empty(31 << 20, np.uint8)


@contextmanager
def isolated(seed: int, device: str = "cpu") -> Iterator[None]:
    """As `evaluating`, with a seeded RNG and an empty parameter store."""
    seed = check_seed(seed, -(2**63))
    try:
        target = torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"torch cannot use the device {device!r}: {error}") from None
    _keep_freed_memory()
    with ExitStack() as stack:
        stack.enter_context(evaluating(target))
        stack.enter_context(pyro.get_param_store().scope())
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.random.fork_rng([target] if target.type == "cuda" else []))
        torch.default_generator.manual_seed(seed)
        if target.type == "cuda":
            torch.cuda.default_generators[target.index].manual_seed(seed)
        yield
