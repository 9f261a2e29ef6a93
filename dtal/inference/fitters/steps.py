"""A tape's steps. Plain arithmetic runs in NumPy, where a call costs a fifth of torch's."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit, xlogy
from torch import Tensor

_IN_NUMPY: dict[tuple[str, int], Callable[..., Any]] = {
    **{(name, 2): getattr(operator, name) for name in ("add", "sub", "mul", "pow")},
    **{(name, 1): getattr(np, name) for name in ("exp", "log", "reciprocal", "sqrt", "tanh")},
    ("div", 2): operator.truediv,
    **{(name, 2): np.dot for name in ("dot", "mm")},
    ("neg", 1): operator.neg,
    ("rsub", 2): lambda right, left: left - right,
    ("sigmoid", 1): expit,
    ("sigmoid_backward", 2): lambda slope, y: slope * (1 - y) * y,
    ("softplus", 1): partial(np.logaddexp, 0.0),
    ("tanh_backward", 2): lambda slope, y: slope * (1 - y * y),
    ("xlogy", 2): xlogy,
}
_FILLS = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_SMALL = 8192  # numbers; with more, torch's loops are the quicker
_FEW = 256  # the same, for NumPy's slow logaddexp


class Step(NamedTuple):
    """``values[made] = run(*values[given])``, which may also write into what it is given."""

    run: Callable[..., Any]
    given: list[int]
    made: int | slice
    writes: bool = False


def in_numpy(
    name: str, args: Sequence[Any], named: dict[str, Any], result: Any
) -> tuple[Any, Sequence[Any]] | None:
    """The function of arrays that does what this torch operator just did, and its arguments."""
    if not isinstance(result, Tensor) or not _plain(result) or not result.is_contiguous():
        return None
    if name in _FILLS:  # a copy, since a later step may write into it
        return np.copy, [result.clone()]
    if not all(_plain(each) for each in args if isinstance(each, Tensor)):
        return None
    if name == "clone":
        return np.copy, args[:1]
    if named:
        return None
    if name in ("cat", "stack") and all(_plain(each) and each.numel() for each in args[0]):
        return _joining(name, args[1] if len(args) > 1 else 0, result.ndim), args[0]
    if name == "clamp" and len(args) == 3 and all(type(each) is float for each in args[1:]):
        return lambda x, low, high: np.minimum(np.maximum(x, low), high), args
    if name in ("view", "squeeze", "unsqueeze"):
        return operator.methodcaller("reshape", tuple(result.shape)), args[:1]
    if name in ("index", "index_put"):  # by constants, or the tape is not used
        index = tuple(slice(None) if each is None else each.numpy() for each in args[1])
        if name == "index":
            return operator.itemgetter(index), args[:1]
        cells = np.arange(result.numel()).reshape(result.shape)[index]
        if len(args) > 3 and args[3] and cells.shape == args[2].shape:
            return partial(_accumulated, cells.ravel()), [args[0], args[2]]
    if name == "softplus_backward" and tuple(args[2:]) == (1, 20):
        return lambda slope, x: slope * expit(x), args[:2]
    if name == "sum" and not args[0].ndim:
        return operator.pos, args[:1]
    if name == "sum" or (name == "logsumexp" and args[0].ndim and args[0].numel() <= _FEW):
        axes = tuple(args[1]) if len(args) > 1 and args[1] else None
        total = np.add.reduce if name == "sum" else np.logaddexp.reduce
        return partial(total, axis=axes, keepdims=result.ndim == args[0].ndim), args[:1]
    return (_IN_NUMPY[name, len(args)], args) if (name, len(args)) in _IN_NUMPY else None


def _joining(name: str, axis: int, rank: int) -> Callable[..., Any]:
    if name == "cat":
        return lambda *parts: np.concatenate(parts, axis)
    if axis % rank == 0:
        return lambda *parts: np.array(parts)  # several times as quick as stack
    return lambda *parts: np.stack(parts, axis)


def _accumulated(cells: np.ndarray, base: np.ndarray, values: np.ndarray) -> np.ndarray:
    return base + np.bincount(cells, values.ravel(), base.size).reshape(base.shape)


def slices(name: str, args: Sequence[Any], result: Any) -> list[slice]:
    """Where the parts lie, if this torch operator just split a vector that NumPy should."""
    if name != "split_with_sizes" or args[0].ndim > 1 or not args[0].is_contiguous():
        return []
    ends = accumulate(map(len, result), initial=0)
    return [slice(*each) for each in pairwise(ends)] if _plain(args[0]) else []


def _plain(tensor: Tensor) -> bool:
    dense = tensor.layout == torch.strided
    return dense and tensor.dtype == torch.float64 and tensor.numel() <= _SMALL


def needed(steps: list[Step]) -> list[Step]:
    """The steps that the last one rests on. A prior works out much that some data never uses."""
    wanted, kept = {0}, []
    for step in reversed(steps):
        made = step.made
        places = [made] if isinstance(made, int) else range(made.start, made.stop)
        if step.writes or not wanted.isdisjoint(places):
            wanted.update(step.given)
            kept.append(step)
    return kept[::-1]


def joined(steps: list[Step], numpy: set[int], values: list[Any]) -> list[Step]:
    """Put conversions between the steps that make the ``numpy`` places and the others.

    A conversion shares memory, and gets a new place at the end of ``values``.
    """
    result: list[Step] = []
    arrays, tensors = {place: place for place in numpy}, dict[int, int]()

    def convert(how: Callable[[Any], Any], place: int) -> int:
        # A constant with no axes becomes a NumPy scalar, whose arithmetic is ten times as quick.
        values.append(None if values[place] is None else how(values[place].detach())[()])
        if values[place] is None:
            result.append(Step(how, [place], len(values) - 1))
        return len(values) - 1

    def as_array(place: int) -> int:
        if place not in arrays and (values[place] is None or torch.is_tensor(values[place])):
            arrays[place] = convert(Tensor.numpy, tensors.get(place, place))
        return arrays.get(place, place)

    def as_tensor(place: int) -> int:
        if place in numpy and place not in tensors:
            # A NumPy scalar is copied, and would miss a later write into the tensor.
            tensors[place] = convert(_tensor, arrays.pop(place))
        return tensors.get(place, place)

    for step in steps:
        form = as_array if isinstance(step.made, int) and step.made in numpy else as_tensor
        given = [form(place) for place in step.given]
        result.append(step._replace(given=given))
    return result


def compiled(steps: list[Step]) -> list[tuple[Any, Any, int | slice]]:
    """Each step's function, what takes its arguments from the values, and where its result goes.

    A result takes the place of one that is no longer needed, and so frees its memory.
    """
    last_use = {place: index for index, step in enumerate(steps) for place in step.given}
    moved, free, program = dict[int, int](), list[int](), []
    for index, (run, given, made, _) in enumerate(steps):
        places = [moved.get(place, place) for place in given]
        free += [
            moved[place] for place in set(given) if last_use[place] == index and place in moved
        ]
        if isinstance(made, int) and made:
            moved[made] = made = free.pop() if free else made
        take = places if len(places) > 1 else [slice(places[0], places[0] + 1)]
        program.append((run, operator.itemgetter(*take), made))
    return program


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.asarray(array, order="C"))
