"""Runs a scenario in process, and reads what happened from its pod events."""

from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase

from phalanx.simulator.clock import simulate
from phalanx.simulator.scenario import parse_scenario


class Replay:
    """Job and node names may be glob patterns."""

    def __init__(self, scenario):
        workload = parse_scenario(scenario)
        checked = replace(workload, policy=replace(workload.policy, check_invariants=True))
        self.events = []
        self.jobs = {outcome.job.name: outcome for outcome in simulate(checked, self.events.append).jobs}

    def matching(self, pattern):
        found = [outcome for name, outcome in self.jobs.items() if fnmatchcase(name, pattern)]
        assert found, f"no job matches {pattern}"
        return found

    def of(self, pattern, kind):
        return [each for each in self.events if each.type == kind and fnmatchcase(each.job.name, pattern)]

    def starts(self, pattern):
        return {"never" if each.started_at is None else each.started_at for each in self.matching(pattern)}

    def running_at(self, time, pattern):
        counts = Counter(
            each.type for each in self.events if each.at <= time and fnmatchcase(each.job.name, pattern)
        )
        return counts["start"] - counts["evict"] - counts["finish"]
