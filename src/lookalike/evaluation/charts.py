"""Small charts as inline SVG."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lookalike.metrics import Floats
from lookalike.reports.charts import COLOURS
from lookalike.reports.sheets import as_html

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 468, 14, 214
_BINS = 40


def recall_curves(curves: Mapping[str, Mapping[int, float]]) -> str:
    ks = list(next(iter(curves.values())))
    floor = min(0.9, math.floor(10 * min(curve[1] for curve in curves.values())) / 10)
    x, y = _scale(0, math.log(max(ks[-1], 2)), _LEFT, _RIGHT), _scale(floor, 1, _BOTTOM, _TOP)
    marks = []
    for number, curve in enumerate(curves.values()):
        colour, points = COLOURS[number % len(COLOURS)], [(x(math.log(k)), y(curve[k])) for k in ks]
        marks.append(f'<polyline points="{_points(points)}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks += (
            f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3" fill="{colour}">'
            f"<title>recall@{k}: {curve[k]:.3f}</title></circle>"
            for k, (a, b) in zip(ks, points, strict=True)
        )
    across = [(x(math.log(k)), str(k)) for k in ks if str(k)[0] in "125" and k != 15]
    up = [(y(level), f"{level:.2f}") for level in np.linspace(floor, 1, 6)]
    return _chart("Recall against K", "K", across, up, marks, curves)


def score_distributions(title: str, best_correct: Floats, best_wrong: Floats, threshold: float | None) -> str:
    sets = {"best match": best_correct, "best non-match": best_wrong[np.isfinite(best_wrong)]}
    edges = np.histogram_bin_edges(np.concatenate(list(sets.values())), _BINS)
    shares = [np.histogram(scores, edges)[0] / max(1, len(scores)) for scores in sets.values()]
    top = math.ceil(20 * float(np.max(shares))) / 20
    x, y = _scale(edges[0], edges[-1], _LEFT, _RIGHT), _scale(0, top, _BOTTOM, _TOP)
    marks = []
    for colour, heights in zip(COLOURS, shares, strict=False):
        outline = zip(map(x, np.repeat(edges, 2)), map(y, [0, *np.repeat(heights, 2), 0]), strict=True)
        marks.append(f'<polygon points="{_points(outline)}" fill="{colour}" fill-opacity=".35" stroke="{colour}"/>')
    if threshold is not None:
        at = x(threshold)
        marks.append(f'<path d="M{at:.1f} {_TOP}V{_BOTTOM}" stroke="currentColor" stroke-dasharray="4"/>')
        marks.append(f'<text x="{at - 4:.1f}" y="{_TOP + 12}" text-anchor="end">--min-score</text>')
    across = [(x(score), f"{score:.3g}") for score in np.linspace(edges[0], edges[-1], 6)]
    up = [(y(share), f"{share:.0%}") for share in np.linspace(0, top, 6)]
    return _chart(title, "score", across, up, marks, sets)


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: start + (value - low) / (high - low) * (end - start)


def _points(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in points)


def _chart(
    title: str,
    axis: str,
    across: Sequence[tuple[float, str]],
    up: Sequence[tuple[float, str]],
    marks: Iterable[str],
    series: Iterable[str],
) -> str:
    ticks = [f'<text x="{at:.1f}" y="{_BOTTOM + 16}" text-anchor="middle">{text}</text>' for at, text in across]
    ticks += (
        f'<path d="M{_LEFT} {at:.1f}H{_RIGHT}" stroke="#8884"/>'
        f'<text x="{_LEFT - 6}" y="{at + 4:.1f}" text-anchor="end">{text}</text>'
        for at, text in up
    )
    ticks.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 32}" text-anchor="middle">{axis}</text>')
    legend = " ".join(
        f'<span style="color:{COLOURS[number % len(COLOURS)]}">■</span> {as_html(name)}'
        for number, name in enumerate(series)
    )
    return (
        f'<figure class="chart"><figcaption><b>{as_html(title)}</b><br>{legend}</figcaption>'
        f'<svg viewBox="0 0 490 252" role="img" aria-label="{as_html(title)}" font-size="12" fill="currentColor">'
        f"{''.join([*ticks, *marks])}</svg></figure>"
    )


def lines(title: str, axis: str, series: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    everything = np.array([point for points in series.values() for point in points])
    (left, low), (right, high) = everything.min(axis=0), everything.max(axis=0)
    left, high = min(left, 0), max(high, low + 1e-3)
    x, y = _scale(left, right, _LEFT, _RIGHT), _scale(low, high, _BOTTOM, _TOP)
    marks = []
    for colour, points in zip(COLOURS, series.values(), strict=False):
        placed = [(x(a), y(b)) for a, b in points]
        marks.append(f'<polyline points="{_points(placed)}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks += (f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3" fill="{colour}"/>' for a, b in placed if len(placed) < 30)
    across = [(x(at), f"{at:,.0f}") for at in np.unique(np.linspace(left, right, 6).round())]
    return _chart(title, axis, across, [(y(at), f"{at:.3f}") for at in np.linspace(low, high, 6)], marks, series)


def one_cloud(sides: Sequence[Any]) -> Floats:
    """Pictures and texts lie in two clouds far apart, so each side is centred and scaled on its own."""
    centred = [side - side.mean(axis=0) for side in sides]
    return np.concatenate([side / (side.std() or 1) for side in centred])


class Scatter(NamedTuple):
    title: str
    points: Floats  # (items, 2)
    names: list[str]  # each gets a colour
    is_paired: bool  # whether the first half is joined to the second

    @classmethod
    def by_pca(cls, title: str, sides: Sequence[Any], names: list[str]) -> "Scatter":
        left, lengths, _ = np.linalg.svd(np.pad(one_cloud(sides), (0, 1)), full_matrices=False)
        return cls(title, (left * lengths)[:-1, :2], names, len(sides) > 1)


def scatter(drawn: Scatter) -> str:
    low, high = drawn.points.min(axis=0), drawn.points.max(axis=0) + 1e-9
    x, y = _scale(low[0], high[0], 12, _RIGHT), _scale(low[1], high[1], _BOTTOM, _TOP)
    places = [(x(a), y(b)) for a, b in drawn.points]
    colours = {name: COLOURS[n % len(COLOURS)] for n, name in enumerate(sorted(set(drawn.names)))}
    pairs = zip(places, places[len(places) // 2 :], strict=False) if drawn.is_paired else ()
    marks = [f'<polyline points="{_points(pair)}" stroke="#8886"/>' for pair in pairs]
    marks += (
        f'<circle cx="{a:.1f}" cy="{b:.1f}" r="3.5" fill="{colours[name]}" fill-opacity=".8">'
        f"<title>{as_html(name)}</title></circle>"
        for (a, b), name in zip(places, drawn.names, strict=True)
    )
    legend = colours if sum(map(len, colours)) < 60 else ()
    return _chart(drawn.title, "" if legend else "a colour for each class", [], [], marks, legend)
