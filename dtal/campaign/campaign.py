"""`Campaign`: a live labelling job, in memory or in one file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from dtal.campaign import asking, auditing, changes, exporting, setup, sheets, survey, target
from dtal.campaign.books import Books
from dtal.campaign.settings import Settings
from dtal.campaign.status import summarise
from dtal.campaign.store import Store
from dtal.data.limits import check_seed
from dtal.data.loss import Loss
from dtal.decision.policy import Policy
from dtal.decision.prices import Prices
from dtal.errors import InputError, MisfitWarning, warn
from dtal.io import details, embeddings, values
from dtal.io.columns import check_roles
from dtal.io.items import read_items
from dtal.specs import custom_names

if TYPE_CHECKING:
    from dtal.decision.rules import Rule
    from dtal.inference.posterior import Posterior
    from dtal.inference.resolving import ModelLike

PathLike = str | os.PathLike[str]


class Campaign:
    """Asks what to buy, and keeps what was paid for. Get one from `create` or `open`.

    Every change is stored whole or not at all, and several processes may share one file.

    Attributes:
        classes, prices, loss: the settings that the campaign was created with.
    """

    def __init__(self, store: Store, model: "ModelLike" = None, policy: Any = None) -> None:
        self._books, self._transformer = Books(store, model, policy), None
        settings = self._books.settings
        self.classes, self.prices, self.loss = settings.classes, settings.prices, settings.loss

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        items: Any,
        classes: Sequence[Any],
        budget: float,
        *,
        prices: Prices | None = None,
        loss: Loss | None = None,
        policy: str | Policy = "voi",
        model: "ModelLike" = None,
        votes: Any = None,
        gold: Any = None,
        features: Any = None,
        columns: Mapping[str, str] | None = None,
        seed: int = 0,
        ordered: bool = False,
        answers: Mapping[Any, Any] | None = None,
        vote_features: Sequence[str] | None = None,
        annotators: Any = None,
        missing: Sequence[Any] | None = None,
        prior: "Posterior | None" = None,
        merge_duplicates: bool = False,
        target_recall: float | None = None,
        confidence: float = 0.95,
        confirm: bool = False,
    ) -> Self:
        """Start a campaign in a new file, or in memory if ``path`` is None.

        Arguments that `dtal.read_labels` or `dtal.fit` has mean the same here. The votes and gold
        are labels that you have already: they cost nothing.

        Args:
            merge_duplicates: make one item of citations that are the same paper.
            target_recall, confidence, confirm: stop once an `audit` shows this claim.
        """
        columns, own = check_roles(columns), features if embeddings.is_own(features) else None
        sheet = read_items(items, columns, features)
        notes = list(sheet.notes)
        terms = values.check_classes(classes), prices or Prices(), loss or Loss()
        settings = Settings(*terms, setup.DEFAULT_POLICY, [], [], check_seed(seed))
        settings = replace(settings, missing=details.as_names(missing), confirm=bool(confirm))
        if target_recall is not None or confirm or confidence != 0.95:
            target.check_claim(settings, target_recall, confidence)
            claim = target_recall and float(target_recall)
            settings = replace(settings, target_recall=claim, confidence=float(confidence))
        settings = setup.with_declarations(
            setup.with_features(settings, items, sheet, features),
            columns,
            notes,
            ordered=ordered,
            answers=answers,
            vote_features=vote_features,
            annotators=annotators,
        )
        if model is None and getattr(policy, "model", None) is None:
            model = getattr(prior, "model", None)
        pool, parts = (items, sheet, own, merge_duplicates), (policy, model, prior)
        store = setup.create(path, settings, budget, pool, (votes, gold), parts, columns, notes)
        campaign = cls(store)
        if custom_names(campaign._books.settings.policy):
            campaign._books.model, campaign._books.policy = model, policy
        campaign._transformer = own if hasattr(own, "fit") else None
        return campaign

    @classmethod
    def open(
        cls,
        path: PathLike,
        model: "ModelLike" = None,
        policy: "str | Policy | Rule | None" = None,
    ) -> Self:
        """Open a campaign file. It holds no code, so pass your own parts again.

        ``model`` is needed only if it has your own classes. ``policy`` is needed only for your
        own subclass or acquisition rule; for a rule, the function alone will do.
        """
        return cls(Store(Path(path)), model, policy)

    def close(self) -> None:
        self._books.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, n: int = 100) -> pd.DataFrame:
        """Open up to ``n`` questions and reserve their price. Fill in ``label`` and `tell`.

        There are fewer if the budget runs out or nothing more is worth asking.
        """
        if n < 1:
            raise InputError(f"Ask for 1 or more questions, not {n}.")
        with self._books.session():
            return self._books.todo(asking.ask(self._books, n))

    def pending(self) -> pd.DataFrame:
        """The open questions, as `ask` gave them."""
        with self._books.session(write=False):
            return self._books.todo(list(self._books.ledger.pending.values()))

    def tell(
        self,
        answers: Any,
        *,
        by: str | None = None,
        free: bool = False,
        correct: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, float]:
        """Record a filled-in `ask` table, or any vote table. One bad row stores nothing.

        A blank label leaves its question open, and ``skip`` closes it at no cost. Another label
        from the same annotator on the same item is a correction, which also costs nothing.

        Args:
            by: the annotator of a table that names none, such as ``"expert"``.
            free: charge nothing, for labels that were paid for elsewhere.
            correct: let a label that was corrected before become current again, and let a named
                expert's label overrule the others'.

        Returns:
            The number of ``new`` answers, of which ``unasked``; of those ``corrected``,
            ``repeated`` and ``skipped``; and their ``cost``.
        """
        return changes.tell(self._books, answers, by, free, correct, check_roles(columns))

    def run(
        self,
        functions: Mapping[str, Callable[[pd.Series], Any]],
        *,
        batch: int = 50,
        workers: int = 4,
        retries: int = 2,
        backoff: float = 0.5,
        timeout: float | None = 300.0,
        progress: bool = True,
    ) -> dict[str, Any]:
        """Ask, call and tell until the budget or the stopping rule ends the job.

        Each answer is stored as it arrives, so call this again to resume. See docs/running.md.

        Args:
            functions: for ``"expert"``, ``"anyone"`` or a named annotator, a function of a row of
                `ask`. It returns a label, or a dict with ``label`` and any of ``confidence`` and
                ``cost``. Nobody else is asked.
            batch, workers: how many questions are chosen, and how many calls run, at once.
            retries, backoff: how often a failed call is tried again, after a random wait of up to
                ``backoff`` seconds that doubles each time.
            timeout: the seconds that one question may take, with its retries.

        Returns:
            How many questions were ``answered``, ``skipped`` and ``failed``, their ``cost``, and
            the annotators who were ``set_aside``, each with their last error.
        """
        from dtal.campaign.running import Runner

        runner = Runner(self._books, functions, workers, retries, backoff, timeout)
        return runner.run(batch, progress)

    def cancel(self, items: Sequence[Any] | None = None, annotator: str | None = None) -> int:
        """Close the open questions on these items, or to this annotator, or all; count them."""
        return changes.cancel(self._books, items, annotator)

    def add_items(
        self,
        items: Any,
        *,
        columns: Mapping[str, str] | None = None,
        features: Any = None,
        merge_duplicates: bool = False,
        budget: float | None = None,
    ) -> int:
        """Add items that have the campaign's feature columns. Returns how many.

        Args:
            features: their rows or the transformer, if the campaign's features came from one.
            budget: a new total budget, which is set only if the items are added.
        """
        own = self._transformer if features is None else features
        return changes.extend(
            self._books, items, check_roles(columns), own, merge_duplicates, budget
        )

    def set_budget(self, budget: float) -> None:
        """Change the total budget, to no less than is spent and reserved."""
        with self._books.session():
            changes.set_budget(self._books.ledger, budget)

    def audit(
        self,
        n: int = 100,
        included: int | None = None,
        *,
        recall: float | None = None,
        confidence: float | None = None,
        confirm: bool | None = None,
    ) -> pd.DataFrame:
        """Ask the expert about a random sample, for a bound on recall that needs no model.

        With a ``recall``, or the campaign's ``target_recall``, the audit goes on until it shows
        that claim: this gives its first ``n`` questions, and `ask` the rest. With ``confirm``, the
        expert also reads every included item. Otherwise it has ``n`` excluded items and some
        ``included`` (n / 4). `quote` gives the price beforehand, and `status` the bound.
        """
        request = auditing.Request(n, included, recall, confidence, confirm)
        with self._books.session():
            return self._books.todo(auditing.start(self._books, request))

    def quote(self, n: int = 100, included: int | None = None, **claim: Any) -> dict[str, Any]:
        """For an `audit` with these arguments, its ``labels``, ``price`` and ``best_bound``.

        That bound is what it gives if it finds no error. An audit for a target has an expected
        price, and can cost up to its ``highest_price``.
        """
        return auditing.quote(self._books, auditing.Request(n, included, **claim))

    def survey(self, n: int = 100) -> pd.DataFrame:
        """Ask the expert about ``n`` random items, or ``n`` more, for `shares`."""
        with self._books.session():
            return self._books.todo(survey.start(self._books, n))

    def shares(self, level: float = 0.95) -> pd.DataFrame:
        """Each class's label, share of the pool, and an interval from low to high."""
        with self._books.session(write=False):
            return survey.share_table(self._books, level)

    def plan(
        self,
        budget: float | None = None,
        *,
        recall: float | None = None,
        confidence: float | None = None,
        prevalence: float | None = None,
        accuracy: float | None = None,
    ) -> pd.DataFrame:
        """Simulate the rest of the job up to a total ``budget``, and change nothing.

        A row has a budget, its split between crowd and expert, the median loss and recall with
        90% bands, and the price of an audit for ``recall`` (0.95) on top. Before there are labels,
        guess the ``prevalence`` of positive items and the ``accuracy`` of a vote.
        """
        from dtal.campaign.planning import Guesses, plan

        return plan(self._books, budget, recall, confidence, Guesses(prevalence, accuracy))

    def labels(self) -> pd.DataFrame:
        """Every item's label, class probabilities, votes and source, as `Posterior.labels`."""
        return self._books.labels()

    def export(self, path: PathLike, only: Any = None, item_columns: bool = False) -> int:
        """Write the labels of all items, or of ``only`` one class, as CSV or RIS; count them.

        With ``item_columns``, a table also has who decided each item, and the items' own columns.
        """
        return exporting.export(self._books, Path(path), only, item_columns)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page on the job, its claims and its methods."""
        from dtal.campaign.report import write_report

        write_report(self._books, Path(path))

    def scores(self) -> pd.DataFrame:
        """Why the policy asks what it does: each open action's cost, gain and score, best first."""
        return self._books.assess().ranking()

    def posterior(self) -> "Posterior":
        """The policy's label model, given every answer so far.

        Under ``voi``, its ``labels(campaign.loss)`` are the campaign's. The policies of Nguyen et
        al. label by majority and by their own classifier, and this is only their crowd model.
        """
        return self._books.assess().posterior

    def status(self) -> dict[str, Any]:
        """Spending, expected quality, the weakest annotators and the audit, as JSON data."""
        facts = self._books.status(summarise)
        for note in facts["warnings"]:
            warn(note, MisfitWarning)
        return facts

    def conflicts(self) -> pd.DataFrame:
        """Each expert's label on the items where they disagree, and whether a ruling is asked."""
        with self._books.session(write=False):
            return sheets.conflict_table(self._books.ledger, self._books.items, self.classes)

    def history(self, weights: bool = False) -> pd.DataFrame:
        """The whole ledger, oldest first, with superseded answers.

        With ``weights``, each question has the inverse of the chance with which it was drawn.
        """
        books = self._books
        with books.session(write=False):
            times = books.store.times()
        table = sheets.history_table(books.ledger.events, times, books.items, books.settings)
        return table if weights else table.drop(columns="weight")
