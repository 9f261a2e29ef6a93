"""Plots. Each draws on the matplotlib axes ``ax``, or on new ones, and returns them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from dtal.data.labels import class_index
from dtal.errors import InputError
from dtal.io.columns import check_roles

if TYPE_CHECKING:
    from dtal.analysis.agreement import AgreementCheck
    from dtal.inference.posterior import Posterior


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def annotators(posterior: "Posterior", positive: Any = None, ax: Axes | None = None) -> Axes:
    """Each annotator's sensitivity and specificity for a class, by default the last.

    A posterior with draws gets 90% intervals. Marker area grows with the number of votes.
    """
    from dtal.inference.predictive import SUMMARY_DRAWS
    from dtal.inference.reports import confusion_draws

    data, ax = posterior.data, _axes(ax)
    k = len(data.classes) - 1 if positive is None else class_index(data.classes, positive)
    summary = replace(posterior.predictive, most=SUMMARY_DRAWS)
    says = confusion_draws(summary, posterior.probabilities)[:, :-1, :, k]
    others = posterior.probabilities.mean(axis=0) * (np.arange(len(data.classes)) != k)
    draws = np.stack([1 - says @ others / others.sum(), says[:, :, k]])
    (x, y), (low, high) = draws.mean(axis=1), np.quantile(draws, [0.05, 0.95], axis=1)
    if draws.shape[1] > 1:
        ax.hlines(y, low[0], high[0], alpha=0.3)
        ax.vlines(x, low[1], high[1], alpha=0.3)
    votes = np.bincount(posterior.predictive.batch.annotator, minlength=len(x) + 1)[:-1]
    ax.scatter(x, y, 12 + 100 * votes / max(votes.max(), 1), edgecolors="white", zorder=3)
    for t in np.argsort(x + y, kind="stable")[:3]:  # name the weakest
        name = str(posterior.estimate.annotators[t])
        ax.annotate(name, (x[t], y[t]), xytext=(5, 4), textcoords="offset points", size=8)
    ax.set(
        xlabel="specificity", ylabel="sensitivity", title=f"Annotators, for class {data.classes[k]}"
    )
    return ax


def confusion(posterior: "Posterior", annotator: Any, ax: Axes | None = None) -> Axes:
    """One annotator's p(vote | true class)."""
    table, ax = posterior.confusion(annotator), _axes(ax)
    ax.imshow(table, vmin=0, vmax=1, cmap="Blues")
    ticks, names = range(len(table)), [str(name) for name in table.index]
    ax.set_xticks(ticks, names, rotation=90 * (len(table) > 4))
    ax.set_yticks(ticks, names)
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        if len(table) <= 4 or (len(table) <= 12 and value >= 0.05):
            colour = "white" if value > 0.6 else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, size=8)
    ax.set(xlabel="vote", ylabel="true class", title=str(annotator))
    return ax


def reliability(posterior: "Posterior", annotator: Any, ax: Axes | None = None) -> Axes:
    """η_t(x) over the first two principal components of the items."""
    features = posterior.data.features
    if features is None:
        raise InputError("Plotting reliability over the items needs item features.")
    table = posterior.reliability().rename(columns=str)
    if str(annotator) not in table.columns:
        raise InputError(f"The posterior has no annotator {annotator!r}.")
    xy, ax = features.dense(2), _axes(ax)
    height = xy[:, 1] if xy.shape[1] > 1 else np.zeros(len(xy))
    points = ax.scatter(xy[:, 0], height, 14, table[str(annotator)])
    ax.figure.colorbar(points, ax=ax, label="chance of a right vote")
    ax.set(**dict(zip(("xlabel", "ylabel"), features.names(2), strict=False)), title=str(annotator))
    return ax


def calibration(posterior: "Posterior", truth: Any, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Stated against observed frequencies, over all classes of the items that were not gold.

    ``truth`` takes any form that ``gold`` does in `dtal.read_labels`.
    """
    from sklearn.calibration import calibration_curve

    from dtal.io.joining import locate
    from dtal.io.tables import read_gold
    from dtal.io.values import encode_labels

    data, table = posterior.data, read_gold(truth, check_roles(None))
    rows = locate(data.items, table.item.values)[table.item.codes]
    labels = encode_labels(table, data.classes, [])
    keep = (rows >= 0) & (labels >= 0) & (data.gold[rows] < 0)
    if not keep.any():
        raise InputError("Calibration needs the truth of items that the fit did not have as gold.")
    happened = np.eye(len(data.classes))[labels[keep]].ravel()
    stated = posterior.probabilities[rows[keep]].clip(0, 1).ravel()
    observed, expected = calibration_curve(happened, stated, n_bins=bins)
    ax = _axes(ax)
    ax.plot([0, 1], [0, 1], color="0.7", linestyle="--")
    ax.plot(expected, observed, marker="o")
    ax.set(xlabel="stated probability", ylabel="observed frequency", title="Calibration")
    return ax


def agreement(check: "AgreementCheck", ax: Axes | None = None) -> Axes:
    """The result of `dtal.check_agreement`."""
    table, ax = check.table, _axes(ax)
    ax.fill_between(table.index, table["low"], table["high"], alpha=0.25, label="model, 90% range")
    ax.plot(table.index, table["expected"])
    ax.plot(table.index, table["observed"], "ko", label="observed")
    ax.set_yscale("symlog", linthresh=10)
    ax.set(
        xlabel="share of an item's votes",
        ylabel="items",
        title=f"Agreement, p = {check.p_value:.3f}",
    )
    ax.legend()
    return ax


def cost_loss(curves: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Mean loss against cost for each policy, with one standard deviation across seeds.

    ``curves`` is `Simulation.curves`. A run that ended early keeps its last loss. A dashed line is
    the first policy's expected loss, and the dotted ones are its 90% interval.
    """
    ax = _axes(ax)
    grid = np.linspace(0, curves["cost"].max(), 400)

    def by_seed(runs: pd.DataFrame, column: str) -> np.ndarray:
        return np.array(
            [
                run[column].to_numpy()[np.searchsorted(run["cost"], grid, side="right") - 1]
                for _, run in runs.groupby("seed")
            ]
        )

    tops, colours = [], []
    policies = list(curves.groupby("policy", sort=False))
    for policy, runs in policies:
        losses = by_seed(runs, "loss")
        mean, spread = losses.mean(axis=0), losses.std(axis=0)
        colours.append(ax.plot(grid, mean, label=str(policy))[0].get_color())
        ax.fill_between(
            grid, mean - spread, mean + spread, color=colours[-1], alpha=0.15, linewidth=0
        )
        tops.append((mean + spread)[len(grid) // 40 :].max())
    if "expected_loss_low" in curves:
        policy, runs = policies[0]
        paths = [
            np.column_stack([grid, by_seed(runs, f"expected_loss{end}").mean(axis=0)])
            for end in ("", "_low", "_high")
        ]
        style: dict[str, Any] = {"colors": colours[0], "linewidths": 0.9}
        label = f"{policy}, expected, with 90% interval"
        ax.add_collection(LineCollection(paths, linestyles=["--", ":", ":"], label=label, **style))
    ax.set(xlabel="cost", ylabel="loss", ylim=(0, 1.05 * max(*tops, 1)))
    ax.legend()
    return ax


def plan(table: pd.DataFrame, column: str = "loss", ax: Axes | None = None) -> Axes:
    """The ``loss`` or ``recall`` of `Campaign.plan` against the budget, or the ``split``."""
    ax, budget = _axes(ax), table["budget"]
    if column == "split":
        tiers = ["crowd", "expert"]
        ax.stackplot(budget, table[tiers].to_numpy().T, labels=tiers, alpha=0.7)
        if "audit_price" in table:
            ax.plot(budget, table["audit_price"], "k--", label="an audit on top")
    else:
        band = table[f"{column}_low"], table[f"{column}_high"]
        ax.plot(budget, table[column], marker="o", label="estimate")
        if len(table) > 1:
            ax.fill_between(budget, *band, alpha=0.2, linewidth=0, label="90% band")
        else:
            ax.vlines(budget, *band, alpha=0.4, label="90% band")
    ax.set(xlabel="budget", ylabel="money" if column == "split" else column)
    ax.set_ylim(bottom=None if column == "recall" else 0)
    ax.locator_params("x", nbins=4)
    ax.legend()
    return ax
