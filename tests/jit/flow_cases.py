"""Functions of a float64 matrix, which give the same for a NumPy array and for a tensor."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

import irgrad as paddle

CASES = []


def case(function):
    CASES.append(function)
    return function


def stack(items):
    return np.stack(items) if isinstance(items[0], np.ndarray) else paddle.stack(items)


@case
def if_elif_else(x):
    if x.sum() > 5:
        y = x * 2
    elif x.sum() > 0:
        y = x * x
    else:
        y = -x
    return y


@case
def one_sided_assignment(x):
    scale = 1
    if x.sum() > 0:
        temporary = x * 3
        x, scale = temporary + 1, 0.1
    return x * scale


@case
def defined_and_used_under_the_same_condition(x):
    if x.sum() > 0:
        y = x * x
    x = x + 1
    if (x - 1).sum() > 0:
        x = x + y
    return x


@case
def conditional_expression(x):
    return (x * x if x.mean() > 0 else x + 1) * (0.1 if x.max() > 2 else 3)


@case
def boolean_operators(x):
    total, factor = x.sum(), None
    if (total > 0 and not total > 5) or factor is not None or -50 < total < -5:
        return x * total
    return x


@case
def short_circuit_protects_an_index(x):
    at = 0
    while at < x.shape[0] and x[at].sum() > 0:
        at += 1
    return x * at


@case
def early_returns(x):
    if x.sum() > 0:
        if x.max() > 2:
            return x * x, 1
        x = x + 1
    y = x * 3
    if y.min() < -3:
        return y, 2
    return y * x, 3


@case
def while_with_python_numbers(x):
    trips, weight = 0, 1
    while abs(x).max() > 0.3:
        x = x / 2
        trips += 1
        weight *= 0.1
    return x * weight + trips / 3, trips


@case
def while_true(x):
    while True:
        x = x * 0.5
        if abs(x).max() < 0.1:
            return x * x


@case
def break_continue_else(x):
    total = 0
    for row in x:
        if row[0] < 0:
            continue
        if row[0] > 2:
            break
        total = total + row.sum() ** 2
    else:
        total = total - 100
    return x.sum() + total


@case
def return_from_nested_loops(x):
    for i in range(x.shape[0]):
        for j in range(3):
            if x[i][j] > 1:
                return x[i] * (i + j)
    return x[0] * x[0]


@case
def range_of_a_tensor(x):
    y = x
    for at in range(int(abs(x).max() * 3), -1, -2):
        y = y * 0.9 + x * at
    return y


@case
def long_python_range_with_a_break(x):
    for step in range(10_000):
        x = x * 0.7 + 1 / (step + 10)
        if abs(x).max() < 0.2:
            break
    return x * step


@case
def endless_count(x):
    for trip in itertools.count(2):
        x = x / trip
        if abs(x).max() < 0.1:
            break
    return x.reshape([np.prod(x.shape)]) * divmod(trip, 2)[0]


@case
def python_objects_with_a_break(x):
    for factor in (0.5, 0.25, 0.125):
        if abs(x).max() < 0.6:
            break
        x = x * factor
    return x


@case
def enumerate_zip_reversed(x):
    total = 0
    for at, (left, right) in enumerate(zip(x, reversed(x[1:]), strict=False), 1):
        total = total + at * left * right
    return total + x[0]


@case
def appending(x):
    state, states = x[0], [x[0] * 2]
    alias = states
    for row in x:
        state = state * 0.5 + row * row
        states.append(state)
    alias.append(state + 1)
    return stack(states) * len(states), states[-2], sum(states)


@case
def appending_in_a_branch(x):
    kept, positions = [x[0]], []
    for at, row in enumerate(x):
        if row.sum() > 0:
            kept += [row * row]
            positions.append(at)
    total = x[0]
    for row in kept:
        total = total * 0.5 + row
    return stack(kept), total * (sum(positions) if positions else -1)


@case
def used_after_the_loop(x):
    for row in x:
        last = row * row
    return last


@case
def typed_by_the_first_trip(x):
    state, total = None, 0
    for row in x:
        state = row if state is None else state * row
        total = total + x * state
    return total


@case
def containers_as_state(x):
    pair, table = [x[0], x[0] + 1], {"count": 0, "sum": (x[0], 1.5)}
    for row in x:
        pair[0], pair[1] = pair[1] * 0.5, pair[0] * row
        table["count"] += 2
        table["sum"] = table["sum"][0] + row, table["sum"][1] * 1.1
    return pair[0] + pair[1] * table["count"] + table["sum"][0] * table["sum"][1]


@case
def closures_and_nonlocal(x):
    count, total = 0, x[0]

    def add(row, weight=2):
        nonlocal count, total
        count += 1
        if row.sum() > 0:
            total = total + row * row * weight

    steps = [lambda row: add(row), lambda row: add(-row, weight=3)]
    for row in x:
        for step in steps:
            step(row)
    return total / count


@dataclass
class Point:
    left: object
    right: object


class Base:
    def __init__(self, x):
        self.__held = x

    @property
    def held(self):
        return self.__held if self.__held.sum() > 0 else -self.__held

    def step(self, row):
        if row.sum() > 0:
            self.__held = self.__held * 0.5 + row


class Derived(Base):
    def step(self, row):
        if row.max() > -1:
            super().step(row * row)


@case
def objects(x):
    holder, point = Derived(x[0]), Point(x[0], 0)
    for row in x:
        holder.step(row)
        point = Point(point.left * row, point.right + 1)
    return holder.held + point.left * point.right


def _power(x, exponent):
    if exponent == 0:
        return x
    return x * _power(x, exponent - 1) if x.sum() > 0 else -x


@case
def recursion(x):
    return _power(x, 3)


@case
def open_sizes(x):
    count, width = x.shape
    flat = x.reshape([count * width]) / len(x) + 1 / count + x.size + count**-1
    if count in (1, 2) and isinstance(count, int):
        flat = flat * math.sqrt(count)
    return flat[: max(count - 1, 1)] * min(count, 3) + math.ceil(count / 2) + -count % 3


@case
def comprehensions_and_generators(x):
    def scaled():
        for factor in (1, 2):
            yield x * factor

    parts = [part if part.sum() > 0 else part * part for part in scaled()]
    return sum(parts) if any(part.max() > 3 for part in parts) else parts[0]


@case
def try_with_python_errors(x):
    try:
        factor = {}["factor"]
    except KeyError:
        factor = 2
    finally:
        x = x + 1
    if (total := x.sum()) > 0:
        del factor
        return x * total
    return x * factor
