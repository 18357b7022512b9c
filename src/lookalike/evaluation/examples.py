"""The cards with which a report shows its worst queries."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.evaluation.loading import LoadedDataset
from lookalike.evaluation.results import FailedQuery
from lookalike.evaluation.tasks import IMAGE_TO_TEXT, TEXT_TO_IMAGE
from lookalike.reports.html import Card

_LINES = 2  # under a picture


@dataclass(frozen=True)
class ExampleCards:
    """Makes cards of a dataset's pictures and captions. Pictures are read only when a page is made."""

    dataset: LoadedDataset
    label_column: str
    captions: Sequence[str]  # the rows of the text side

    def for_failed_query(self, task: str, failed: FailedQuery) -> list[Card]:
        """Return cards for the query, its top results, and the best of the matches that it should have found."""
        query_card = self._caption_card if task == TEXT_TO_IMAGE else self._picture_card
        result_card = self._caption_card if task == IMAGE_TO_TEXT else self._picture_card
        cards = [query_card(failed.query, "query")]
        for hit in failed.top_results:
            sign = "✓" if hit.is_correct else "✗"
            cards.append(result_card(hit.row, f"{sign} {hit.score:.3f}"))
        best = failed.best_correct
        cards.append(result_card(best.row, f"✓ {best.score:.3f}, rank {failed.rank:,}"))
        return cards

    def _caption_card(self, row: int, heading: str) -> Card:
        caption = self.captions[row]
        return Card(thumbnail=None, heading=heading, lines=[], tooltip=caption, text=caption)

    def _picture_card(self, row: int, heading: str) -> Card:
        data = self.dataset.data
        name = data.describe_row(row)
        details = []
        labels = data.column(self.label_column)
        if labels is not None:
            details.append(labels[row])
        if data.captions[row]:
            details.append(data.captions[row][0])
        return Card(
            thumbnail=self.dataset.thumbnail(row),
            heading=heading,
            lines=[*details, os.path.basename(name)][:_LINES],
            tooltip="; ".join([name, *details]),
            text=None if data.locations[row] else name,  # a ready vector may have no picture
        )
