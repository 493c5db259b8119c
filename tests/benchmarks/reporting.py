"""The benchmark's table and chart."""

import statistics
from typing import NamedTuple

from tests.benchmarks.measuring import Sample
from tests.benchmarks.workloads import Row

MEMORY_TARGET = 256

HEADER = (
    "| Work | modfs: wall s, CPU s, MiB | Peer: wall s, CPU s, MiB | Wall ratio | Target | Met "
    "| rclone: wall s |\n|---|--:|--:|--:|--:|---|--:|"
)


class Result(NamedTuple):
    row: Row
    samples: dict[str, list[Sample]]

    def median(self, tool):
        return Sample(*map(statistics.median, zip(*self.samples[tool], strict=True)))

    def ratio(self, field):
        ours, theirs = self.median("modfs"), self.median(self.row.peers[0])
        return getattr(ours, field) / getattr(theirs, field)

    @property
    def misses(self):
        checks = {
            "wall": self.ratio("wall") <= self.row.wall_target,
            "CPU": self.row.cpu_target is None or self.ratio("cpu") <= self.row.cpu_target,
            "memory": max(s.mebibytes for s in self.samples["modfs"]) <= MEMORY_TARGET,
        }
        return [name for name, holds in checks.items() if not holds]

    def line(self):
        row, peer = self.row, self.row.peers[0]
        ratio, target = f"{self.ratio('wall'):.2f}", f"{row.wall_target}"
        if row.cpu_target:
            ratio += f" (CPU {self.ratio('cpu'):.2f})"
            target += f" (CPU {row.cpu_target})"
        cells = [
            row.title,
            "{:.2f}, {:.2f}, {:.0f}".format(*self.median("modfs")),
            "{} {:.2f}, {:.2f}, {:.0f}".format(peer, *self.median(peer)),
            ratio,
            target,
            f"no: {', '.join(self.misses)}" if self.misses else "yes",
            f"{self.median('rclone').wall:.2f}" if "rclone" in self.samples else "",
        ]
        return f"| {' | '.join(cells)} |"


def draw(results, file):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "modfs"})
    labels = [f"{result.row.title} ({result.row.peers[0]})" for result in results]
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
