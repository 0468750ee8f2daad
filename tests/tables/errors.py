"""Every op's bad inputs, with the error and a pattern for its message."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

from tests.support.helpers import numbered

V, M, CUBE, EMPTY = numbered(3), numbered(2, 3), numbered(2, 2, 2), numbered(0, 3)


CODES = numbered(2, 3, dtype=np.uint8)


def bad(error, message, op, x, *args, **kwargs):
    return pytest.param(error, message, op, x, args, kwargs, id=f"{op}-{message}")


def bad_quantized(error, message, value=1.0, x=CODES, **kwargs):
    return bad(error, message, "fill_quantized", x, value, **{"scale": 1, "zero_point": 0} | kwargs)


ERRORS = [
    bad(ValueError, "`repeats`.*-1 at index 1", "repeat", V, [2, -1, 2]),
    bad(ValueError, "`repeats`.*-2", "repeat", EMPTY, -2, 0),
    bad(ValueError, "`repeats`.*3 elements.*got 2", "repeat", V, [1, 2]),
    bad(ValueError, "`repeats`.*3 elements.*got 0", "repeat", V, []),
    bad(ValueError, "`repeats`.*1-d", "repeat", V, [[1, 2, 3]]),
    bad(ValueError, r"`repeats`.*\(1, 3\)", "repeat", V, np.ones((1, 3), int)),
    bad(TypeError, "`repeats`.*2.0", "repeat", V, 2.0),
    bad(TypeError, "`repeats`.*True", "repeat", V, True),
    bad(TypeError, "`repeats`.*False", "repeat", V, [1, False, 2]),
    bad(TypeError, "`repeats`.*float32", "repeat", V, V),
    bad(TypeError, "`repeats`.*bool", "repeat", V, V > 1),
    bad(TypeError, "`repeats`.*None", "repeat", V, None),
    bad(TypeError, "`repeats`.*'2'", "repeat", V, "2"),
    bad(TypeError, "`repeats`.*timedelta", "repeat", V, np.timedelta64(2, "s")),
    bad(TypeError, "`repeats`.*MaskedArray", "repeat", V, np.ma.array([1, 2, 3])),
    bad(AxisError, "`axis`.*2", "repeat", M, 2, 2),
    bad(AxisError, "`axis`.*-3", "repeat", EMPTY, 2, -3),
    bad(AxisError, "`axis`.*1", "repeat", numbered(), 2, 1),
    bad(TypeError, "`axis`.*1.0", "repeat", M, 2, 1.0),
    bad(TypeError, r"`axis`.*\(0,\)", "repeat", M, 2, (0,)),
    bad(ValueError, "sums to 6, more.*5", "repeat", V, [1, 2, 3], output_size=5, fill_value=0),
    bad(ValueError, "sums to 6, more.*5", "repeat", V, 2, output_size=5),
    bad(ValueError, "sums to 6, less.*7.*fill_value", "repeat", V, [1, 2, 3], output_size=7),
    bad(ValueError, "sums to 0, less", "repeat", EMPTY, 2, 0, output_size=7),
    bad(ValueError, "`output_size`.*-1", "repeat", V, 2, output_size=-1),
    bad(TypeError, "`output_size`.*6.0", "repeat", V, 2, output_size=6.0),
    bad(TypeError, "check=False.*output_size=", "repeat", V, [1, 2, 3], check=False),
    bad(TypeError, "`check`.*1", "repeat", V, 2, check=1),
    bad(ValueError, "`fill_value`.*uint8.*300", "repeat", CODES, 2, fill_value=300),
    bad(ValueError, r"`fill_value`.*\(3,\)", "repeat", V, 2, output_size=9, fill_value=V),
    bad(ValueError, r"`repeats`.*2\*\*48", "repeat", numbered(4), [2**62] * 4),
    bad(ValueError, r"`repeats`.*2\*\*48", "repeat", V, np.full(3, 2**63, np.uint64)),
    bad(ValueError, r"`repeats`.*2\*\*48", "repeat", V, [2**70, 0, 1]),
    bad(ValueError, r"`repeats`.*2\*\*48", "repeat", V, 2**46),
    bad(ValueError, r"`repeats`.*2\*\*48", "repeat", EMPTY, 2**62, 1),
    bad(ValueError, r"`output_size`.*2\*\*48", "repeat", V, 1, output_size=2**50, fill_value=0),
    bad(ValueError, "`x`.*1-d", "repeat_interleave", np.int32([[1]])),
    bad(ValueError, "`x`.*1-d counts", "repeat_interleave", np.array(3, np.int32)),
    bad(TypeError, "`x`.*float32", "repeat_interleave", V),
    bad(ValueError, "`x`.*-1", "repeat_interleave", np.int32([1, -1])),
    bad(ValueError, "`x` sums to 3, less", "repeat_interleave", np.int32([1, 2]), output_size=4),
    bad(AxisError, "`axis`.*1", "repeat_interleave", np.int32([1, 2]), axis=1),
    bad(ValueError, "`reps`.*-1", "tile", V, (2, -1)),
    bad(TypeError, "`reps`.*2.0", "tile", V, (2.0,)),
    bad(ValueError, "`strict`.*2 axes", "tile", M, (2,), strict=True),
    bad(ValueError, "`strict`.*1-d", "tile", V, 2, strict=True),
    bad(TypeError, "`strict`.*'yes'", "tile", V, 2, strict="yes"),
    bad(ValueError, r"`reps`.*2\*\*48", "tile", numbered(1, 1), (2**40, 2**40)),
    bad(ValueError, r"`reps`.*2\*\*48", "tile", V, (0, 2**70)),
    bad(ValueError, "`axis`.*twice", "flip", M, (1, -1)),
    bad(AxisError, "`axis`.*2", "flip", EMPTY, 2),
    bad(TypeError, "`axis`.*True", "flip", M, True),
    bad(ValueError, r"2-d.*\(3,\)", "fliplr", V),
    bad(ValueError, r"1-d.*\(\)", "flipud", numbered()),
    bad(ValueError, "`shift`.*2 shifts", "roll", M, (1, 2), 1),
    bad(ValueError, "`shift`.*2 shifts.*None", "roll", M, (1, 2)),
    bad(ValueError, "`shift`.*0 shifts", "roll", M, (), 0),
    bad(TypeError, "`shift`.*1.5", "roll", EMPTY, 1.5),
    bad(AxisError, "`axis`.*2", "roll", EMPTY, 1, 2),
    bad(AxisError, "`axis`.*0", "roll", numbered(), 1, 0),
    bad(TypeError, "`k`.*1.5", "rot90", M, 1.5),
    bad(ValueError, "`axes`.*different", "rot90", M, 1, (0, -2)),
    bad(ValueError, "`axes`.*two", "rot90", numbered(2, 2, 2), 1, (0, 1, 2)),
    bad(AxisError, "`axes`.*1", "rot90", V),
    bad(ValueError, "`value`.*uint8.*300", "fill", CODES, 300),
    bad(ValueError, r"`value`.*\(1,\)", "fill", V, numbered(1)),
    bad(ValueError, r"`value`.*\[1\]", "fill", V, [1]),
    bad(TypeError, "`value`.*None", "fill", V, None),
    bad(TypeError, "`value`.*'1'", "fill", V, "1"),
    bad(ValueError, r"`x`.*\(3,\)", "fill_diagonal", V, 0),
    bad(ValueError, r"`x`.*\(2, 2, 3\)", "fill_diagonal", numbered(2, 2, 3), 0),
    bad(ValueError, "`value`.*-1", "fill_diagonal", CODES, -1),
    bad(TypeError, "`wrap`.*1", "fill_diagonal", M, 0, 1),
    bad(TypeError, "`where`.*float32", "fill", V, 0, where=V),
    bad(TypeError, r"`where`.*\[1, 0, 1\]", "fill", V, 0, where=[1, 0, 1]),
    bad(ValueError, r"`where`.*\(3,\).*\(2, 3\)", "fill", V, 0, where=M > 0),
    bad(ValueError, r"`value`.*2 cells.*\(3,\)", "fill_diagonal", M, V),
    bad(ValueError, r"`value`.*5 cells.*\(2,\)", "fill_diagonal", numbered(7, 2), [1, 2], True),
    bad(ValueError, r"`value`.*0 cells.*\(3,\)", "fill_diagonal", M, V, offset=3),
    bad(ValueError, r"`value`.*\(1, 2\)", "fill_diagonal", M, [[1, 2]]),
    bad(ValueError, "`value`.*uint8.*256", "fill_diagonal", CODES, [1, 256]),
    bad(ValueError, "`value` must have one shape", "fill_diagonal", M, [1, [2]]),
    bad(ValueError, "`wrap` excludes an `offset`", "fill_diagonal", M, 0, True, offset=1),
    bad(ValueError, "`offset` needs a plane", "fill_diagonal", CUBE, 0, offset=1),
    bad(TypeError, "`offset`.*1.0", "fill_diagonal", M, 0, offset=1.0),
    bad(ValueError, "`axes`.*different", "fill_diagonal", CUBE, 0, axes=(1, -2)),
    bad(AxisError, "`axes`.*3", "fill_diagonal", CUBE, 0, axes=(1, 3)),
    bad(ValueError, "`lengths`.*0..3, got 4", "flip", V, lengths=4),
    bad(ValueError, "`lengths`.*0..3, got -1", "flip", M, 1, lengths=[0, -1], batch_dims=1),
    bad(ValueError, "`lengths`.*one axis", "flip", M, lengths=1),
    bad(TypeError, "`lengths`.*1.0", "flip", V, lengths=1.0),
    bad(TypeError, "`steps`.*1.0", "shift", V, 1.0, 0),
    bad(TypeError, "`axis`.*None", "shift", V, 1, None),
    bad(AxisError, "`axis`.*2", "shift", EMPTY, 1, 2),
    bad(ValueError, "`fill_value`.*uint8.*-100", "shift", CODES, 1, 0, fill_value=-100),
    bad(ValueError, r"`segment_ids`.*\(2, 3\), got \(2,\)", "shift", M, 1, 1, segment_ids=[0, 1]),
    bad(TypeError, "`segment_ids`.*float32", "shift", V, 1, 0, segment_ids=V),
    bad(ValueError, "`counts`.*-1 at index .1, 0.", "segments", np.int32([[1], [-1]])),
    bad(ValueError, "`counts` sums to 3, more", "segments", np.int32([1, 2]), output_size=2),
    bad(ValueError, r"`counts`.*shape.*\(\)", "segments", np.array(1, np.int32)),
    bad(TypeError, "`counts`.*float32", "segments", V),
    bad(TypeError, "got both", "segments", np.int32([1]), offsets=[0, 1]),
    bad(ValueError, r"`output_size`.*2\*\*48", "segments", np.int32([1]), output_size=2**50),
    bad(ValueError, "sums to 3 in one.*6.*output_size=", "repeat", M, [1, 2], 1, batch_dims=1),
    bad(ValueError, "sums to 3, less", "repeat", M, [1, 2], 1, output_size=6, batch_dims=1),
    bad(ValueError, "`repeats` must have one shape", "repeat", M, [[1], [1, 2]], 1, batch_dims=1),
    bad(ValueError, "`shift`.*3 shifts", "roll", CUBE, [[1, 2, 3]] * 2, (1, 2), batch_dims=1),
    bad(TypeError, "`shift`.*Stack", "roll", CUBE, (np.int32([1, 2]),) * 2, (1, 2), batch_dims=1),
    bad(ValueError, "per-example `k`.*square", "rot90", M[None], [2], (1, 2), batch_dims=1),
    *(
        bad(ValueError, "`axis` must be given", op, M, [1, 1], batch_dims=1)
        for op in ("roll", "repeat")
    ),
    *(
        batch_error
        for op, name, axis_name, axis, batch_axis in [
            ("repeat", "repeats", "axis", 1, 0),
            ("roll", "shift", "axis", 1, (1, -3)),
            ("shift", "steps", "axis", 1, 0),
            ("flip", "lengths", "axis", 1, -3),
            ("rot90", "k", "axes", (1, 2), (0, 1)),
        ]
        for batch_error in [
            bad(ValueError, message, op, CUBE, batch_dims=count, **{name: value, axis_name: axes})
            for message, count, value, axes in [
                (rf"`{name}`.*batch shape \(2,\).*got shape \(3,\)", 1, [1, 1, 1], axis),
                (rf"`{name}`.*batch shape \(2,\).*got shape \(\)", 1, 1, axis),
                (f"`{axis_name}` names axis 0, which is a batch axis", 1, [1, 1], batch_axis),
                ("`batch_dims`.*got -1", -1, 1, axis),
                ("`batch_dims`.*got 3", 3, 1, axis),
                (f"`{name}` must be", 0, [[1, 1], [1, 1]], axis),
            ]
        ]
    ),
    bad_quantized(TypeError, "`x`.*float32", x=M),
    bad_quantized(ValueError, "`value`.*nan", np.nan),
    bad_quantized(ValueError, "`value`.*scalar", [1.0]),
    bad_quantized(TypeError, "`value`.*1j", 1j),
    *(bad_quantized(ValueError, "`scale`.*positive", scale=s) for s in (0, -1, np.inf, np.nan)),
    bad_quantized(ValueError, "`scale`.*float32", scale=1e-60),
    bad_quantized(ValueError, "`scale`.*1-d", scale=M, axis=0),
    bad_quantized(ValueError, "`scale` needs `axis`", scale=[1, 2]),
    bad_quantized(ValueError, "`scale`.*3 elements.*got 2", scale=[1, 2], axis=1),
    bad_quantized(ValueError, "`zero_point`.*0..255.*256", zero_point=256),
    bad_quantized(ValueError, "`zero_point`.*2 elements.*got 3", zero_point=[1, 2, 3], axis=0),
    bad_quantized(TypeError, "`zero_point`.*1.0", zero_point=1.0),
    bad_quantized(AxisError, "`axis`.*2", axis=2),
]
