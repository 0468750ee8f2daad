"""Every public signature."""

REPEAT_OPTIONS = (
    "axis=None, *, output_size=None, fill_value=None, check=None, batch_dims=0, out_sharding=None"
)


# Released signatures may gain optional keywords, and must otherwise never change.
SIGNATURES = {
    "Segments": "(ids, positions, mask, ok)",
    "add_diagonal": "(x, value, *, offset=0, axes=None)",
    "atleast_1d": "(*arrays)",
    "atleast_2d": "(*arrays)",
    "atleast_3d": "(*arrays)",
    "fill": "(x, value, *, where=None)",
    "fill_diagonal": "(x, value, wrap=False, *, offset=0, axes=None)",
    "fill_quantized": "(x, value, *, scale, zero_point, axis=None)",
    "flip": "(x, axis=None, *, lengths=None, batch_dims=0, where=None)",
    "fliplr": "(x)",
    "flipud": "(x)",
    "pack": "(x, lengths=None, *, offsets=None, output_size=None, fill_value=0, check=None)",
    "repeat": f"(x, repeats, {REPEAT_OPTIONS})",
    "repeat_interleave": f"(x, repeats=None, {REPEAT_OPTIONS})",
    "roll": "(x, shift, axis=None, *, batch_dims=0)",
    "rot90": "(x, k=1, axes=(0, 1), *, batch_dims=0)",
    "segment_positions": "(segment_ids, axis=-1)",
    "segment_reduce": (
        "(x, reduce='sum', *, counts=None, offsets=None, axis=0, fill_value=None, check=None, "
        "batch_dims=0, indices=None, weights=None, padding_index=None, segment_ids=None, "
        "num_segments=None)"
    ),
    "segment_cumsum": (
        "(x, *, counts=None, offsets=None, axis=0, exclusive=False, reverse=False, check=None, "
        "batch_dims=0, decay=None)"
    ),
    "segment_cumprod": (
        "(x, *, counts=None, offsets=None, axis=0, exclusive=False, reverse=False, check=None, "
        "batch_dims=0)"
    ),
    "segment_softmax": (
        "(x, *, counts=None, offsets=None, axis=0, check=None, batch_dims=0, segment_ids=None, "
        "num_segments=None, log=False)"
    ),
    "group": "(segment_ids, num_segments, *, check=None)",
    "Groups": "(order, counts, ok)",
    "compress": (
        "(x, *, where, axis=None, output_size=None, fill_value=None, check=None, batch_dims=0)"
    ),
    "segments": "(counts=None, *, offsets=None, output_size=None, check=None)",
    "shift": "(x, steps, axis, *, fill_value=0, segment_ids=None, batch_dims=0, mode='constant')",
    "tile": "(x, reps, *, strict=False, out_sharding=None)",
    "unpack": "(x, lengths=None, *, offsets=None, max_length=None, fill_value=0, check=None)",
    "zero": "(x)",
}
