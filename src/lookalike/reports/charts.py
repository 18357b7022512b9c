"""Small charts, laid out as shapes that the macro `chart` draws as inline SVG."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lookalike.metrics import Floats
from lookalike.reports.html import render

# Readable on white and on black. The first two differ also without red and green.
COLOURS = (
    "#2f7ed8",
    "#e8820c",
    "#2e9e5b",
    "#d6403f",
    "#9467bd",
    "#a0694b",
    "#e377c2",
    "#17becf",
    "#b5b520",
    "#6a6fd6",
    "#00857a",
    "#b0306e",
)
_TICKS = 6
_HISTOGRAM_BINS = 40
_MAX_DOTS_ON_A_LINE = 29
_MAX_LEGEND_LETTERS = 59


class PlotArea(NamedTuple):
    """The edges of the space between the axes, in the SVG's coordinates."""

    left: int = 46
    right: int = 468
    top: int = 14
    bottom: int = 214


class Point(NamedTuple):
    """A place in the SVG's coordinates."""

    x: float
    y: float


class Tick(NamedTuple):
    """A labelled position along one axis."""

    position: float
    label: str


class Line(NamedTuple):
    """Points joined in order."""

    points: list[Point]
    colour: str
    width: int = 2


class Dot(NamedTuple):
    """A marker at one point."""

    centre: Point
    colour: str
    tooltip: str = ""
    radius: float = 3
    opacity: float = 1


@dataclass
class Chart:
    """Everything that one chart shows, in the SVG's coordinates."""

    title: str
    x_label: str
    legend: dict[str, str]  # name: colour
    area: PlotArea = field(default_factory=PlotArea)
    x_ticks: list[Tick] = field(default_factory=list)
    y_ticks: list[Tick] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    polygons: list[Line] = field(default_factory=list)  # closed and filled
    dots: list[Dot] = field(default_factory=list)
    threshold: Tick | None = None  # a dashed upright line


@dataclass(frozen=True)
class _Axes:
    """A linear map from the data's ranges to the plot area."""

    x_range: tuple[float, float]
    y_range: tuple[float, float]
    area: PlotArea = field(default_factory=PlotArea)

    def x(self, value: float) -> float:
        low, high = self.x_range
        return self.area.left + (value - low) / (high - low) * (self.area.right - self.area.left)

    def y(self, value: float) -> float:
        low, high = self.y_range
        return self.area.bottom + (value - low) / (high - low) * (self.area.top - self.area.bottom)

    def point(self, x: float, y: float) -> Point:
        return Point(self.x(x), self.y(y))

    def y_ticks(self, number_format: str) -> list[Tick]:
        return [Tick(self.y(value), format(value, number_format)) for value in np.linspace(*self.y_range, _TICKS)]


def recall_curves(curves: Mapping[str, Mapping[int, float]]) -> Chart:
    """Plot recall@K against K, on a logarithmic axis, with a curve for each name."""
    ks = list(next(iter(curves.values())))
    lowest_recall = min(curve[1] for curve in curves.values())
    floor = min(0.9, math.floor(10 * lowest_recall) / 10)
    axes = _Axes(x_range=(0, math.log(max(ks[-1], 2))), y_range=(floor, 1))

    chart = Chart("Recall against K", "K", _assign_colours(list(curves)))
    round_ks = [k for k in ks if str(k).startswith(("1", "2", "5")) and k != 15]
    chart.x_ticks = [Tick(axes.x(math.log(k)), str(k)) for k in round_ks]
    chart.y_ticks = axes.y_ticks(".2f")
    for name, curve in curves.items():
        colour = chart.legend[name]
        points = {k: axes.point(math.log(k), curve[k]) for k in ks}
        chart.lines.append(Line(list(points.values()), colour))
        chart.dots += [Dot(point, colour, f"recall@{k}: {curve[k]:.3f}") for k, point in points.items()]
    return chart


def score_histograms(title: str, best_correct: Floats, best_wrong: Floats, threshold: float | None) -> Chart:
    """Plot the share of queries by the score of their best match, and by that of their best non-match."""
    scores = {"best match": best_correct, "best non-match": best_wrong[np.isfinite(best_wrong)]}
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), _HISTOGRAM_BINS)
    shares = {name: np.histogram(values, edges)[0] / max(1, len(values)) for name, values in scores.items()}
    highest_share = max(float(heights.max()) for heights in shares.values())
    axes = _Axes(x_range=(edges[0], edges[-1]), y_range=(0, math.ceil(20 * highest_share) / 20))

    chart = Chart(title, "score", _assign_colours(list(scores)))
    chart.x_ticks = [Tick(axes.x(score), f"{score:.3g}") for score in np.linspace(*axes.x_range, _TICKS)]
    chart.y_ticks = axes.y_ticks(".0%")
    for name, heights in shares.items():
        corners = zip(np.repeat(edges, 2), [0, *np.repeat(heights, 2), 0], strict=True)
        chart.polygons.append(Line([axes.point(x, y) for x, y in corners], chart.legend[name]))
    if threshold is not None:
        chart.threshold = Tick(axes.x(threshold), "--min-score")
    return chart


def line_chart(title: str, x_label: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> Chart:
    """Plot a line through each name's (x, y) pairs. The x axis counts whole things, such as steps, from zero."""
    xs, ys = np.array([pair for pairs in series.values() for pair in pairs]).T
    axes = _Axes(x_range=(min(xs.min(), 0), xs.max()), y_range=(ys.min(), max(ys.max(), ys.min() + 1e-3)))

    chart = Chart(title, x_label, _assign_colours(list(series)))
    whole_xs = np.unique(np.linspace(*axes.x_range, _TICKS).round())
    chart.x_ticks = [Tick(axes.x(x), f"{x:,.0f}") for x in whole_xs]
    chart.y_ticks = axes.y_ticks(".3f")
    for name, pairs in series.items():
        points = [axes.point(x, y) for x, y in pairs]
        chart.lines.append(Line(points, chart.legend[name]))
        if len(points) <= _MAX_DOTS_ON_A_LINE:
            chart.dots += [Dot(point, chart.legend[name]) for point in points]
    return chart


def scatter_plot(title: str, coordinates: Floats, labels: Sequence[str], *, paired: bool = False) -> Chart:
    """Plot (items, 2) coordinates, coloured by label. With `paired`, the first half is joined to the second."""
    low = coordinates.min(axis=0)
    high = coordinates.max(axis=0) + 1e-9
    axes = _Axes(x_range=(low[0], high[0]), y_range=(low[1], high[1]), area=PlotArea(left=12))
    points = [axes.point(x, y) for x, y in coordinates]
    colours = _assign_colours(sorted(set(labels)))

    if sum(map(len, colours)) <= _MAX_LEGEND_LETTERS:
        chart = Chart(title, "", colours)
    else:
        chart = Chart(title, "a colour for each class", {})
    if paired:
        half = len(points) // 2
        pairs = zip(points[:half], points[half:], strict=True)
        chart.lines = [Line(list(pair), "#8886", width=1) for pair in pairs]
    for point, label in zip(points, labels, strict=True):
        chart.dots.append(Dot(point, colours[label], tooltip=label, radius=3.5, opacity=0.8))
    return chart


def charts_page(title: str, charts: Sequence[Chart]) -> str:
    """Return a self-contained page that shows only these charts."""
    return render("charts_page.html", title=title, charts=charts)


def _assign_colours(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(names, itertools.cycle(COLOURS), strict=False))
