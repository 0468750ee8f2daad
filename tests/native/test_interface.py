"""The C interface by itself, and the XLA handlers that compiled programs call."""

import ctypes
import threading
from typing import NamedTuple

import jax
import numpy as np
import pytest

from tests.support.helpers import assert_same, run_python
from tests.support.hosts import misaligned
from xla_ops._native import loading

INT64, POINTER = ctypes.c_int64, ctypes.c_void_p
WORK = ctypes.CFUNCTYPE(None, POINTER)
SCHEDULE = ctypes.CFUNCTYPE(None, POINTER, WORK, POINTER)


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Buffer = structure(data=POINTER, shape=POINTER, rank=INT64, item_bytes=INT64, kind=ctypes.c_char)
Pool = structure(threads=INT64, schedule=SCHEDULE, context=POINTER, team=POINTER)
Call = structure(buffers=POINTER, count=INT64, integers=POINTER, integer_count=INT64, pool=Pool)
Status = structure(code=ctypes.c_int, message=ctypes.c_char_p)


def call(name, arrays, integers=(), pool=None):
    """The error's message, or None."""
    shapes = [np.int64(array.shape).reshape(-1) for array in arrays]
    buffers = (Buffer * len(arrays))(
        *(
            Buffer(a.ctypes.data, shape.ctypes.data, a.ndim, a.itemsize, a.dtype.kind.encode())
            for a, shape in zip(arrays, shapes, strict=True)
        )
    )
    integers = np.array(integers, np.int64)
    function = getattr(ctypes.CDLL(loading.path_in_use()), f"xla_ops_{name}")
    function.restype = Status
    arguments = ctypes.addressof(buffers), len(arrays), integers.ctypes.data, len(integers)
    status = function(ctypes.byref(Call(*arguments, pool or Pool())))
    return status.message.decode() if status.code else None


def f32(values, *shape):
    return np.float32(values).reshape(shape)


class Case(NamedTuple):
    """To change a row's operands or meaning, raise the version of its handler."""

    handler: str
    operands: list
    # A list, if there are several.
    result: np.ndarray | list
    integers: tuple = (0,)

    @property
    def results(self):
        return self.result if isinstance(self.result, list) else [self.result]

    @property
    def buffers(self):
        return [*self.operands, *(np.full_like(result, 77) for result in self.results)]


COUNTS, LINE = np.int32([[2, -1, 1]]), f32([1, 2, 3, 4], 1, 1, 4, 1)
PLANE, PLANES = f32([1, 2, 3, 4, 5, 6], 2, 3), (1, 1, 2, 1, 3, 4)
TABLE, SUMS = f32([1, 2, 3, 4], 1, 1, 2, 2), f32([1, 10, 5, 5, 100, 0], 1, 1, 3, 2)
ENTRIES, WEIGHTS = [COUNTS, np.int32([[1, 7, 0, 1]])], f32([2, 9, 3, 9], 1, 4, 1)
MAXIMA, SHARES = (
    f32([3, 4, -np.inf, -np.inf, 1, 2], *SUMS.shape),
    f32([0.5, 0.5, 1, 0], *LINE.shape),
)
CASES = {
    "expand": Case(
        "expand_v2",
        [f32([7, 8, 9], 1, 1, 3, 1), COUNTS, f32([5], 1, 1)],
        f32([7, 7, 9, 5], 1, 1, 4, 1),
    ),
    "sum_runs": Case("sum_runs_v3", [LINE, COUNTS], f32([3, 0, 3], 1, 1, 3, 1)),
    "max_runs": Case("max_runs_v3", [LINE, COUNTS], f32([2, -np.inf, 3], 1, 1, 3, 1)),
    "min_runs": Case("min_runs_v3", [LINE, COUNTS], f32([1, np.inf, 3], 1, 1, 3, 1)),
    "pack": Case(
        "pack_v2",
        [PLANE.reshape(1, 1, 3, 2, 1), COUNTS, f32([9], 1)],
        f32([1, 2, 5, 9], 1, 1, 4, 1),
    ),
    "unpack": Case(
        "unpack_v2",
        [LINE, np.int32([[0, 2, 2, 3]]), f32([9], 1)],
        f32([1, 2, 9, 9, 3, 9], 1, 1, 3, 2, 1),
        (),
    ),
    "ids": Case("ids_v2", [COUNTS, np.int32([7])], np.int32([[0, 0, 2, 7]])),
    "positions": Case("positions_v2", [COUNTS], np.int32([[0, 1, 0, 0]])),
    "total": Case("total_v2", [COUNTS], np.uint32([2]), (1,)),
    "bounds": Case("bounds_v2", [COUNTS], np.int32([[0, 2, 2, 3]]), (0, 4)),
    "counts_between": Case(
        "counts_between_v1", [np.int32([[1, 3, 2, 9]])], np.int32([[1, 2, 0, 1]]), (4,)
    ),
    "sum_runs lead": Case("sum_runs_v3", [LINE, np.int32([[1, 2]])], f32([5], 1, 1, 1, 1), (1,)),
    "ids lead": Case("ids_v2", [COUNTS, np.int32([7])], np.int32([[7, 7, 1, 7]]), (1,)),
    **{
        f"cumsum {flags}": Case("cumsum_v3", [LINE, COUNTS], f32(values, 1, 1, 4, 1), (0, *flags))
        for flags, values in [
            ([0, 0], [1, 3, 3, 0]),
            ([1, 0], [0, 1, 0, 0]),
            ([0, 1], [3, 2, 3, 0]),
        ]
    },
    "gather_sum": Case(
        "gather_sum_v3", [TABLE, WEIGHTS, *ENTRIES], f32([6, 8, 0, 0, 3, 6], *SUMS.shape)
    ),
    "gather_sum shared": Case(
        "gather_sum_v3", [TABLE, f32([2]), *ENTRIES], f32([6, 8, 0, 0, 2, 4], *SUMS.shape)
    ),
    "scatter_sum": Case(
        "scatter_sum_v3", [SUMS, WEIGHTS, *ENTRIES], f32([300, 0, 2, 20], *TABLE.shape)
    ),
    "gather_dot": Case("gather_dot_v3", [TABLE, SUMS, *ENTRIES], f32([43, 0, 100, 0], 1, 4, 1)),
    "gather_max": Case("gather_max_v1", [TABLE, *ENTRIES], MAXIMA),
    "gather_min": Case("gather_min_v1", [TABLE, *ENTRIES], np.where(MAXIMA < 0, np.inf, MAXIMA)),
    "gather_arg_extreme": Case(
        "gather_arg_extreme_v1",
        [TABLE, *ENTRIES, np.int32([[5, 6, 7, 8]])],
        np.int32([5, 5, 0, 0, 7, 7]).reshape(SUMS.shape),
        (0, 1),
    ),
    "scatter_to_ties": Case(
        "scatter_to_ties_v1", [SUMS, *ENTRIES, TABLE, MAXIMA], f32([100, 0, 1, 10], *TABLE.shape)
    ),
    "scatter_each": Case("scatter_each_v2", [LINE, ENTRIES[1]], f32([3, 5], 1, 1, 2, 1), ()),
    "cumprod": Case("cumprod_v1", [LINE + 1, COUNTS], f32([3, 1, 1, 0], *LINE.shape), (0, 1, 1)),
    "recurrence": Case(
        "recurrence_v1", [LINE, COUNTS, 10 * LINE], f32([1, 22, 3, 0], *LINE.shape), (0, 0, 0)
    ),
    "softmax": Case("softmax_v1", [0 * LINE, COUNTS], SHARES, (0, 0)),
    "softmax_derivative": Case(
        "softmax_derivative_v1",
        [LINE, COUNTS, SHARES],
        f32([-0.25, 0.25, 0, 0], *LINE.shape),
        (0, 0, 1),
    ),
    "logsumexp": Case("logsumexp_v1", [500 * LINE, COUNTS], f32([1000, -np.inf, 1500], 1, 1, 3, 1)),
    "group": Case(
        "group_v2", [np.int32([[1, -1, 0, 1]])], [np.int32([[2, 0, 3, 1]]), np.int32([[1, 2]])], ()
    ),
    "id_positions": Case(
        "id_positions_v2", [np.int32([[5, 5, 2, 5]])], np.int32([[0, 1, 0, 0]]), ()
    ),
    "turn": Case("turn_v2", [PLANE, np.int32([1])], f32([3, 6, 2, 5, 1, 4], 3, 2), PLANES),
    **{
        f"shift {entering}": Case(
            "shift_v2",
            [PLANE, np.int32([[1, -1]]), f32([9])],
            f32(values, 2, 3),
            (*PLANES, entering),
        )
        for entering, values in enumerate(
            [[5, 6, 4, 2, 3, 1], [2, 3, 3, 2, 3, 3], [9, 9, 9, 2, 3, 9]]
        )
    },
    "edge_shift_transpose": Case(
        "edge_shift_transpose_v2",
        [PLANE, np.int32([[1, -1]])],
        f32([0, 5, 16, 0, 0, 0], 2, 3),
        PLANES,
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


@each_case
def test_a_handler_keeps_its_operands_and_meaning(name):
    case = CASES[name]
    types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in case.results]
    results = jax.ffi.ffi_call(f"xla_ops_{case.handler}", types)(
        *case.operands, integers=np.array(case.integers, np.int64)
    )
    for pair in zip(results, case.results, strict=True):
        assert_same(*pair)


def test_every_handler_has_a_case():
    pinned = {case.handler for case in CASES.values()} | {"check_v1"}
    assert {f"xla_ops_{name}" for name in pinned} == loading.handlers()


def test_xla_reports_what_the_interface_refuses():
    function = jax.ffi.ffi_call("xla_ops_positions_v2", jax.ShapeDtypeStruct((2, 4), np.int32))
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_ops: the buffers' shapes"):
        function(COUNTS, integers=np.int64([0])).block_until_ready()


@each_case
def test_a_kernel_runs_without_xla(name):
    case = CASES[name]
    buffers = case.buffers
    assert call(name.split()[0], buffers, case.integers) is None
    for pair in zip(buffers[len(case.operands) :], case.results, strict=True):
        assert_same(*pair)


def bad_calls(case):
    arrays, integers = case.buffers, case.integers
    yield arrays[1:], integers
    yield arrays, [*integers, 1]
    for place, array in enumerate(arrays):
        changed = [np.stack([array, array]), np.full(array.shape, 77, np.int8)]
        if place < len(case.operands):
            changed += [array.reshape(-1)[:0], *[misaligned(array)] * (array.dtype.kind == "i")]
        for each in changed:
            if each.shape != (2,) or case.handler != "shift_v2":  # Spare fill values do no harm.
                yield [*arrays[:place], each, *arrays[place + 1 :]], integers
    for place in range(len(integers)):
        for value in (-1, 2**62):
            yield arrays, [*integers[:place], value, *integers[place + 1 :]]


@each_case
def test_a_bad_call_is_refused_and_writes_nothing(name):
    for arrays, integers in bad_calls(CASES[name]):
        assert call(name.split()[0], arrays, integers), (arrays, integers)
        assert (arrays[-1] == 77).all()


NO_LIMIT = 2**63 - 1


@pytest.mark.parametrize(
    ("name", "integers", "limits"),
    [
        ("check_runs", COUNTS, [0, -1, NO_LIMIT, 1]),
        ("check_runs", COUNTS, [2, 9, NO_LIMIT, 1]),
        ("check_runs", COUNTS, [0, 9, NO_LIMIT, 2]),
        ("check_runs", COUNTS[:, :1], [0, 9, NO_LIMIT, 2**62]),
        ("check_runs", COUNTS.astype(np.int16), [0, 9, NO_LIMIT, 1]),
        ("check_runs", np.concat([COUNTS, COUNTS]), [0, 9, NO_LIMIT, 1]),
        ("check_indices", COUNTS, [-1, 0, 0]),
        ("check_indices", COUNTS, [1, 0]),
    ],
)
def test_a_bad_call_of_a_check_is_refused(name, integers, limits):
    finding = np.full(5, 77)
    assert call(name, [integers, np.int64([[0, 3]]), finding], limits)
    assert (finding == 77).all()


def test_the_check_handler_keeps_its_operands_and_meaning():
    check = jax.ffi.ffi_call("xla_ops_check_v1", [], has_side_effect=True)
    limits = {"of_runs": np.int64([1, 4, NO_LIMIT, 1]), "of_indices": np.int64([3, 1, -1])}

    @jax.jit
    def checked(offsets, indices):
        check(
            offsets,
            indices,
            **limits,
            batch=np.int64([1]),
            messages="\n\n\n\n{value} is at {index}",
        )
        return offsets

    checked(np.int32([[1, 3]]), np.int32([[9, -1, 2, 9]])).block_until_ready()
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=r"-2 is at \(0, 2\)"):
        checked(np.int32([[1, 3]]), np.int32([[9, -1, -2, 9]])).block_until_ready()


def test_an_empty_result_needs_no_work():
    assert call("positions", [COUNTS, np.zeros((1, 0), np.int32)], [0]) is None


def test_a_caller_brings_its_own_threads():
    threads = []

    @SCHEDULE
    def schedule(_, work, argument):
        threads.append(threading.Thread(target=work, args=(argument,)))
        threads[-1].start()

    counts = np.random.default_rng(0).integers(0, 9, (1, 200_000))
    ids = np.zeros((1, counts.sum()), np.int64)
    assert call("ids", [counts, np.int64([0]), ids], [0], pool=Pool(3, schedule)) is None
    for thread in threads:
        thread.join()
    assert threads
    assert_same(ids[0], np.repeat(np.arange(200_000), counts[0]))


OUT_OF_MEMORY = """
import ctypes, sys
import numpy as np
from xla_ops._native.calling import buffer_of, call

if sys.platform == "linux":
    ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)
one, counts = np.float32([1]), np.int32([1])
# The kernel asks for a total for each of the table's rows before it writes any.
shapes = [(1,) * 4, (), (1, 1), (1, 1), (1, 1, 2**56, 1)]
arrays = [one, one, counts, counts, one]
buffers = [buffer_of(a, shape) for a, shape in zip(arrays, shapes)]
try:
    call("scatter_sum", buffers, (0,), 1)
except MemoryError as error:
    print(error)
"""


def test_running_out_of_memory_raises_beside_another_cxx_runtime():
    assert run_python("-c", OUT_OF_MEMORY) == "xla_ops: scatter_sum: out of memory\n"
