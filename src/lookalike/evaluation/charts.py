"""Two small charts as inline SVG."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from lookalike.metrics import Floats
from lookalike.sheets import COLOURS, as_html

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
