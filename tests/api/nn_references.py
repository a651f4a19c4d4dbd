"""Plain and slow NumPy answers for the table of nn functions."""

import itertools

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def distance(x, y, p=2):
    return np.linalg.norm(x - y + 1e-6, p, axis=-1)


def pad_images(x, left, right, top, bottom, mode):
    return np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], mode)


def at_rows(x, places):
    """`x` read linearly along its last axis, whose ends repeat."""
    return np.apply_along_axis(lambda row: np.interp(places, np.arange(len(row)), row), -1, x)


def at_grid(x, rows, columns):
    return at_rows(at_rows(x, columns).swapaxes(-1, -2), rows).swapaxes(-1, -2)


def centres(old, new):
    return (np.arange(new) + 0.5) * old / new - 0.5


def at_points(x, rows, columns):
    """Each pixel weighs in by a tent about each point, so that zeros lie outside."""
    down, across = (
        relu(1 - abs(places[..., None] - np.arange(size)))
        for places, size in zip((rows, columns), x.shape[2:], strict=True)
    )
    return np.einsum("nchw,n...h,n...w->nc...", x, down, across)


def windows(x, *sizes):
    """With a stride of 1."""
    return np.lib.stride_tricks.sliding_window_view(x, sizes, range(2, x.ndim))


def largest_in(x, row_spans, column_spans):
    """The largest element of each cell, and its place in the image."""
    places = np.arange(x[0, 0].size).reshape(x.shape[2:])
    mask = np.zeros((*x.shape[:2], len(row_spans), len(column_spans)), int)
    for n, c, i, j in np.ndindex(mask.shape):
        cell = slice(*row_spans[i]), slice(*column_spans[j])
        mask[n, c, i, j] = places[cell].flat[x[n, c][cell].argmax()]
    flat = np.take_along_axis(x.reshape(*x.shape[:2], -1), mask.reshape(*x.shape[:2], -1), 2)
    return flat.reshape(mask.shape), mask


def ctc(logits, labels, steps, counts, blank=0):
    """It tries every path."""
    chances, totals = np.exp(log_softmax(logits)), np.zeros(len(labels))
    for n, (row, length, count) in enumerate(zip(labels, steps, counts, strict=True)):
        for path in itertools.product(range(logits.shape[2]), repeat=length):
            if [k for k, _ in itertools.groupby(path) if k != blank] == list(row[:count]):
                totals[n] += chances[range(length), n, path].prod()
    return -np.log(totals)


def transducer(logits, labels, steps, counts, blank=0):
    def chance(n, t, u):
        if t == steps[n]:
            return float(u == counts[n])
        here = np.exp(log_softmax(logits[n, t, u]))
        emitting = here[labels[n, u]] * chance(n, t, u + 1) if u < counts[n] else 0
        return here[blank] * chance(n, t + 1, u) + emitting

    return -np.log([chance(n, 0, 0) for n in range(len(labels))])


def multi_label_margin(x, labels):
    listed = [list(itertools.takewhile(lambda k: k >= 0, row)) for row in labels]
    return np.array(
        [
            sum(relu(1 - row[k] + np.delete(row, own)).sum() for k in own) / len(row)
            for row, own in zip(x, listed, strict=True)
        ]
    )


def arcface(cosines, labels, factor, angle, gap, scale):
    own, logits = (np.arange(len(labels)), labels), cosines.copy()
    logits[own] = np.cos(np.arccos(cosines[own]) * factor + angle) - gap
    return -log_softmax(logits * scale)[own][:, None], np.exp(log_softmax(logits * scale))
