"""Variants of the ways for NumPy, PyTorch and Dask: in any layout and size, or without kernels."""

from tests.support.hosts import LAYOUTS, checked_by_summaries, no_kernels

# "huge" has enough data for several threads.
SCALES = ("small",) * 4 + ("wide", "wide", "long", "huge")


def laid_out(draw, array):
    return LAYOUTS[draw.choice(list(LAYOUTS))](array)


def within(context, build):
    def build_within(trial):
        run = build(trial)
        return context()(run)

    return build_within


def native(way, build=None):
    return way._replace(build=build or way.build, scales=SCALES)


def summarized(way):
    return way._replace(build=within(checked_by_summaries, way.build), forms=("own",), share=1)


def without_kernels(way):
    return way._replace(build=within(no_kernels, way.build))
