"""`einsum`, as diagonals, sums and matrix products of two operands at a time."""

import string
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from dy2st.runtime import ops
from dy2st.runtime.numpy.composites.products import contract
from dy2st.runtime.numpy.composites.views import writeable_diagonal
from dy2st.runtime.numpy.registry import implements, supported
from dy2st.runtime.numpy.values import as_array, expect_sizes, scalar_if_0d, with_layout
from dy2st.runtime.ops import Array
from dy2st.runtime.tracing.number import check_range
from dy2st.runtime.tracing.storage import UNKNOWN_LAYOUT

# Labels for the axes that "..." stands for, aligned at the right.
_UNNAMED = string.digits


class Term(NamedTuple):
    array: Array
    labels: str

    def summed_to(self, wanted: str) -> "Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        if not axes:
            return self
        return Term(ops.reduce_sum(self.array, axes=axes), "".join(k for k in self.labels if k in wanted))

    def arranged(self, labels: str) -> Array:
        """With its axes in this order, and one of size 1 for each label that it lacks."""
        order = tuple(self.labels.index(label) for label in labels if label in self.labels)
        missing = [axis for axis, label in enumerate(labels) if label not in self.labels]
        return ops.expand_dims(ops.transpose(self.array, axes=order), missing)


def _spelled_out(labels: str, unnamed: int) -> str:
    supported(
        0 <= unnamed <= len(_UNNAMED) and set(labels.replace("...", "", 1)) <= set(string.ascii_letters)
    )
    return labels.replace("...", _UNNAMED[len(_UNNAMED) - unnamed :])


def _term(x: Array, written: str) -> Term:
    labels = _spelled_out(written, x.ndim - len(written) + 3 if "..." in written else 0)
    supported(len(labels) == x.ndim)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, last = labels.index(repeated[0]), labels.rindex(repeated[0])
        expect_sizes([x.shape[first]], [x.shape[last]], "dimensions for a collapsing index don't match")
        x = writeable_diagonal(x, 0, first, last)
        labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + repeated[0]
    return Term(x, labels)


def _output(written: str | None, terms: list[Term], inputs: str) -> str:
    unnamed = max(sum(label in _UNNAMED for label in term.labels) for term in terms)
    if written is None:
        counts = Counter(filter(str.isalpha, inputs))
        written = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    labels = _spelled_out(written, unnamed)
    supported(len(set(labels)) == len(labels) and ("..." in written or not unnamed))
    supported(set(labels) <= {label for term in terms for label in term.labels})
    return labels


def _combined(a: Term, b: Term, wanted: str) -> Term:
    a, b = a.summed_to(b.labels + wanted), b.summed_to(a.labels + wanted)
    summed = [label for label in a.labels if label in b.labels and label not in wanted]
    batch = [label for label in a.labels if label in b.labels and label in wanted]
    own = [label for label in a.labels + b.labels if label not in summed + batch]
    if not summed or not own:
        labels = "".join(dict.fromkeys(a.labels + b.labels))
        return Term(a.arranged(labels) * b.arranged(labels), labels).summed_to(wanted)
    for label in summed:
        sizes = a.array.shape[a.labels.index(label)], b.array.shape[b.labels.index(label)]
        check_range((sizes[0] == 1) == (sizes[1] == 1), "`einsum` stretches an axis that it sums over")
    pairs = [[(a.labels.index(k), b.labels.index(k)) for k in group] for group in (summed, batch)]
    return Term(contract(a.array, b.array, *pairs), "".join(batch + own))


def _result_size(a: Term, b: Term, wanted: str) -> int:
    sizes = {
        k: size for term in (a, b) for k, size in zip(term.labels, ops.static_shape(term.array), strict=True)
    }
    return int(np.prod([size or 64 for label, size in sizes.items() if label in wanted], dtype=object))


@implements(np.einsum, direct=True)
def einsum(subscripts: str, /, *operands: Any, optimize: Any = False) -> Array:
    inputs, arrow, written = subscripts.replace(" ", "").partition("->")
    arrays = ops.promote(*map(as_array, operands))
    supported(arrays[0].dtype != np.float16)
    terms = [_term(x, labels) for x, labels in zip(arrays, inputs.split(","), strict=True)]
    output = _output(written if arrow else None, terms, inputs)
    if len(terms) == 1 and len(output) == len(terms[0].labels):
        return scalar_if_0d(terms[0].arranged(output))

    def needed_beyond(first: int, second: int) -> str:
        return output + "".join(term.labels for k, term in enumerate(terms) if k not in (first, second))

    while len(terms) > 1:
        pairs = [(i, j) for j in range(len(terms)) for i in range(j)]
        i, j = min(pairs, key=lambda pair: _result_size(terms[pair[0]], terms[pair[1]], needed_beyond(*pair)))
        terms[i] = _combined(terms[i], terms[j], needed_beyond(i, j))
        del terms[j]
    return scalar_if_0d(with_layout(ops.copy(terms[0].summed_to(output).arranged(output)), UNKNOWN_LAYOUT))
