"""Tells a caller who uses the arguments of `jax.numpy`, NumPy or PyTorch what to pass instead."""

import inspect
from collections.abc import Callable, Iterable

# Each group lists names for one argument. The hint suggests the first name that the op has.
_SYNONYMS = [
    ("x", "a", "A", "m", "data", "arr", "array", "input", "tensor", "self"),
    ("axis", "axes", "reps", "dim", "dims", "dimension", "dimensions"),
    ("shift", "steps", "shifts", "periods"),
    ("output_size", "total_repeat_length"),
    ("value", "fill_value", "val", "cval", "constant_values", "padding_value"),
    ("repeats", "reps", "counts", "lengths", "sizes"),
    ("max_length", "maxlen", "max_len", "output_size"),
    ("reduce", "reduction"),
    ("where", "mask", "condition"),
    ("weights", "per_sample_weights"),
    ("decay", "gamma", "discount"),
    ("padding_index", "padding_idx"),
    ("segment_ids", "ids"),
    ("num_segments", "length", "minlength"),
]
_PURE = "Ops are pure: use the result, and under `jit` donate `x` to reuse its buffer."
_LIKE_X = "The result is like `x`: convert that first."
_ADVICE = {"inplace": _PURE, "out": _PURE, "dtype": _LIKE_X, "device": _LIKE_X}
_FOR_GATHERS = {
    "mode": "Name the reduction with `reduce=`. To drop indices out of range, pass `check=False`.",
}
_ID_KEYWORDS = ("segment_ids", "ids", "index", "num_segments", "dim_size", "indices_are_sorted")
IDS_BY_KEYWORD = (
    "Unlike `jax.ops.segment_sum`, this takes ids by keyword: pass `segment_ids=`, in any order, "
    "and `num_segments=`."
)
_NO_IDS = (
    "This takes the length of each run, as `counts=` or `offsets=`, and no ids. For sorted ids, "
    "those are `xla_ops.group(ids, n).counts`."
)


def refuse_foreign(op: Callable[..., object], by_position: int, given: Iterable[str]) -> None:
    """Raise for too many arguments by position, or for the first keyword that `op` lacks."""
    parameters = inspect.signature(op).parameters
    ours = [name for name in parameters if name != "arrays"]
    takes_runs = {"x", "counts"} <= set(ours)
    about_ids = IDS_BY_KEYWORD if "segment_ids" in ours else _NO_IDS
    keyword_only = [
        name for name in ours if parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    ]
    limit = len(ours) - len(keyword_only)
    if keyword_only and by_position > limit:
        hint = about_ids if takes_runs else f"Pass {_listed(keyword_only)} by keyword."
        raise TypeError(
            f"{op.__name__}: at most {limit} argument{'s' * (limit != 1)} may be passed by "
            f"position, got {by_position}. {hint}"
        ) from None
    advices = _ADVICE | (dict.fromkeys(_ID_KEYWORDS, about_ids) if takes_runs else {})
    advices |= _FOR_GATHERS if "indices" in ours else {}
    for name in given:
        if name in ours:
            continue
        matches = (
            synonym for group in _SYNONYMS if name in group for synonym in group if synonym in ours
        )
        advice = advices.get(name) or next((f"Pass `{synonym}=`." for synonym in matches), None)
        takes = _listed(ours) or "arrays by position"
        raise TypeError(
            f"{op.__name__}: there is no argument `{name}`. {advice or f'It takes {takes}.'}"
        ) from None


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
