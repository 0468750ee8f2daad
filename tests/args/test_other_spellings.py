"""Arguments as other libraries take them: the right result, or an error that names our way."""

import datetime
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import xla_ops as xo
from tests.support.helpers import assert_same, numbered
from tests.tables.samples import CORE, each

M = numbered(2, 3)


@jax.tree_util.register_pytree_node_class
class Parameter:
    """As Flax's: no array, but it stands for one."""

    def __init__(self, array):
        self.array = array

    def __jax_array__(self):
        return jnp.asarray(self.array)

    def tree_flatten(self):
        return (self.array,), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)


@each(CORE)
@pytest.mark.sampled
def test_any_array_may_be_a_parameter(sample):
    for place in range(len(sample.arrays)):
        arrays = [Parameter(a) if index == place else a for index, a in enumerate(sample.arrays)]
        result = sample.call(*arrays)
        assert isinstance(result, jax.Array)
        assert_same(result, sample.reference(*sample.arrays))


def test_parameters_in_sequences_static_arguments_and_transformations():
    one = Parameter(1)
    assert_same(xo.roll(M, [one, 2], (0, one)), np.roll(M, (1, 2), (0, 1)))
    assert [x.shape for x in xo.atleast_2d([one, Parameter(M)])] == [(1, 1), (2, 3)]
    gradient = jax.jit(jax.grad(lambda p: xo.repeat(p, [2, 5], 0).sum()))(Parameter(M))
    assert gradient.array.tolist() == [[2] * 3, [5] * 3]


@each([sample for sample in CORE if any(operand.ndim == 1 for operand in sample.operands)])
def test_any_vector_may_be_a_series(sample, xp):
    operands = [pd.Series(a) if a.ndim == 1 else a for a in sample.operands]
    assert_same(sample.call(xp.asarray(sample.x), *operands), sample.reference(*sample.arrays))


def test_a_series_as_counts_but_not_as_x():
    counts = pd.Series([2, 1], index=[7, 3], dtype="Int64")
    assert xo.repeat_interleave(counts).tolist() == xo.segments(counts).ids.tolist() == [0, 0, 1]
    with pytest.raises(TypeError, match=r"repeat: `x` must be .*Series"):
        xo.repeat(counts, counts)


@pytest.mark.parametrize(
    ("op", "arguments", "keyword", "advice"),
    [
        ("repeat", (2,), "dim", "Pass `axis=`"),
        ("repeat", (2,), "total_repeat_length", "Pass `output_size=`"),
        ("repeat_interleave", (), "total_repeat_length", "Pass `output_size=`"),
        ("tile", (), "dims", "Pass `reps=`"),
        ("flip", (), "dims", "Pass `axis=`"),
        ("rot90", (), "dims", "Pass `axes=`"),
        ("roll", (), "shifts", "Pass `shift=`"),
        ("shift", (), "shift", "Pass `steps=`"),
        ("shift", (1, 0), "cval", "Pass `fill_value=`"),
        ("fill", (), "fill_value", "Pass `value=`"),
        ("fill", (1,), "mask", "Pass `where=`"),
        ("fill_diagonal", (), "val", "Pass `value=`"),
        ("fill_diagonal", (1,), "inplace", "Ops are pure"),
        ("segment_reduce", (), "lengths", "Pass `counts=`"),
        ("segment_reduce", (), "index", "pass `segment_ids=`"),
        ("segment_cumsum", (), "segment_ids", "no ids.*xla_ops.group"),
        ("segment_reduce", (), "per_sample_weights", "Pass `weights=`"),
        ("pack", (), "counts", "Pass `lengths=`"),
        ("unpack", (), "output_size", "Pass `max_length=`"),
        ("zero", (), "dtype", "like `x`"),
        ("fliplr", (), "m", "Pass `x=`"),
        ("flipud", (), "unheard_of", "It takes `x`."),
        ("atleast_2d", (), "arys", "arrays by position"),
    ],
)
def test_foreign_keywords(op, arguments, keyword, advice):
    with pytest.raises(TypeError, match=f"^{op}: there is no argument `{keyword}`. .*{advice}"):
        getattr(xo, op)(M, *arguments, **{keyword: 1})


def test_signatures_and_names_are_the_ops_own():
    assert list(inspect.signature(xo.roll).parameters) == ["x", "shift", "axis", "batch_dims"]
    assert (xo.roll.__name__, xo.roll.__doc__[:4]) == ("roll", "Move")


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda: xo.repeat(M, (2, 3)), ValueError, "use `tile`"),
        (lambda: xo.repeat(np.ones((3, 2)), [2, 2, 2]), ValueError, "pass `axis=0`"),
        (lambda: xo.repeat(np.ones((4, 3)), [2, 2, 2]), ValueError, "pass `axis=1`"),
        (lambda: xo.segment_reduce(M, np.array([0, 1]), 3), TypeError, "pass `segment_ids=`"),
        (lambda: xo.repeat(M, 2, 0, 4), TypeError, "by position, got 4.*`output_size`.*keyword"),
        (lambda: xo.segment_reduce(M, counts=[1], indices=[-1]), ValueError, "`padding_index=`"),
        (lambda: xo.roll(M, np.array([1, 2]), 1), ValueError, "`batch_dims=`"),
        (lambda: xo.roll(M, [[1, 2], [0, 1]], (0, 1)), ValueError, "`batch_dims=`"),
        (lambda: xo.shift(M, [1, 2], 1), ValueError, "`batch_dims=`"),
        (lambda: xo.flip(jax.ShapeDtypeStruct((2,), "f4")), TypeError, "`jax.eval_shape`"),
        (lambda: jax.jit(lambda n: xo.tile(M, (n, 1)))(2), TypeError, "your own jitted function"),
    ],
)
def test_errors_name_the_way_out(call, error, advice):
    with pytest.raises(error, match=advice):
        call()


DAYS = np.array(["2020-01-01", "2020-01-02"], "M8[D]")


@pytest.mark.parametrize(
    ("x", "value", "expected"),
    [
        (DAYS, np.datetime64("NaT", "D"), "NaT"),
        (DAYS, np.datetime64("NaT", "ns"), "NaT"),
        (DAYS, np.datetime64("1999-12-31T00"), "1999-12-31"),
        (DAYS, datetime.date(1999, 12, 31), "1999-12-31"),
        (DAYS - DAYS[0], datetime.timedelta(weeks=1), 7),
        (DAYS, pd.NaT, "NaT"),
        (DAYS.astype("M8[ns]"), pd.Timestamp(123), 123),
        (np.array([1, 2], "m8[ns]"), pd.Timedelta(1500, "ns"), 1500),
        (np.array([1, 2], object), np.datetime64(1, "ns"), np.datetime64(1, "ns")),
        (np.array(["ab", "c"]), "z", "z"),
        (np.array([b"ab", b"c"]), b"", b""),
        (np.array([{}, []], object), None, None),
        (np.array([(1, 2.0), (3, 4.0)], "i4,f4"), np.array((5, 6.0), "i4,f4")[()], (5, 6.0)),
    ],
)
def test_a_fill_value_may_be_any_scalar_of_the_dtype(x, value, expected):
    both = np.array([expected, expected], x.dtype)
    assert xo.fill(x, value).tolist() == both.tolist()
    assert xo.shift(x, 1, 0, fill_value=value).tolist() == [both.tolist()[0], x.tolist()[0]]
    assert xo.fill_diagonal(np.stack([x, x]), value).diagonal().tolist() == both.tolist()


@pytest.mark.parametrize(
    ("x", "value", "error"),
    [
        (np.array(["ab"]), "abc", ValueError),
        (DAYS.astype("M8[ns]"), np.datetime64("3000-01-01"), ValueError),
        (DAYS, np.datetime64("2020-01-01T12"), ValueError),
        (np.array([1], "m8[us]"), datetime.timedelta(days=200_000_000), ValueError),
        (DAYS, 0, TypeError),
        (np.array(["ab"]), 1, TypeError),
    ],
)
def test_a_date_or_string_that_does_not_fit(x, value, error):
    with pytest.raises(error, match=r"^fill: `value`"):
        xo.fill(x, value)


@pytest.mark.parametrize(
    ("call", "options", "expected"),
    [
        (xo.unpack, {"lengths": [3, 1], "max_length": 2}, [[1, 2], [4, 0]]),
        (xo.segment_reduce, {"counts": [3], "indices": [0, -1, 3]}, [5]),
        (lambda x, **options: xo.group(x - 3, 2, **options).counts, {}, [1, 1]),
    ],
)
def test_an_error_for_padding_names_a_way_out_that_works(call, options, expected):
    x = np.array([1, 2, 3, 4])
    with pytest.raises(ValueError, match="`check=False`"):
        call(x, **options)
    assert call(x, **options, check=False).tolist() == expected


@pytest.mark.parametrize(
    ("op", "keyword", "advice"),
    [
        (xo.segment_reduce, "mode", "`reduce=`"),
        (xo.segment_reduce, "padding_idx", "`padding_index=`"),
        (xo.unpack, "padding_value", "`fill_value=`"),
    ],
)
def test_keywords_of_pytorch_layers(op, keyword, advice):
    with pytest.raises(TypeError, match=f"no argument `{keyword}`.*{advice}"):
        op(np.ones(2), **{keyword: 0})
