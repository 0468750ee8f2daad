"""Chooses the tests of a quick run.

It leaves out the tests that are marked `slow`, and keeps only some cases of those marked `sampled`.
A test over the table of samples keeps one case for each op, and the differential test keeps
`CASES_PER_ROW` of each row's marked cases. Any other test keeps a quarter of its cases.
"""

import math
import random
from collections import defaultdict

CASES_PER_ROW = 3


def sampled(items, seed):
    groups = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and hasattr(item, "callspec"):
            groups[item.originalname, item.module.__name__, *_op_and_cases(item)].append(item)
    dropped = {item for item in items if item.get_closest_marker("slow")}
    for key, cases in groups.items():
        # Each group draws by itself, so that different tests keep different cases of an op.
        random.Random(f"{seed} {key}").shuffle(cases)
        dropped.update(cases[key[-1] or math.ceil(len(cases) / 4) :])
    return [item for item in items if item not in dropped]


def _op_and_cases(item):
    parameters = item.callspec.params
    if "sample" in parameters:
        return parameters["sample"].op, 1
    if "way" in parameters and "row" in parameters:
        return parameters["row"], CASES_PER_ROW
    return None, None
