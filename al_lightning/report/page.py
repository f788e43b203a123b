"""The report: one HTML file that says where a run stands."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import torch
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor
from torch.nn import functional as F

from al_lightning.core.catalog import Catalog
from al_lightning.core.files import write_whole
from al_lightning.labels import Ledger
from al_lightning.labels.previews import shown
from al_lightning.labels.summary import summarise
from al_lightning.labels.validation import Point, learning_curve
from al_lightning.report.suspects import likely_wrong

MAPPED = 600
_MOST_PICTURES, _MOST_SUSPECTS, _MOST_IN_LEGEND = 60, 24, 20


class Snapshot(NamedTuple):
    """Some samples as the current model sees them: a random part of the pool, and those of note."""

    ids: Sequence[Any]
    features: Tensor
    predicted: Tensor
    labels: Tensor
    """The training labels' class numbers, and -1 elsewhere."""
    classes: Sequence[str]
    """Their names by number, if they have any."""
    picked: Sequence[int]
    """The rows of the latest picks."""
    preview: Callable[[int], Any]


def write_report(path: Path, ledger: Ledger, catalog: Catalog, snapshot: Snapshot) -> None:
    summary = summarise(ledger, catalog)
    with ledger.transaction() as db:
        curve = learning_curve(db)

    def name(number: Any) -> str:
        return snapshot.classes[number] if number < len(snapshot.classes) else str(int(number))

    def card(row: int, caption: str) -> dict[str, Any]:
        return {"id": snapshot.ids[row], "caption": caption, **shown(snapshot.preview(row), 128)}

    labeled = (snapshot.labels >= 0).nonzero().flatten()
    suspects = likely_wrong(snapshot.features[labeled], snapshot.labels[labeled])[:_MOST_SUSPECTS]
    mapped = snapshot.labels.where(snapshot.labels >= 0, snapshot.predicted).unique().tolist()
    template = resources.files("al_lightning.report").joinpath("report.html").read_text("utf-8")
    html = jinja2.Template(template, autoescape=True).render(
        summary=summary,
        curve=_as_address(_curve_figure(curve)) if curve else None,
        most=max([1, *summary.classes.values()]),
        map=_as_address(_map_figure(snapshot)),
        # In the page and not in the plot, whose font lacks many scripts.
        legend=[(to_hex(f"C{n}"), name(n)) for n in mapped if len(mapped) <= _MOST_IN_LEGEND],
        picked=[
            card(row, name(snapshot.labels[row]) if snapshot.labels[row] >= 0 else "")
            for row in snapshot.picked[:_MOST_PICTURES]
        ],
        picked_count=len(snapshot.picked),
        suspects=[
            card(int(labeled[row]), f"{name(snapshot.labels[labeled[row]])}, or {name(other)}?")
            for row, other in suspects
        ],
    )
    write_whole(path, html)


def _curve_figure(curve: list[Point]) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot()
    labels, *percents = zip(
        *((p.labels, 100 * p.accuracy, 100 * p.low, 100 * p.high) for p in curve), strict=True
    )
    axes.plot(labels, percents[0], "o-")
    axes.vlines(labels, *percents[1:], alpha=0.35, linewidth=6)
    axes.set(xlabel="Training labels", ylabel="Validation accuracy (%)", xlim=(0, None))
    axes.grid(alpha=0.3)
    return figure


def _map_figure(snapshot: Snapshot) -> Figure:
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.add_subplot()
    axes.set_axis_off()
    is_picked = torch.zeros(len(snapshot.ids), dtype=torch.bool)
    is_picked[list(snapshot.picked)] = True
    groups = [(snapshot.labels < 0) & ~is_picked, (snapshot.labels >= 0) & ~is_picked, is_picked]
    parts = [
        mask.nonzero().flatten()[:most]
        for mask, most in zip(groups, (MAPPED, 200, 100), strict=True)
    ]
    rows = torch.cat(parts)
    points = F.normalize(snapshot.features[rows])
    if len(points.unique(dim=0)) < 8 or points.shape[1] < 2:
        return figure
    layout = TSNE(perplexity=min(25, len(rows) / 4), max_iter=400, random_state=0)
    places = torch.as_tensor(layout.fit_transform(points.numpy()))
    classes = snapshot.labels.where(snapshot.labels >= 0, snapshot.predicted)[rows]
    styles: list[dict[str, Any]] = [
        {"s": 12, "alpha": 0.5, "linewidths": 0},
        {"s": 30, "edgecolors": "k"},
        {"s": 110, "edgecolors": "k", "marker": "*"},
    ]
    for where, numbers, style in zip(
        places.split([*map(len, parts)]), classes.split([*map(len, parts)]), styles, strict=True
    ):
        axes.scatter(
            where[:, 0], where[:, 1], c=[f"C{number}" for number in numbers.tolist()], **style
        )
    return figure


def _as_address(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
