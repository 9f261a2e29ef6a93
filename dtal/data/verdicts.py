"""The table of labels that users read: one row an item."""

import numpy as np
import pandas as pd

from dtal.data.labels import NO_GOLD, LabelData

_UNDECIDED = 0.02  # the two best labels' expected losses differ by less than this share


def label_table(
    data: LabelData,
    probabilities: np.ndarray,
    loss: np.ndarray,
    classified: bool,
    labels: np.ndarray | None = None,
) -> pd.DataFrame:
    """label, p_<class>..., votes and source, indexed by item.

    ``loss`` is indexed [truth, label], and ``classified`` says whether features were used.
    """
    risks = loss.T @ probabilities.T
    least = risks.min(axis=0)
    if labels is None:
        # The first of a tie, which rounding must not break. argmin is slow across so few rows.
        left = np.arange(len(risks), dtype=np.int16)[::-1, None]
        labels = len(risks) - 1 - ((risks <= least + 1e-9) * left).max(axis=0)
    rivals = (risks < (1 + _UNDECIDED) / (1 - _UNDECIDED) * least).sum(axis=0, dtype=np.int16)
    votes, known = data.vote_counts, data.gold != NO_GOLD
    sources = ["gold", "classifier" if classified else "prior", "undecided", "votes"]
    source = np.select([known, votes == 0, rivals > 1], [0, 1, 2], 3)
    return pd.DataFrame(
        {
            "label": pd.Index(data.classes)[np.where(known, data.gold, labels)],
            **{f"p_{name}": probabilities[:, k] for k, name in enumerate(data.classes)},
            "votes": votes,
            "source": pd.Index(sources)[source],
        },
        index=data.items.rename("item"),
    )
