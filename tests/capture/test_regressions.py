"""Small programs that capture once got wrong or refused. `world.inputs` gives their arguments by name."""

import numpy as np
import pytest

from tests.generator.comparison import judge_function

CASES = []


def case(layout="plain"):
    return lambda function: CASES.append(pytest.param(function, layout, id=function.__name__))


@case()
def inner_loop_changes_a_list_but_not_its_form(x, q):
    for _ in x:
        for n in range(3):
            q[n % 2] = q[0]


@case()
def inner_loop_changes_which_result_is_returned(y):
    zeros = np.zeros(4)
    for _ in range((y > 0).sum()):
        if zeros[1]:
            return 0.0
        trips = 0
        while trips < 3:
            trips += 1
            return ()


@case("shifted")
def view_of_overlapping_inputs_is_returned(x, y):
    x[0] = y[1]
    return x[:2]


@case()
def one_view_is_returned_twice(x):
    a = x[1:]
    b = a if x[0] > 0 else x[1:]
    return a, b, a is b


@case("strided")
def transposed_input_keeps_its_identity_through_a_branch(x, m):
    return m if x[0] > 0 else m.T


@case()
def view_of_a_dropped_array_gets_a_second_name(x, y):
    if x[0] > 0:
        y = (x * 2)[::-1]
    a = None
    if x[1] > 0:
        a = y
    return a, y


@case()
def list_of_overlapping_views_is_returned(x, k):
    padded = np.concatenate([x, x])
    return [padded[i : i + 3] for i in range(k[0])]


@case()
def list_that_holds_a_reference_is_widened_elsewhere(x, y):
    vs = [x, x]
    if x[0] > 0:
        vs.pop()
    if x[1] > 0:
        vs.append(y)
    else:
        vs[0][0] = 2


@case()
def loop_pops_arrays_from_a_list(x, k):
    vs = [x * 2]
    for _ in range(k[0]):
        if vs:
            x = vs.pop()
        vs.append(x + 1)
    return x.max()


@pytest.mark.parametrize(("function", "layout"), CASES)
def test_is_captured_and_does_the_same(function, layout):
    verdict = judge_function(function, layout)
    assert verdict.kind == "captured", verdict.details
