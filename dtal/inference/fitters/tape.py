"""Record the tensor operations of one call, and repeat them on other values.

A prior is hundreds of operations on a few numbers each, so most of its time goes to Pyro's
handlers, the distributions and autograd. A tape has only the arithmetic that depends on the
argument, backward pass included. `torch.compile` does the same, but takes longer than a fit.
"""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from dtal.inference.fitters.steps import Step, compiled, in_numpy, joined, needed, slices

# A tensor's own method is quicker to call than the operator, and a tensor than a number.
_ARITHMETIC = {"add", "sub", "mul", "div"}
_METHODS = _ARITHMETIC | {"clone", "exp", "expand", "log", "neg", "permute", "pow", "reciprocal"}
_METHODS |= {"select", "sigmoid", "sqrt", "squeeze", "sum", "tanh", "unsqueeze", "view"}
_RECORDING: list["Tape"] = []


class Tape(TorchDispatchMode):
    """A function from a tensor to tensors, recorded at one argument.

    Attributes:
        sound: False once the function was seen to branch on its argument, draw random numbers or
            write into a constant. What it does outside torch cannot be seen, so check a result.
    """

    def __init__(self, function: Callable[[Tensor], Sequence[Tensor]], argument: Tensor) -> None:
        super().__init__()
        self.sound = True
        self._values: list[Any] = [None]
        self._steps: list[Step] = []
        self._places, self._numpy = {id(argument): 0}, set[int]()
        self._seen = [argument]  # keeps each id taken
        _RECORDING.append(self)
        try:
            with self:
                result = function(argument)
        finally:
            _RECORDING.pop()
        self._last = argument, result
        self._add(_listed, result, ())
        self._steps[-1] = self._steps[-1]._replace(made=0)
        self._program = compiled(joined(needed(self._steps), self._numpy, self._values))
        self._seen, self._places, self._steps = [], {}, []

    def __call__(self, argument: Tensor) -> Sequence[Tensor]:
        if self.sound and not torch.equal(argument, self._last[0]):
            values = [argument.detach(), *self._values[1:]]
            with torch.inference_mode(), np.errstate(all="ignore"):
                for run, take, made in self._program:
                    values[made] = run(*take(values))
            self._last = argument.clone(), [each.clone() for each in values[0]]
        return self._last[1]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing its compiler

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}
        result = op(*args, **named)
        draws, sized_by_values = _traits(op)
        self.sound &= not draws
        if not any(map(self._varies, (*args, *named.values()))):
            return result
        if sized_by_values:  # of which only indexing by position is safe
            self.sound &= op._opname == "index" and not self._varies(args[1])
        if op._opname == "index_put":
            self.sound &= not self._varies(args[1])
        if writes := op._schema.is_mutable:
            self.sound &= self._varies(named.get("out", args[0]))
        elif isinstance(result, Tensor) and _same_view(result, args[0]) and self._varies(args[0]):
            self._keep(result, self._places[id(args[0])])
            return result
        elif quick := in_numpy(op._opname, args, named, result):
            self._add_in_numpy(*quick, result)
            return result
        elif parts := slices(op._opname, args, result):
            for part, piece in zip(parts, result, strict=True):
                self._add_in_numpy(itemgetter(part), args[:1], piece)
            return result
        run, keys, count = op, list(named), len(args)
        if (name := op._opname) in _METHODS and isinstance(args[0], Tensor) and not named:
            run = getattr(torch._C.TensorBase, name)
            if (
                name in _ARITHMETIC
                and args[0].dtype == torch.float64
                and not torch.is_tensor(args[1])
            ):
                args = args[0], torch.as_tensor(args[1], dtype=torch.float64), *args[2:]

        def with_names(*given: Any) -> Any:
            return run(*given[:count], **dict(zip(keys, given[count:], strict=True)))

        self._add(with_names if named else run, (*args, *named.values()), result, writes)
        return result

    def _varies(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return any(id(each) in self._places for each in value)
        return id(value) in self._places

    def _place(self, value: Any) -> int:
        if isinstance(value, list | tuple) and self._varies(value):
            given = [self._place(each) for each in value]
            self._steps.append(Step(_listed, given, len(self._values)))
            value = None
        elif id(value) in self._places:
            return self._places[id(value)]
        self._values.append(value)
        return len(self._values) - 1

    def _keep(self, tensor: Tensor, place: int) -> None:
        self._seen.append(tensor)
        self._places[id(tensor)] = place

    def _add_in_numpy(self, run: Callable[..., Any], given: Sequence[Any], result: Tensor) -> None:
        self._add(run, given, result)
        self._numpy.add(len(self._values) - 1)

    def _add(
        self, run: Callable[..., Any], arguments: Sequence[Any], result: Any, writes: bool = False
    ) -> None:
        given, first = [self._place(each) for each in arguments], len(self._values)
        several = isinstance(result, list | tuple)
        for each in result if several else [result]:
            self.sound &= isinstance(each, Tensor)
            if isinstance(each, Tensor):
                self._keep(each, len(self._values))
            self._values.append(None)
        made = slice(first, len(self._values)) if several else first
        self._steps.append(Step(run, given, made, writes))


def as_one_step(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call a function that a tape must call again, because it branches or leaves torch."""
    if not _RECORDING:
        return function(*tensors)
    with _disable_current_modes():
        result = function(*tensors)
    _RECORDING[-1]._add(function, tensors, result)
    return result


@cache
def _traits(op: Any) -> tuple[bool, bool]:
    return torch.Tag.nondeterministic_seeded in op.tags, torch.Tag.dynamic_output_shape in op.tags


def _listed(*values: Any) -> Any:
    return values


def _same_view(tensor: Tensor, other: Any) -> bool:
    plain = isinstance(other, Tensor) and tensor.layout == other.layout == torch.strided
    return plain and tensor.dtype == other.dtype and tensor.is_set_to(other)
