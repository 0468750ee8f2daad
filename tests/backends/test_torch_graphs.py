"""Every op as one graph in `torch.compile` and `torch.export`."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import xla_ops as xo
from tests.every_op.test_bad_values import FAULTS, raises
from tests.support.backends import to_torch
from tests.support.helpers import (
    assert_same,
    loop_diagonal,
    loop_repeat,
    loop_shift,
    numbered,
    run_python,
)
from tests.tables import symbolic
from tests.tables.samples import CORE, EDGES, each

# PyTorch's compiler warns of its own deprecations.
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.sampled,
]
X = numbered(3, 4)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, k):
        return self.function(x, k)


@each(CORE + EDGES)
def test_fake_tensors(sample):
    expected = to_torch(sample.reference(*sample.arrays))
    tensors = list(map(to_torch, sample.arrays))
    with FakeTensorMode() as mode:
        result = sample.call(*map(mode.from_tensor, tensors))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


@pytest.mark.thinned("strict")
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", symbolic.CASES)
def test_export_with_dynamic_shapes(name, strict):
    call, reference = symbolic.CASES[name]
    # PyTorch ties a program to whether a length is 1, as that of the counts between offsets may be.
    fewest = 3 if name in ("offsets", "sums") else 2
    rows, columns = torch.export.Dim("rows", min=fewest), torch.export.Dim("columns")
    example = torch.ones(3, 4), torch.ones(3, dtype=torch.int32)
    shapes = {0: rows, 1: columns}, {0: rows}
    program = torch.export.export(Calling(call), example, dynamic_shapes=shapes, strict=strict)
    for x, k in symbolic.inputs(fewest):
        assert_same(program.module()(to_torch(x), to_torch(k)), reference(x, k))


def test_export_of_a_repeat_by_a_list():
    module = Calling(lambda x, _: xo.repeat(x, [2, 0, 1], 0))
    shapes = {1: torch.export.Dim("columns")}, None
    program = torch.export.export(module, (torch.ones(3, 2), None), dynamic_shapes=shapes)
    assert_same(program.module()(to_torch(X), None), X[[0, 0, 2]])


RECORDERS = {
    "export": lambda call, *arguments: torch.export.export(Calling(call), arguments).module(),
    "make_fx": lambda call, *arguments: make_fx(call)(*arguments),
    "jit.trace": lambda call, *arguments: torch.jit.trace(call, arguments),
}
CHECKED = {
    "repeats": (
        lambda x, k: xo.repeat(x, k, 0, output_size=3, check=True),
        X[[0, 1, 1]],
        [[1, 2, 0], [4, -1, 0], [1, 2, 1], [1, 1, 0]],
    ),
    "offsets": (
        lambda x, k: xo.segments(offsets=k, output_size=3).ids,
        np.int64([0, 1, 2]),
        [[0, 1, 2], [-1, 1, 2], [0, 2, 1], [0, 1, 4]],
    ),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", CHECKED)
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorded_graph_keeps_its_check(recorder, name):
    x, (call, expected, (good, *bad)) = to_torch(X), CHECKED[name]
    graph = RECORDERS[recorder](call, x, torch.tensor(good))
    assert_same(graph(x, torch.tensor(good)), expected)
    for integers in bad:
        with pytest.raises((RuntimeError, ValueError), match=f": `{name}` (must|sums|ends)"):
            graph(x, torch.tensor(integers))


VARYING = {
    "count": (lambda x, n: xo.repeat(x, n, 0), lambda n: np.repeat(X, n, 0)),
    "counts": (lambda x, n: xo.repeat(x, [n, 0, 1], 0), lambda n: np.repeat(X, [n, 0, 1], 0)),
    "size": (
        lambda x, n: xo.repeat(x, 1, 0, output_size=3 + n, fill_value=n),
        lambda n: loop_repeat(X, 1, 3 + n, 0, n),
    ),
    "reps": (lambda x, n: xo.tile(x, (n, 2)), lambda n: np.tile(X, (n, 2))),
    "axis": (lambda x, n: xo.flip(x, (n % 2,)), lambda n: np.flip(X, n % 2)),
    "shifts": (lambda x, n: xo.roll(x, (n, 1), (1, 0)), lambda n: np.roll(X, (n, 1), (1, 0))),
    "steps": (lambda x, n: xo.shift(x, n, n % 2), lambda n: loop_shift(X, n, n % 2)),
    "k": (xo.rot90, lambda n: np.rot90(X, n)),
    "offset": (lambda x, n: xo.fill_diagonal(x, 0, offset=n), lambda n: loop_diagonal(X, 0, n)),
    "value": (lambda x, n: xo.fill(x, n / 4), lambda n: np.full_like(X, n / 4)),
    "values": (
        lambda x, n: xo.fill_diagonal(x, [n / 2, n, 1.0]),
        lambda n: loop_diagonal(X, [n / 2, n, 1]),
    ),
    "flags": (
        lambda x, n: xo.fill_diagonal(xo.fill(x, 0, where=n > 3), 1, wrap=n > 3),
        lambda n: loop_diagonal(X * (n <= 3), 1),
    ),
    "scale": (
        lambda x, n: xo.fill_quantized(x.int(), n / 4, scale=0.25, zero_point=n),
        lambda n: np.full(X.shape, 2 * n, np.int32),
    ),
}


@pytest.mark.parametrize("name", VARYING)
def test_numbers_that_vary_between_calls(name):
    """From the second value on, the compiler passes a symbol."""
    call, reference = VARYING[name]
    function = compiled(call)
    for n in (2, 3, 5):
        assert_same(function(to_torch(X), n), reference(n))


V, K = np.float32([3, -1, 2, 5]), np.int64([1, 2, 0, 2])
FROM_VALUES = {
    "size": (lambda x, k: xo.repeat(x, k, output_size=k.sum().item()), np.repeat(V, K)),
    "indices": (lambda x, k: xo.repeat_interleave(k, output_size=k.sum().item()), [0, 1, 1, 3, 3]),
    "repeat": (lambda x, k: xo.repeat(x[x > 0], 2), np.repeat(V[V > 0], 2)),
    "tile": (lambda x, k: xo.tile(x[x > 0], 2), np.tile(V[V > 0], 2)),
    "flip": (lambda x, k: xo.flip(x[x > 0]), V[V > 0][::-1]),
    "roll": (lambda x, k: xo.roll(x[x > 0], 1), np.roll(V[V > 0], 1)),
    "fill": (lambda x, k: xo.atleast_2d(xo.fill(x[x > 0], 1)), [[1, 1, 1]]),
}


@pytest.mark.parametrize("name", FROM_VALUES)
def test_lengths_that_depend_on_values(name):
    (call, expected), arguments = FROM_VALUES[name], (to_torch(V), to_torch(K))
    exported = torch.export.export(Calling(call), arguments).module()
    for function in (exported, compiled(call)):
        np.testing.assert_array_equal(function(*arguments), expected)
    assert exported(-arguments[0].abs(), arguments[1] * 0).numel() == 0


def test_other_threads_stay_eager_while_one_compiles():
    x, counts = to_torch(V), to_torch(K)

    def eager():
        with pytest.raises(ValueError, match="more than `output_size`"):
            xo.repeat(x, counts, output_size=4)
        return xo.repeat(x, counts)

    def backend(graph, _):
        with ThreadPoolExecutor() as pool:
            assert_same(pool.submit(eager).result(), np.repeat(V, K))
        return graph

    assert_same(compiled(lambda x: x + 1, backend=backend)(x), V + 1)


def test_each_op_compiles_by_itself_in_one_process():
    x = to_torch(X)
    calls = [(op, x) for op in (xo.flip, xo.fliplr, xo.flipud, xo.rot90, xo.zero, xo.atleast_3d)]
    calls += [(op, x, 2) for op in (xo.repeat, xo.tile, xo.roll, xo.fill, xo.fill_diagonal)]
    for op, *arguments in calls:
        assert_same(compiled(op, backend="eager")(*arguments), op(X, *arguments[1:]))


def test_results_of_several_arrays():
    def call(counts):
        layout = xo.segments(counts, output_size=3)
        return layout, layout.ids + 1, xo.atleast_2d(counts, counts[0])

    layout, ids, grown = compiled(call)(torch.tensor([2, 0]))
    assert type(layout) is xo.Segments
    assert [field.tolist() for field in layout] == [[0, 0, 2], [0, 1, 0], [True, True, False], True]
    assert (ids.tolist(), [array.shape for array in grown]) == ([1, 1, 3], [(1, 2), (1, 1)])


NEED_VALUES = {
    "counts": (lambda x, n: xo.repeat(x, n, 0), X[[0, 1, 1]]),
    "numpy counts": (lambda x, n: xo.repeat(x, np.array([1, 2, 0]), 0), X[[0, 1, 1]]),
    "k": (lambda x, n: xo.rot90(x, n[0]), np.rot90(X)),
    "reps": (lambda x, n: xo.tile(x, n[:2]), np.tile(X, (1, 2))),
    "numpy x": (lambda x, n: torch.from_numpy(xo.flip(x.numpy())), np.flip(X)),
}


@pytest.mark.parametrize("name", NEED_VALUES)
def test_a_call_that_needs_values_breaks_the_graph(name):
    (call, expected), arguments = NEED_VALUES[name], (to_torch(X), torch.tensor([1, 2, 0]))
    with pytest.raises(Exception, match=r"xla_ops cannot put this call .*`output_size=`"):
        compiled(call)(*arguments)
    torch.compiler.reset()
    assert_same(torch.compile(call, backend="aot_eager")(*arguments), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, n: xo.repeat(x, n - 4), ValueError, "`repeats` must not be negative"),
        (lambda x, n: xo.tile(x, n - 4), ValueError, "`reps` must not be negative"),
        (lambda x, n: xo.repeat(x, 1, 0, output_size=n), ValueError, "sums to 3, more than"),
        (lambda x, n: xo.repeat(x, n, 0, output_size=5), ValueError, "sums to 6, more than"),
        (lambda x, n: xo.flip(x, 0, lengths=2 * n), ValueError, "`lengths` must be in 0..3"),
        (lambda x, n: xo.fill(x.byte(), 150 * n), ValueError, "does not fit in uint8"),
        (lambda x, n: xo.fill(x.half(), 1e9 * n), ValueError, "does not fit in float16"),
        (lambda x, n: xo.fill_quantized(x.byte(), 1, scale=1, zero_point=-n), ValueError, "0..255"),
        (
            lambda x, n: xo.fill_quantized(x.byte(), 1, scale=-n, zero_point=0),
            ValueError,
            "positive",
        ),
        (lambda x, n: xo.flip(x, dims=0), TypeError, "Pass `axis=`"),
    ],
)
def test_errors_are_ours_though_numbers_are_symbols(call, error, message):
    with pytest.raises(error, match=message):
        torch.compile(call, backend="aot_eager", dynamic=True)(to_torch(X), 2)


def test_integer_extremes_are_exact():
    maxima = compiled(lambda x: xo.segment_reduce(x, "max", counts=[2, 1]))
    x = torch.tensor([1700000001, 1700000003, 2**24 + 1])
    assert maxima(x).tolist() == [1700000003, 16777217]


def test_the_manuals_way_to_keep_a_negative_zero():
    fill, x = compiled(xo.fill), torch.ones(1)
    signs = [bool(fill(x, torch.tensor(value)).signbit()) for value in (0.0, -0.0, 0.0)]
    assert signs == [False, True, False]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_takes_bools_and_reductions():
    def calls(x):
        return xo.shift(x, 1, 0, fill_value=True), xo.segment_reduce(x, counts=[1, 2])

    results = torch.jit.trace(calls, torch.zeros(3, dtype=bool))(torch.tensor([False, True, True]))
    assert [result.tolist() for result in results] == [[True, False, True], [0, 2]]


@pytest.mark.parametrize("value", [-0.0, complex(0, np.inf)])
def test_a_complex_fill_value_keeps_its_bits(value):
    shift = compiled(lambda x: xo.shift(x, 1, 0, fill_value=value))
    assert_same(shift(torch.ones(2, dtype=torch.complex64)), np.complex64([value, 1]))


def test_real_counts_beside_a_fake_x():
    counts = torch.tensor([2, 0, 3])
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert xo.repeat(torch.ones(3), counts, output_size=5, check=False).shape == (5,)
        assert xo.segment_reduce(torch.ones(5000), counts=counts, check=False).shape == (3,)


@pytest.mark.parametrize("name", FAULTS)
def test_a_graph_raises_in_the_words_of_an_eager_call(name):
    call, integers, message = FAULTS[name]
    with raises(ValueError, message):
        compiled(call)(torch.ones(6, requires_grad=True), to_torch(integers))


def test_a_requested_check_stays_in_the_graph():
    call = compiled(lambda x, n: xo.repeat(x, n, 0, output_size=3, check=True))
    assert_same(call(to_torch(X), torch.tensor([1, 2, 0])), X[[0, 1, 1]])
    with pytest.raises(ValueError, match="sums to 2, less than"):
        call(to_torch(X), torch.tensor([1, 1, 0]))


@pytest.mark.command
@pytest.mark.slow
def test_inductor_raises_and_does_not_abort():
    """The arrays are large enough for its threads, in which a failed assertion would abort."""
    bags = torch.compile(lambda x, n, i: xo.segment_reduce(x, counts=n, indices=i), fullgraph=True)
    x, counts, indices = torch.ones(9), torch.ones(10**5, dtype=int), torch.zeros(10**5, dtype=int)
    with pytest.raises(ValueError, match="got 9 at index 77777"):
        bags(x, counts, indices.index_fill(0, torch.tensor(77777), 9))
    assert bags(x, counts, indices).sum() == 10**5


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("recorder", ["export", "jit.trace"])
def test_an_exported_check_needs_no_xla_ops(recorder):
    call, _, (good, *_) = CHECKED["offsets"]
    graph = str(RECORDERS[recorder](call, to_torch(X), torch.tensor(good)).graph)
    assert "assert_async" in graph
    assert not re.search(r"xla_ops(::|\.check)|PythonOp", graph)


OLD_TORCH = """
import pytest, torch, xla_ops as xo

torch.__version__ = "2.7.1"
ones = torch.ones(2, 2, dtype=int)
print(xo.repeat_interleave(ones[0]).tolist())
with pytest.raises(RuntimeError, match="needs PyTorch 2.8 or newer .* got 2.7.1"):
    torch.func.vmap(lambda n: xo.repeat_interleave(n, output_size=2))(ones)
with pytest.raises(Exception, match="needs PyTorch 2.8 or newer"):
    torch.compile(xo.flip, backend="eager")(ones)
"""


@pytest.mark.command
@pytest.mark.slow
def test_an_old_pytorch_is_told_the_oldest_version():
    assert run_python("-c", OLD_TORCH) == "[0, 1]\n"
