"""Small programs that capture once got wrong or refused. `world.inputs` gives their arguments by name."""

import numpy as np
import pytest

from tests.generator.comparison import judge_function
from tests.generator.world import CONF, LOG, STATE, TABLE, Box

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


@case()
def empty_list_is_indexed_by_the_data(k):
    return [][k[0]]


@case("single")
def untaken_alternative_holds_the_identity_of_the_taken_one(x, y):
    a = None
    for i in range(3):
        if x[i] < -1:
            return a
        a = x[::-1] if y[i] < 1 or a is None else a + a[:]
    return a


@case()
def untaken_alternative_would_be_a_view_out_of_bounds(m, k):
    result = [m[k[0] % 3]] if k[1] > 0 else [100 + int(k[0]), None]
    print(result)
    return result


@case()
def raise_leaves_stored_arrays_shared(x):
    print("once")
    STATE.v = TABLE if x[2] > 0 else x[1:]
    STATE.items = [x * 2]
    LOG.append(STATE.items[0])
    LOG[-1][0] = 7
    if x[1] > 0:
        raise ValueError("stop")


@case()
def bad_index_leaves_stored_objects_up_to_date(x, k):
    STATE.v = x * 2
    STATE.items = []
    for i in k:
        STATE.v[0] += 1
        STATE.items.append(x[i])


@case()
def dict_has_a_key_on_some_paths(x, k):
    found = {"first": x[0]}
    for i in k:
        if i > 2:
            found["large"] = found.get("large", 0) + 1
    if x[1] > 0:
        CONF["seen"] = found.pop("large", None)
    return found, len(found), "large" in found


@case()
def branches_return_dicts_with_different_keys(x):
    if x[0] > 0:
        return {"value": x * 2, "steps": 1}
    return {"error": "negative", "steps": 0}


@case()
def loop_keeps_turning_a_view(x, m, k):
    for _ in range(k[0]):
        x, m = x[::-1], m.T
    x[0] = m[0, 1] = 7
    return x, m


@case()
def method_of_an_object_made_in_a_loop_outlives_the_trip(x):
    add = abs
    for item in x:
        if add(item) > 1:
            add = Box(x, item).bump
    return add(1.0)


@case()
def loop_tests_which_array_a_swapped_name_holds(x, y):
    a, b = x, y - x
    for _ in range(3):
        a, b = b, a
        if x is a:
            break
    return b


@case()
def record_made_in_a_loop_has_two_names(x, k):
    history, best = [], None
    for i in range(k[0] + 2):
        record = {"step": i, "value": x[i % 4]}
        history.append(record)
        if best is None or record["value"] > best["value"]:
            best = record
    return history, best


def list_with_two_names_is_changed(x):
    a, b = [], []
    if x[0] > 0:
        a = b = [x[1]]
    a.append(1.0)
    return b


def method_and_its_list_are_made_in_a_branch(x):
    items = [1.0]
    add = items.append
    if x[0] > 0:
        items = [x[1]]
        add = items.append
    add(2.0)
    return items


def item_changes_on_the_path_that_does_not_append(x):
    rows = [[1.0]]
    if x[0] > 0:
        rows.append([2.0])
    else:
        rows[0][0] = x[1]
    return rows


def item_changes_after_a_branch_has_picked_it(x, k):
    rows = [[1.0 * i] for i in range(k[0] + 4)]
    row = rows[0] if x[0] > 0 else rows[1]
    row[0] = 9.0
    return rows


@case()
def items_of_a_list_keep_their_identity(k):
    first = [0]
    rows = [first if i % 2 else [i] for i in range(k[0] + 4)]
    return rows, rows[2], rows[1] is first, rows[0] is first


@pytest.mark.parametrize(
    "function",
    [
        item_changes_on_the_path_that_does_not_append,
        item_changes_after_a_branch_has_picked_it,
        method_and_its_list_are_made_in_a_branch,
        list_with_two_names_is_changed,
    ],
)
def test_an_object_that_is_passed_by_value_is_never_seen_to_be_a_copy(function):
    verdict = judge_function(function)
    assert not verdict.is_failure, verdict.details


@pytest.mark.parametrize(("function", "layout"), CASES)
def test_is_captured_and_does_the_same(function, layout):
    verdict = judge_function(function, layout)
    assert verdict.kind == "captured", verdict.details
