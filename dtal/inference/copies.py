"""Annotators who agree with each other too well to be two."""

import numpy as np
from scipy import sparse
from scipy.special import betainc

from dtal.data.labels import LabelData

_MOST, _LEAST_VOTES = 500, 20  # the busiest annotators are compared, on this many shared items
_OF_THE_CROWD, _OF_THE_ERRORS = 0.15, 0.4


def look_alikes(data: LabelData, accuracy: np.ndarray) -> np.ndarray:
    """(T,) the position of an annotator whom each one seems to copy, or -1.

    A pair's disagreement must be surely far below what each has with the rest, or half of that and
    below what their own error rates imply. A model that copies took over gives them no errors.
    """
    work = np.bincount(data.annotator, minlength=len(data.annotators))
    result, busy = np.full(len(work), -1), np.argsort(-work, kind="stable")[:_MOST]
    busy = busy[work[busy] >= _LEAST_VOTES]
    if data.scores or len(busy) < 2:
        return result

    def overlap(cell: np.ndarray) -> np.ndarray:
        shape = len(work), cell.max() + 1
        given = sparse.csr_matrix((np.ones(len(cell)), (data.annotator, cell)), shape)[busy]
        given = given.sign()
        return (given @ given.T).toarray() * (1 - np.eye(len(busy)))

    shared = overlap(data.item)
    apart = np.maximum(shared - overlap(data.item * len(data.options) + data.label), 0)
    usual, wrong = apart.sum(axis=1) / np.maximum(shared.sum(axis=1), 1), 1 - accuracy[busy]
    least, implied = np.minimum.outer(usual, usual), np.add.outer(wrong, wrong)
    implied -= 2 * np.outer(wrong, wrong)
    limit = np.clip(_OF_THE_ERRORS * implied, _OF_THE_CROWD * least, least / 2)
    doubt = betainc(shared - apart + 0.5, apart + 0.5, 1 - limit) * len(busy)
    doubt[shared < _LEAST_VOTES] = np.inf
    if data.panel is not None:
        group = data.panel["group"].reindex(data.annotators.astype(str)[busy], fill_value="")
        names = group.to_numpy(str)
        doubt[(names == names[:, None]) & (names != "")] = np.inf
    found = doubt.min(axis=1) < 0.01
    result[busy[found]] = busy[doubt.argmin(axis=1)[found]]
    return result
