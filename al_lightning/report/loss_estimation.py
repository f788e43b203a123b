"""The TOD paper's three views of how well a score stands in for the true loss."""

import os
from collections.abc import Sequence

from matplotlib.figure import Figure

from al_lightning.callbacks.diagnostics import BANDS, TOP_SHARES, Diagnosis


def plot_loss_estimation(diagnoses: Sequence[Diagnosis], path: str | os.PathLike[str]) -> None:
    """Save the plots for `LossDiagnostics.diagnoses`."""
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    trend, bands, overlap = (figure.add_subplot(1, 3, number) for number in (1, 2, 3))
    cycles = [each["cycle"] for each in diagnoses]
    trend.plot(cycles, [each["mean_loss"] for each in diagnoses], "o-", label="true loss")
    trend.plot(cycles, [each["mean_score"] for each in diagnoses], "s--", label="score")
    trend.set(title="Means over the unlabeled pool", xlabel="Cycle", xticks=cycles)

    names = [f"{100 * low:.0f}–{100 * high:.0f}" for low, high in BANDS]
    percents = [100 * share for share in TOP_SHARES]
    for each in diagnoses:
        bands.plot(names, each["band_losses"], "o-", label=f"cycle {each['cycle']}")
        overlap.plot(percents, [100 * share for share in each["overlaps"]], "o-")
    overlap.plot(percents, percents, "k:", label="chance")
    bands.set(title="True loss by rank of the score", xlabel="Rank band (%)", ylabel="Mean loss")
    overlap.set(
        title="Top scores that are top losses", xlabel="Top share (%)", ylabel="Overlap (%)"
    )
    for axes in (trend, bands, overlap):
        axes.legend(frameon=False)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)
