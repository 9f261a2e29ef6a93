"""Posterior draws from Pyro's SVI and NUTS, run in preconditioned coordinates."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import (
    AutoGuideList,
    AutoLaplaceApproximation,
    AutoNormal,
    init_to_feasible,
)
from pyro.ops.stats import split_gelman_rubin
from torch import Tensor

from dtal.inference.fitters.climbing import Result, climb
from dtal.inference.fitters.objective import Objective
from dtal.inference.fitters.starting import well_started

_DENSE_MASS = 40  # the most parameters for which a short warm-up can learn correlations


@well_started
def _toward_mode(objective: Objective, *, steps: int) -> Result:
    return climb(objective, objective.origin, objective.widths(objective.origin), steps, 1e-5)


def _near_mode(objective: Objective, steps: int) -> tuple[Tensor, Tensor]:
    """Start in the mode where annotators beat chance, and not in its mirror image."""
    centre = _toward_mode(objective, steps=steps).theta[0, 0]
    return centre, objective.widths(centre)


def fit_svi(
    objective: Objective,
    *,
    steps: int = 800,
    draws: int = 200,
    batch_size: int | None = None,
    learning_rate: float = 0.1,
    guide: Callable[..., Any] = AutoNormal,
) -> Result:
    """Fit a Pyro autoguide, on all items or on minibatches of ``batch_size`` items."""
    size = len(objective.batch)
    parts = [objective.batches]
    if batch_size is not None and batch_size < size:
        group = (torch.randperm(size) % -(-size // batch_size)).cpu().numpy()
        parts = [[batch, *objective.past] for batch in objective.batch.groups(group)]
    centre, widths = _near_mode(objective, 200 if len(parts) == 1 else 20)

    def model(part: int) -> None:
        # Some guides start from the site's distribution, so it gets one that is taken out again.
        unit = dist.Normal(torch.zeros(len(centre)), 1.0).to_event(1)
        step = pyro.sample("step", unit)
        density = objective.log_density(centre + widths * step, parts[part], len(parts))
        pyro.factor("posterior", density - unit.log_prob(step))

    approximation = _guide(guide, model)
    optimizer = pyro.optim.ClippedAdam(
        {"lr": learning_rate, "lrd": 0.03 ** (1 / steps), "clip_norm": 1e3}
    )
    svi = SVI(model, approximation, optimizer, Trace_ELBO(max_plate_nesting=0))
    order = torch.cat([torch.randperm(len(parts)) for _ in range(-(-steps // len(parts)))])
    history = [-svi.step(part) for part in order[:steps].tolist()]
    if isinstance(approximation, AutoLaplaceApproximation):
        approximation = approximation.laplace_approximation(0)
    with torch.no_grad():
        traces = (pyro.poutine.trace(approximation).get_trace(0) for _ in range(draws))
        sample = torch.stack([trace.nodes["step"]["value"] for trace in traces])
    if bool((sample == sample[0]).all()):  # AutoDelta's is a point estimate
        sample = sample[:1]
    return Result((centre + widths * sample)[None], history, _still_rising(history))


def _guide(kind: Callable[..., Any], model: Callable[[int], None]) -> Any:
    """Build a guide that starts at the mode, with those of these settings that it takes."""
    wanted = {"init_loc_fn": init_to_feasible, "init_scale": 0.5}
    takes = inspect.signature(kind.__init__ if isinstance(kind, type) else kind).parameters  # type: ignore[misc]
    fixed = getattr(kind, "keywords", {})
    guide = kind(model, **{k: v for k, v in wanted.items() if k in takes and k not in fixed})
    if isinstance(guide, AutoGuideList) and not len(guide):
        guide.append(AutoNormal(model, **wanted))
    return guide


def _still_rising(history: list[float]) -> str:
    quarter = len(history) // 4
    if quarter < 10:
        return f"{len(history)} SVI steps are too few to judge"
    before, last = np.array(history[-2 * quarter : -quarter]), np.array(history[-quarter:])
    gain = last.mean() - before.mean()
    noise = np.sqrt((before.var() + last.var()) / quarter)
    if not gain < 4 * noise + 1e-3 * abs(last.mean()):
        return f"the ELBO still rose by {gain:.3g} over the last {quarter} steps"
    return ""


def fit_nuts(
    objective: Objective, *, draws: int = 400, warmup: int = 300, chains: int = 2
) -> Result:
    """Run the No-U-Turn sampler, one chain after another."""
    centre, widths = _near_mode(objective, 200)
    history: list[float] = []
    confirmed: list[bool] = []

    def potential(point: dict[str, Tensor]) -> Tensor:
        step = point["step"]
        value, gradient = objective.repeated(centre + widths * step.detach(), rough=False)
        return -value - (step - step.detach()) @ (widths * gradient)

    def record(kernel: Any, point: dict[str, Tensor], stage: str, index: int) -> None:
        if stage.startswith("Sample"):
            history.append(-float(potential(point).detach()))
            confirmed.append(objective.confirms(centre + widths * point["step"].detach(), False))

    samples, diverging = [], np.zeros((chains, draws), dtype=bool)
    for chain in range(chains):
        kernel = NUTS(
            potential_fn=potential,
            step_size=0.3,
            max_tree_depth=8,
            full_mass=len(centre) <= min(_DENSE_MASS, warmup // 5),
        )
        start = {"step": 0.5 * torch.randn(len(centre))}
        mcmc = MCMC(kernel, draws, warmup, start, hook_fn=record, disable_progbar=True)
        mcmc.run()
        samples.append(mcmc.get_samples()["step"])
        diverging[chain, mcmc._diagnostics[0]["divergences"]] = True
    if not all(confirmed):
        return fit_nuts(objective, draws=draws, warmup=warmup, chains=chains)
    sample = torch.stack(samples)
    r_hat = float(split_gelman_rubin(sample).max()) if draws >= 4 else np.inf
    problems = []
    if not r_hat < 1.1:
        problems.append(f"the largest split R-hat is {r_hat:.2f}")
    if diverging.mean() > 0.01:
        problems.append(f"{diverging.sum()} transitions diverged")
    return Result(centre + widths * sample, history, " and ".join(problems), diverging)
