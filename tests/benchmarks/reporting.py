"""The benchmark's table and chart."""

import statistics
from typing import NamedTuple

from tests.benchmarks.measuring import Sample
from tests.benchmarks.rows import Row

HEADER = (
    "| Work | modfs: wall s, CPU s, MiB | Peer: wall s, CPU s, MiB | Wall ratio | CPU ratio "
    "| Target | Met |\n|---|--:|--:|--:|--:|--:|---|"
)


class Result(NamedTuple):
    row: Row
    samples: dict[str, list[Sample]]

    def median(self, tool):
        return Sample(*map(statistics.median, zip(*self.samples[tool], strict=True)))

    def ratio(self, field):
        return getattr(self.median("modfs"), field) / getattr(self.median(self.row.peer), field)

    @property
    def misses(self):
        checks = {
            "wall": self.ratio("wall") <= self.row.target,
            "memory": max(s.mebibytes for s in self.samples["modfs"]) <= self.row.mebibytes,
        }
        return [name for name, holds in checks.items() if not holds]

    def line(self):
        row = self.row
        cells = [
            row.title,
            "{:.2f}, {:.2f}, {:.0f}".format(*self.median("modfs")),
            "{} {:.2f}, {:.2f}, {:.0f}".format(row.peer, *self.median(row.peer)),
            f"{self.ratio('wall'):.2f}",
            f"{self.ratio('cpu'):.2f}",
            f"{row.target}",
            f"no: {', '.join(self.misses)}" if self.misses else "yes",
        ]
        return f"| {' | '.join(cells)} |"


def draw(results, file):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "modfs"})
    labels = [f"{result.row.title} ({result.row.peer})" for result in results]
    ratios = [result.ratio("wall") for result in results]
    figure, axes = pyplot.subplots(figsize=(9, 1 + 0.33 * len(results)), layout="constrained")
    colours = ["#2a7f62" if ratio <= 1 else "#c8553d" for ratio in ratios]
    axes.bar_label(axes.barh(labels, ratios, color=colours), fmt="%.2f", padding=3)
    axes.axvline(1, color="#444444", linewidth=1, zorder=0)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("modfs's wall time over the peer's. Shorter is better.")
    figure.savefig(
        file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None
    )
