"""A quick run still has every op in every sampled test, and all of each unmarked test."""

from types import SimpleNamespace

from tests.support.sampling import sampled


class Case:
    module = SimpleNamespace(__name__="module")

    def __init__(self, test, marker, **parameters):
        self.originalname, self.callspec = test, SimpleNamespace(params=parameters)
        self.get_closest_marker = lambda name: name == marker


def test_each_test_keeps_one_sample_of_each_op():
    samples = [SimpleNamespace(op=op) for op in "aaaabbc"]
    cases = [Case(test, "sampled", sample=sample) for test in "xy" for sample in samples]
    kept = [case.originalname + case.callspec.params["sample"].op for case in sampled(cases, 0)]
    assert kept == ["xa", "xb", "xc", "ya", "yb", "yc"]


def test_the_seed_chooses_a_quarter_of_other_cases():
    cases = [Case("x", "sampled", number=number) for number in range(37)]
    assert len(sampled(cases, 0)) == 10
    assert sampled(cases, 0) == sampled(cases, 0) != sampled(cases, 1)


def test_only_marked_tests_are_left_out():
    plain = [Case("x", None, number=number) for number in range(5)]
    assert sampled([*plain, Case("y", "slow")], 0) == plain
