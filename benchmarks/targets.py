"""The rows of the table, and how they are printed and drawn."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Target:
    key: str
    row: str
    """The name by which it runs alone."""
    measure: str
    unit: str
    limit: float | None
    at_most: bool = False

    def headroom(self, value):
        """Above 1 when the target is met."""
        return self.limit / value if self.at_most else value / self.limit


TARGETS = [
    Target("kafka/kube", "kafka", "Kafka to pods on nodes", "x kube-scheduler", 2),
    Target("kafka/bare", "kafka", "Kafka to pods on nodes", "x bare", 0.6),
    Target("native", "native", "Binding native pods that wait", "x kube-scheduler", 1.5),
    Target("latency", "latency", "One gang of 8 on an idle cluster, median", "x bare's time", 5, True),
    Target("latency/p99", "latency", "One gang of 8 on an idle cluster, p99", "x bare's p99", None, True),
    Target("intake", "intake", "Intake, jobs stored", "x bare's pods", 5),
    Target("api/submit", "api", "A submit through the API, median", "x straight to Kafka", None, True),
    Target("api/crowd", "api", "1,000 clients submit and follow", "x one Kafka client's time", None, True),
    Target("engine", "engine", "Engine alone, pods placed", "x bare", 30),
    Target("openb", "openb", "Engine alone, on the openb trace", "x bare", None),
    Target("victims", "victims", "Victims for 128 x 8 GPUs", "x bare's time for 500 pods", 1, True),
    Target("turn", "turn", "One finish, one start, 1,000,000 waiting", "x the time with 10,000", 3, True),
    Target("memory", "memory", "Scheduler's peak memory in that state", "GiB", 2, True),
    Target(
        "restart",
        "restart",
        "Restart to first placement in that state",
        "x bare's time for 10,000 pods",
        1,
        True,
    ),
    Target("views/name", "views", "One job by name in that state", "x the time with 10,000", 3, True),
    Target("views/page", "views", "A queue's first page in that state", "x the time with 10,000", 3, True),
    Target("simulate", "simulate", "Simulating ten times the nodes and jobs", "x the time", 25, True),
    Target("pools", "pools", "Two schedulers on two pools", "x one process", 1.6),
]


def table(ratios, figures):
    """Markdown. `ratios` and `figures` have a list of values per key, one from each round."""
    lines = ["| Measure | Unit | Target | Median | Range | Met |", "|---|---|---|---|---|---|"]
    for target in TARGETS:
        if values := ratios.get(target.key):
            wanted, met = "", ""
            if target.limit is not None:
                wanted = f"{'≤' if target.at_most else '≥'} {target.limit:g}"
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
