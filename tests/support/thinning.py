"""Thins the crosses of parameters whose every point costs a compilation.

`@pytest.mark.thinned("dtype", "x64", keep=2)` runs each case of the test's other parameters with
two of the combinations of those named. The cases take turns, so that every combination runs too.
"""

import math
import random
from collections import defaultdict


def thinned(items):
    crosses, dropped = defaultdict(lambda: defaultdict(list)), set()
    for item in items:
        if mark := item.get_closest_marker("thinned"):
            crosses[item.function, mark.kwargs.get("keep", 1)][_case(item, mark.args)].append(item)
    for (_, keep), cross in crosses.items():
        # Shuffled, so that the turns do not fall in step with another parameter.
        cases = random.Random(0).sample(list(cross.values()), len(cross))
        keep = max(keep, math.ceil(len(cases[0]) / len(cases)))
        for turn, points in enumerate(cases):
            start = turn * keep % len(points)
            dropped.update((points[start:] + points[:start])[keep:])
    return [item for item in items if item not in dropped]


def _case(item, thinned_names):
    parameters = item.callspec.params
    assert set(thinned_names) <= set(parameters), f"{item.name} lacks one of {thinned_names}"
    # Values may be unhashable, but each point of a cross holds the same objects.
    return tuple(id(value) for name, value in parameters.items() if name not in thinned_names)
