"""A metric against the number of labels, for several arms of an experiment."""

import os
from collections.abc import Iterable, Mapping, Sequence
from statistics import mean, stdev
from typing import TYPE_CHECKING, TypeAlias

from matplotlib.axes import Axes
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from al_lightning.callbacks.history import Record

Curves: TypeAlias = Mapping[int, Sequence[float]]
"""For each number of labels, one value from each seed."""


def curves_of(histories: Iterable[Sequence["Record"]], metric: str = "test_accuracy") -> Curves:
    """A metric in percent, from the `history` of each seed's run."""
    values: dict[int, list[float]] = {}
    for history in histories:
        for record in history:
            values.setdefault(record["labels"], []).append(100 * record["metrics"][metric])
    return values


def mean_and_spread(values: Sequence[float]) -> str:
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def markdown_table(arms: Mapping[str, Curves], corner: str = "Labels") -> str:
    """The mean and standard deviation over seeds, in columns that also line up as plain text."""
    budgets = sorted({budget for curves in arms.values() for budget in curves})
    rows = [[corner, *(f"{budget:,}" for budget in budgets)]]
    for name, curves in arms.items():
        rows.append([name, *(mean_and_spread(curves[b]) if b in curves else "" for b in budgets)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def draw_curves(axes: Axes, arms: Mapping[str, Curves], title: str, metric: str) -> None:
    for name, curves in arms.items():
        budgets = sorted(curves)
        (line,) = axes.plot(budgets, [mean(curves[b]) for b in budgets], marker="o", label=name)
        low, high = ([extreme(curves[b]) for b in budgets] for extreme in (min, max))
        axes.fill_between(budgets, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    budgets = sorted({budget for curves in arms.values() for budget in curves})
    if budgets[-1] >= 8 * budgets[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.set(title=title, xlabel="Labels", ylabel=metric)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower right")


def plot_curves(
    panels: Mapping[str, Mapping[str, Curves]],
    path: str | os.PathLike[str],
    metric: str = "Test accuracy (%)",
) -> None:
    """Save a panel for each title. Lines are means, and bands span the seeds."""
    figure = Figure(figsize=(5.5 * len(panels), 4), layout="constrained")
    for number, (title, arms) in enumerate(panels.items(), 1):
        draw_curves(figure.add_subplot(1, len(panels), number), arms, title, metric)
    figure.savefig(path, dpi=110)
