"""The rows of the table, and how they are printed and drawn."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Target:
    key: str
    measure: str
    unit: str
    limit: float | None
    at_most: bool = False

    @property
    def row(self):
        """The name by which it runs alone."""
        return self.key.partition("/")[0]

    def headroom(self, value):
        """Above 1 when the target is met."""
        return self.limit / value if self.at_most else value / self.limit


_BY_DEPTH = "x the time with 10,000"
_GROWTH = "x the time, for ten times the work"
_ALIKE = 1.5
"""The target where a cost should not depend on something. It leaves room for noise."""
TARGETS = [
    Target("kafka/kube", "Kafka to pods on nodes", "x kube-scheduler", 2.5),
    Target("kafka/bare", "Kafka to pods on nodes", "x bare", 0.7),
    Target("native", "Binding native pods that wait", "x kube-scheduler", 2.5),
    Target("latency", "One gang of 8 on an idle cluster, median", "x bare's time", 3, True),
    Target("latency/p99", "One gang of 8 on an idle cluster, p99", "x bare's p99", None, True),
    Target("latency/native", "One native gang of 8, median", "x bare's time", None, True),
    Target("intake", "Intake, jobs stored", "x bare's pods", 5),
    Target("api/submit", "A submit through the API, median", "x straight to Kafka", None, True),
    Target("api/crowd", "1,000 clients submit and follow", "x one Kafka client's time", None, True),
    Target("engine", "Engine alone, pods placed", "x bare", 30),
    Target("openb", "Engine alone, on the openb trace", "x bare", 40),
    Target("victims", "Victims for 128 x 8 GPUs", "x bare's time for 500 pods", 1, True),
    Target("simulate", "Simulating 5,000 jobs on 200 nodes", "x the first release's time", 1 / 6, True),
    Target("pools", "Two schedulers on two pools", "x one process", 1.6),
    Target("hopeless", "A small job beside a gang that cannot fit", "x its time on an idle pool", 2, True),
    Target("tenants/submits", "Another tenant's longest wait, beside 50,000 submits", "s", 2, True),
    Target("tenants/cancel", "The same, beside one cancel of them", "s", 2, True),
    Target("queues", "An edit among 1,000 Queues, one with no parent", "x without that one", _ALIKE, True),
    Target("chain", "Cancelling the head of a chain of 2,000", "CPU s", 2.4, True),
    Target("compressed", "Intake's growth for five compressed messages of 100 MiB", "MiB", 100, True),
    Target("large/done", "One change to a job with 100,000 pods done", "x with none", _ALIKE, True),
    Target("large/running", "One change to a job with 20,000 pods running", "x with 100", _ALIKE, True),
    Target("growth/spread", "A spread gang of 12,000 pods", _GROWTH, 15, True),
    Target("growth/anti_affinity", "400 waiting gangs with anti-affinity", _GROWTH, 15, True),
    Target("growth/hopeless", "50 jobs beside a gang that cannot fit", _GROWTH, 3, True),
    Target("growth/completions", "20,000 completions", _GROWTH, 15, True),
    Target("growth/fan_in", "Jobs that wait for 1,000 others", _GROWTH, 15, True),
    Target("growth/queue_tree", "A tree of 1,000 queues", _GROWTH, 15, True),
    Target("turn", "One finish, one start, 1,000,000 waiting", _BY_DEPTH, 3, True),
    Target("memory", "Scheduler's peak memory in that state", "GiB", 2, True),
    Target("restart", "Restart to first placement in that state", "x the first release's time", 1 / 3, True),
    Target("stall", "The slowest turn after that restart", _BY_DEPTH, _ALIKE, True),
    Target("views/name", "One job by name in that state", _BY_DEPTH, 3, True),
    Target("views/page", "A queue's first page in that state", _BY_DEPTH, 3, True),
    Target("arrays/turn", "One finish, one start, 10,000,000 waiting in arrays", _BY_DEPTH, 3, True),
    Target("arrays/memory", "Scheduler's peak memory in that state", "GiB", 2, True),
]


def table(ratios, figures):
    """Markdown. `ratios` and `figures` have a list of values per key, one from each round."""
    lines = ["| Measure | Unit | Target | Median | Range | Met |", "|---|---|---|---|---|---|"]
    for target in TARGETS:
        if values := ratios.get(target.key):
            wanted, met = "", ""
            if target.limit is not None:
                wanted = f"{'≤' if target.at_most else '≥'} {target.limit:.3g}"
                met = "yes" if target.headroom(median(values)) >= 1 else "**no**"
            lines.append(f"| {target.measure} | {target.unit} | {wanted} | {_spread(values)} | {met} |")
    lines += ["", "| Figure | Median | Range |", "|---|---|---|"]
    lines += [f"| {name} | {_spread(values)} |" for name, values in figures.items()]
    return "\n".join(lines)


def draw(ratios, path):
    from matplotlib.figure import Figure

    shown = [target for target in reversed(TARGETS) if target.limit and target.key in ratios]
    figure = Figure(figsize=(10, 1.2 + 0.38 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for place, target in enumerate(shown):
        rounds = [target.headroom(value) for value in ratios[target.key]]
        middle = target.headroom(median(ratios[target.key]))
        axes.barh(place, middle - 1, left=1, color="#2a7f62" if middle >= 1 else "#c0392b", height=0.6)
        axes.plot([min(rounds), max(rounds)], [place, place], color="black", marker="|", linewidth=1)
    axes.set_yticks(range(len(shown)), [f"{each.measure} ({each.unit})" for each in shown], fontsize=9)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}x")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Better than the target by: median and range")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _spread(values):
    return f"{_number(median(values))} | {_number(min(values))} to {_number(max(values))}"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
