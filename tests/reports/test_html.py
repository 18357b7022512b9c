"""Templates keep users' text as text."""

import html
import re
from xml.etree import ElementTree

import jinja2
import numpy as np
import pytest

from lookalike.reports import charts
from lookalike.reports.html import Card, HtmlReport, render

AWKWARD = '<b a="1">\x1b\udcff'
ESCAPED = "&lt;b a=&#34;1&#34;&gt;\\x1b\\udcff"


class Sheet(HtmlReport):
    def html(self):
        return render("contact_sheet.html", title=AWKWARD, cards=[Card(None, AWKWARD, [AWKWARD], AWKWARD, AWKWARD)])


def test_every_value_is_escaped_and_printable(tmp_path):
    Sheet().save_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count(ESCAPED) == 6


def test_a_notebook_gets_the_very_page_in_a_frame():
    source = re.search(r'srcdoc="([^"]*)"', Sheet()._repr_html_())[1]
    assert html.unescape(source) == Sheet().html()


def test_a_missing_value_is_an_error():
    with pytest.raises(jinja2.UndefinedError):
        render("contact_sheet.html", cards=[])


def test_charts_are_well_formed_and_fill_their_axes():
    points = np.array([[0.0, 0.0], [1.0, 2.0]])
    drawn = [
        charts.line_chart(AWKWARD, AWKWARD, {AWKWARD: points.tolist()}),
        charts.scatter_plot(AWKWARD, points, [AWKWARD, "b"], paired=True),
        charts.recall_curves({AWKWARD: {1: 0.5, 2: 1.0}}),
    ]
    page = charts.charts_page("Charts", drawn)
    pictures = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]
    lines = [picture.find("polyline").get("points").split() for picture in pictures]
    assert lines == [["46.0,214.0", "468.0,14.0"], ["12.0,214.0", "468.0,14.0"], ["46.0,214.0", "468.0,14.0"]]
    assert "<b a" not in page
