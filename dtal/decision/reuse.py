"""Between two decisions few items change, so the rest need not be valued again."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np


def by_item(
    memo: dict[Any, Any], key: Hashable, work: Callable[..., np.ndarray], *inputs: np.ndarray
) -> np.ndarray:
    """(N, ...) ``work(*inputs)``, redone only on the items whose inputs have changed.

    Each input has the items on its first axis, and must not be changed afterwards.
    """
    before, values = memo.get(key, ((), None))
    if [each.shape for each in before] != [each.shape for each in inputs]:
        values = work(*inputs)
    else:
        pairs = zip(before, inputs, strict=True)
        changed = [(old != new).any(axis=tuple(range(1, new.ndim))) for old, new in pairs]
        if len(rows := np.flatnonzero(np.any(changed, axis=0))):
            values = values.copy("K")
            values[rows] = work(*(each.T.take(rows, axis=-1).T for each in inputs))
    memo[key] = inputs, values
    return values
