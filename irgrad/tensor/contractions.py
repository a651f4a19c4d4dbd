"""Contractions that are written with a letter for each axis."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from irgrad.dialects.errors import ShapeError
from irgrad.dialects.specs import may_equal
from irgrad.dialects.value import Value, broadcast_sizes, known_size
from irgrad.frontend.arguments import as_list
from irgrad.frontend.recording import operation
from irgrad.tensor.arithmetic import multiply
from irgrad.tensor.diagonals import diagonal
from irgrad.tensor.manipulation import tensor_list
from irgrad.tensor.sizes import product, to_axis

__all__ = ["einsum", "tensordot"]

Label = str | int
"""A letter, or a negative number for an axis under the dots, counted from their end."""
Term = tuple[Value, list[Label]]

_ASSUMED_SIZE = 64
"""What an open size counts as, when the order of the products is chosen."""


def _labels(text: str, unnamed: int) -> list[Label]:
    before, dots, after = text.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise ShapeError(f"'{text}' must hold only letters, and '...' at most once")
    return [*before, *(range(-unnamed, 0) if dots else ()), *after]


def _parse(equation: str, operands: Sequence[Value]) -> tuple[list[Term], list[Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(texts := left.split(",")) != len(operands):
        raise ShapeError(f"'{equation}' needs {len(texts)} operands, but gets {len(operands)}")
    terms = []
    for text, x in zip(texts, operands, strict=True):
        if len(labels := _labels(text, x.rank - len(text) + len("..."))) != x.rank:
            raise ShapeError(f"'{text}' does not fit {x.spec}")
        terms.append((x, labels))
    uses = Counter(label for _, labels in terms for label in labels)
    if not arrow:
        right = "..." + "".join(sorted(c for c in uses if isinstance(c, str) and uses[c] == 1))
    output = _labels(right, sum(isinstance(label, int) for label in uses))
    if len(set(output)) != len(output) or not uses.keys() >= set(output):
        raise ShapeError(f"each letter of the result '{right}' must be new, and name an input axis")
    return terms, output


def _without_repeats(x: Value, labels: list[Label]) -> Term:
    for label in dict.fromkeys(labels):
        while len(axes := [at for at, each in enumerate(labels) if each == label][:2]) == 2:
            if not may_equal(x.shape[axes[0]], x.shape[axes[1]]):
                raise ShapeError(f"the axes '{label}' of {x.spec} differ in size")
            x = diagonal(x, 0, *axes)
            labels = [*(each for at, each in enumerate(labels) if at not in axes), label]
    return x, labels


def _summed_to(term: Term, needed: set[Label]) -> Term:
    x, labels = term
    axes = [at for at, label in enumerate(labels) if label not in needed]
    return x.sum(axes) if axes else x, [label for label in labels if label in needed]


def _arranged(term: Term, sizes: dict[Label, Any], *groups: list[Label]) -> Value:
    """The term with one axis for each group of labels."""
    x, labels = term
    order = [label for group in groups for label in group]
    whole = x.transpose(map(labels.index, order)).broadcast(map(sizes.get, order))
    return whole.reshape(product(map(sizes.get, group)) for group in groups)


def _contracted(left: Term, right: Term, needed: set[Label], sizes: dict[Label, Any]) -> Term:
    left, right = _summed_to(left, needed | {*right[1]}), _summed_to(right, needed | {*left[1]})
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [c for c in shared if c in needed], [c for c in shared if c not in needed]
    rows, columns = ([c for c in labels if c not in shared] for _, labels in (left, right))
    lead = [[label] for label in batch]
    a, b = (
        _arranged(left, sizes, *lead, rows, inner),
        _arranged(right, sizes, *lead, inner, columns),
    )
    labels = [*batch, *rows, *columns]
    return (a @ b if inner else multiply(a, b)).reshape(map(sizes.get, labels)), labels


def _order(terms: list[Term], output: list[Label], sizes: dict[Label, Any]) -> list[Any]:
    """The positions of the terms to multiply next. Each product joins the end of the list."""
    if len(terms) < 3:
        return [range(len(terms))]
    import opt_einsum

    letters = {label: opt_einsum.get_symbol(at) for at, label in enumerate(sizes)}
    known = {c: size if isinstance(size, int) else _ASSUMED_SIZE for c, size in sizes.items()}
    inputs = ",".join("".join(map(letters.__getitem__, labels)) for _, labels in terms)
    equation = f"{inputs}->{''.join(map(letters.__getitem__, output))}"
    shapes = [tuple(known[label] for label in labels) for _, labels in terms]
    return list(opt_einsum.contract_path(equation, *shapes, shapes=True)[0])


def contract(terms: list[Term], output: list[Label]) -> Value:
    """The sum of the products of the terms, over each label that the output lacks."""
    terms = [_without_repeats(*term) for term in terms]
    sizes: dict[Label, Any] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.sizes, strict=True):
            if (common := broadcast_sizes((sizes.get(label, 1),), (size,))) is None:
                raise ShapeError(
                    f"the sizes {known_size(sizes[label])} and {size} of paired axes differ"
                )
            sizes[label] = common[0]
    for positions in _order(terms, output, sizes):
        result, *factors = (terms[at] for at in positions)
        terms = [term for at, term in enumerate(terms) if at not in positions]
        while factors:
            factor = factors.pop()
            needed = {*output, *(label for _, labels in terms + factors for label in labels)}
            result = _contracted(result, factor, needed, sizes)
        terms.append(result)
    x, labels = _summed_to(terms[0], set(output))
    return x.transpose(map(labels.index, output))


@operation
def einsum(equation: str, *operands: Value) -> Value:
    """Sums products of elements, as an equation such as "bij,bjk->bik" says."""
    return contract(*_parse(equation, tensor_list(operands)))


def _paired_axes(axes: Any, x: Value, y: Value) -> tuple[list[int], list[int]]:
    if not isinstance(axes, list | tuple):
        if not 0 <= axes <= min(x.rank, y.rank):
            raise ShapeError(f"cannot pair {axes} axes of {x.spec} and {y.spec}")
        return list(range(x.rank - axes, x.rank)), list(range(axes))
    lists = axes if axes and isinstance(axes[0], list | tuple) else [axes]
    first, second = as_list(lists[0]), as_list(lists[min(len(lists), 2) - 1])
    first, second = first + second[len(first) :], second + first[len(second) :]
    return [to_axis(axis, x) for axis in first], [to_axis(axis, y) for axis in second]


@operation
def tensordot(x: Value, y: Value, axes: Any = 2) -> Value:
    """Sums products over the last `axes` axes of `x` and the first of `y`, or over listed ones.

    One list of axes serves for both tensors. Of two lists, the shorter goes on as the longer does.
    """
    of_x, of_y = _paired_axes(axes, x, y)
    if len(set(of_x)) != len(of_x) or len(set(of_y)) != len(of_y):
        raise ShapeError(f"the axes {axes} repeat one")
    left: list[Label] = list(range(x.rank))
    right: list[Label] = [of_x[of_y.index(a)] if a in of_y else x.rank + a for a in range(y.rank)]
    return contract([(x, left), (y, right)], [label for label in left + right if label not in of_x])
