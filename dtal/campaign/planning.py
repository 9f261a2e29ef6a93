"""`Campaign.plan`: what each budget is expected to buy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dtal.campaign.books import Books
from dtal.campaign.ledger import Ledger
from dtal.campaign.loop import Loop
from dtal.campaign.target import check_claim
from dtal.data.labels import ANYONE, EXPERT, NO_GOLD
from dtal.decision.policy import State
from dtal.decision.prices import check_amount
from dtal.decision.quality import possible_chances
from dtal.decision.recall import UNKNOWN, stratify
from dtal.decision.rehearsal import Course, Rehearsal, Source
from dtal.errors import InputError
from dtal.progress import counted

_DRAWS, _WORLDS, _AUDITED = 32, 96, 7
_READINGS = 8
_ITEMS, _CELLS, _CLASSES = 6000, 20_000_000, 30  # a larger pool is played on a sample of it
_MOST_VOTES = 50
_SURE = 40  # a guess is given the weight of this many observations
_SHARED = 0.5  # by guess, up to this share of a crowd's errors are made by all of it alike


@dataclass(frozen=True)
class Guesses:
    prevalence: float | None
    accuracy: float | None


def plan(
    books: Books,
    budget: float | None,
    recall: float | None,
    confidence: float | None,
    guesses: Guesses,
) -> pd.DataFrame:
    settings, rng = books.settings, np.random.default_rng([books.settings.seed, 4])
    k, recall = len(settings.classes), recall or settings.target_recall
    claim = recall or 0.95, settings.confidence if confidence is None else confidence
    if recall is not None or confidence is not None:
        check_claim(settings, *claim)
    if len(settings.options) > _CLASSES:
        raise InputError(f"A plan takes at most {_CLASSES} classes and answers.")
    with books.session(write=False):
        ledger, size = books.ledger, len(books.items)
        # Known positives alone say nothing of the pool or the crowd.
        examples = ledger.starting_gold >= set(ledger.gold) and len(set(ledger.gold.values())) < 2
        labelled = bool(ledger.vote_items) or not examples
        known = bool(labelled or books.store.arrays("prior"))
        if guessed := not known or guesses != Guesses(None, None):
            data = settings.pool(books.items)
            state = State(data, settings.loss.table(data.classes), settings.prices)
        else:
            loop = books.loop()
    if guessed and labelled:
        raise InputError(
            "The campaign has labels, and the plan goes by those. Leave the guesses out."
        )
    budget, spent = float(ledger.budget) if budget is None else budget, float(ledger.spent)
    check_amount(budget, "The budget")
    draws = int(np.clip(_CELLS // (500 * 9 * k * k), 4, _DRAWS)) // 2 * 2
    rows = np.sort(rng.permutation(size)[: min(_ITEMS, _CELLS // (draws * 9 * k * k))])
    scale = size / len(rows)
    if guessed:
        rehearsal = _from_guesses(state, rows, scale, guesses, settings.positive, rng)
    else:
        state, rehearsal = _from_labels(books, loop, rows, scale, draws)
    floor = 0.0 if settings.loss.value is None else 1 / settings.loss.value
    extras = np.unique(np.linspace(0, max(budget - spent, 0), _READINGS + 1))
    audit = (*claim, settings.confirm) if settings.prices.expert is not None else None
    readings = []
    for world in counted(range(_WORLDS), "plan"):
        course = rehearsal.play(world, extras[-1] / scale, floor, rng)
        gold = state.data.gold[rows] != NO_GOLD
        for extra in extras:
            found = _reading(
                rehearsal,
                course,
                extra / scale,
                scale,
                gold,
                settings.positive,
                audit if world < _AUDITED else None,
            )
            readings.append({"budget": spent + extra, **found})
    return _summary(pd.DataFrame(readings), ledger, settings.prices.of(EXPERT))


def _sources(
    state: State, rows: np.ndarray, scale: float, m: int, voter: Callable[[str], Any]
) -> list[Source]:
    """``voter`` gives an annotator's table, contexts and group."""
    sources, k = [], len(state.loss)
    for who in (ANYONE, *(str(annotator.name) for annotator in state.prices.annotators), EXPERT):
        if not (
            allowed := state.available(who)[rows] * (_MOST_VOTES if who == ANYONE else 1)
        ).any():
            continue
        if who == EXPERT:
            table = np.broadcast_to(np.eye(k)[:, None], (_DRAWS, 1, k, m, k))
            parts: Any = table, np.zeros(len(rows), dtype=int), None
        else:
            parts = voter(who)
        capacity = state.capacity(who) / scale
        sources.append(
            Source(
                state.prices.of(who), who == EXPERT, parts[0], parts[1], allowed, capacity, parts[2]
            )
        )
    return sources


def _from_labels(
    books: Books, loop: Loop, rows: np.ndarray, scale: float, draws: int
) -> tuple[State, Rehearsal]:
    from dtal.inference.worlds import Worlds

    view = books.view(loop)
    state, worlds = replace(view.state, pending=()), Worlds.of(view.posterior, draws)
    states = worlds.states(rows)

    def voter(who: str) -> tuple[object, ...]:
        return *worlds.answers_by_state(who, rows), worlds.group_of(who, rows)

    sources = _sources(state, rows, scale, states.shape[3], voter)
    classes = possible_chances(view, rows, _WORLDS)
    return state, Rehearsal(states, sources, state.room[rows], state.loss, classes)


def _from_guesses(
    state: State,
    rows: np.ndarray,
    scale: float,
    guesses: Guesses,
    positive: int | None,
    rng: np.random.Generator,
) -> Rehearsal:
    """Items that are all alike, each with a true class and one that the crowd sees."""
    k, prices = len(state.loss), state.prices
    stated = {str(a.name): a.accuracy for a in prices.annotators if a.accuracy is not None}
    if state.data.panel is not None:
        stated = state.data.panel["accuracy"].dropna().to_dict() | stated
    has_crowd = prices.vote is not None or any(str(a.name) not in stated for a in prices.annotators)
    needed = {"prevalence": positive is not None, "accuracy": has_crowd}
    if lacking := [
        name for name, need in needed.items() if need and getattr(guesses, name) is None
    ]:
        raise InputError(
            f"There are no labels to plan from yet, so guess the {' and the '.join(lacking)}, as "
            "in --prevalence 0.05 --accuracy 0.8: the share of positive items, and how often a "
            "vote is right."
        )
    for name, share in vars(guesses).items():
        if share is not None and not 0 < share < 1:
            raise InputError(f"The {name} must be between 0 and 1, not {share}.")
    if guesses.prevalence is not None and positive is None:
        raise InputError("A prevalence needs a positive class.")
    classes = np.full(k, 1 / k)
    if guesses.prevalence is not None:
        classes = np.where(
            np.arange(k) == positive, guesses.prevalence, (1 - guesses.prevalence) / (k - 1)
        )

    def errors(accuracy: float) -> np.ndarray:
        return rng.beta(5 * _SURE * max(1 - accuracy, 1e-3), 5 * _SURE * accuracy, _DRAWS)

    def confusion(error: np.ndarray) -> np.ndarray:
        return np.where(np.eye(k), 1 - error[:, None, None], error[:, None, None] / (k - 1))

    wrong, guessing = errors(guesses.accuracy or 0.5), (k - 1) / k
    shared = np.minimum(wrong, guessing) * rng.uniform(0, _SHARED, _DRAWS)
    own = (wrong - shared) / (1 - shared / guessing)
    joint = rng.dirichlet(classes * _SURE / (k * classes.min()), _DRAWS)[:, :, None] * confusion(
        shared
    )

    def voter(who: str) -> tuple[object, ...]:
        table = (
            confusion(errors(stated[who]))[:, :, None] if who in stated else confusion(own)[:, None]
        )
        return np.broadcast_to(table[:, None], (_DRAWS, 1, k, k, k)), 0 * rows, None

    states = np.broadcast_to(joint[:, None], (_DRAWS, len(rows), k, k))
    return Rehearsal(states, _sources(state, rows, scale, k, voter), state.room[rows], state.loss)


def _reading(
    rehearsal: Rehearsal,
    course: Course,
    money: float,
    scale: float,
    gold: np.ndarray,
    positive: int | None,
    audit: tuple[float, float, bool] | None,
) -> dict[str, float]:
    """One world after some of its purchases, scaled up to the whole pool."""
    done = slice(np.searchsorted(course.price.cumsum(), money * (1 + 1e-9), side="right"))
    items, by_expert, chances = (
        course.item[done],
        course.is_expert[done],
        rehearsal.start.sum(axis=2),
    )
    last = len(items) - 1 - np.unique(items[::-1], return_index=True)[1]
    chances[items[last]] = course.chances[last]
    labels = (chances @ rehearsal.loss).argmin(axis=1)
    reading = {
        "crowd": scale * course.price[done][~by_expert].sum(),
        "expert": scale * course.price[done][by_expert].sum(),
        "loss": scale * rehearsal.loss[course.truth, labels].sum(),
    }
    if positive is None:
        return reading
    found = labels[course.truth == positive] == positive
    reading["recall"] = found.mean() if len(found) else np.nan
    if audit is not None:
        unseen, rng = ~gold, np.random.default_rng(0)
        unseen[items[by_expert]] = False
        pool = np.arange(round(scale * len(labels))) % len(labels)
        included, unseen = labels[pool] == positive, unseen[pool]
        strata = stratify(chances[pool, positive], included, unseen, *audit, rng)
        reading["audit"] = len(strata.wanted(np.where(unseen, UNKNOWN, included), audit[0]))
    return reading


def _summary(readings: pd.DataFrame, ledger: Ledger, expert_price: float) -> pd.DataFrame:
    groups, paid = readings.groupby("budget"), ledger.spent_by_tier()
    table = pd.DataFrame({tier: groups[tier].mean() + paid[tier] for tier in ("crowd", "expert")})
    for name in readings.columns.intersection(["loss", "recall"]):
        table[name] = groups[name].median()  # a few worlds with a fooled crowd would rule a mean
        table[f"{name}_low"], table[f"{name}_high"] = (
            groups[name].quantile(q) for q in (0.05, 0.95)
        )
    if "audit" in readings:
        table["audit_price"] = groups["audit"].median() * expert_price
    return table.reset_index()
