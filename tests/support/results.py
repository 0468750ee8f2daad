"""Writes each test's outcome as a line of JSON, so that a run that is cut off still reports."""

import json
from pathlib import Path


class Results:
    def __init__(self, path):
        self.path = Path(path)
        self.path.write_text("")

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            line = {"test": report.nodeid, "outcome": report.outcome}
            line |= {"seconds": round(report.duration, 2), "error": report.longreprtext}
            with self.path.open("a") as file:
                print(json.dumps(line), file=file)
