"""A dataset together with the means to show its rows."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from lookalike.collection import Collection
from lookalike.datasets.dataset import read_dataset
from lookalike.evaluation.vectors import Embedded, VectorCache
from lookalike.images.boxes import Box
from lookalike.images.decoding import Decoded
from lookalike.reports.sheets import Card
from lookalike.search.rerank import read_again
from lookalike.sources.contents import file_thumbnail
from lookalike.sources.tables.cells import picture_file
from lookalike.sources.tables.options import TableArguments, TableOptions, given_options
from lookalike.store.items import keep_picture
from lookalike.store.schema import FILE_NAME


def collection_of(source: Any) -> Collection | None:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and os.path.exists(os.path.join(os.path.expanduser(source), FILE_NAME)):
        return Collection(source)
    return source if isinstance(source, Collection) else None


class Exhibits:
    def __init__(self, source: Any, arguments: TableArguments, classes: Sequence[Any] | None = None) -> None:
        """With `classes`, the source is an array of vectors."""
        source = source if classes is None else {"vectors": source, "labels": classes}
        options = given_options(arguments)
        if isinstance(labels := options.get("label_column"), list | tuple):
            options["label_column"] = labels[0] if labels else None
        self._label = options.get("label_column") or "label"
        collection = collection_of(source)
        self.data = read_dataset(collection.as_dataset() if collection else source, TableOptions(**options), self._keep)
        self.data = replace(self.data, name=f"the collection {collection.folder}") if collection else self.data
        self._captions: list[str] = []
        self._stored: tuple[VectorCache, dict[int, bytes]] | None = None

    def use(self, captions: list[str], cache: VectorCache, pictures: Embedded) -> None:
        """The text side's rows, and where the thumbnails of costly pictures are."""
        self._captions, self._stored = captions, (cache, pictures.digests)

    def card(self, row: int, is_caption: bool = False) -> Card:
        if is_caption:
            return Card(None, "", [], self._captions[row], text=self._captions[row])
        data = self.data
        labels, name = data.column(self._label), data.where(row)
        lines = [*([labels[row]] if labels is not None else []), *data.captions[row][:1], os.path.basename(name)]
        tooltip = "; ".join([name, *lines[:-1]])
        return Card(self.thumbnail(row), "", lines[:2], tooltip, text=None if data.locations[row] else name)

    def thumbnail(self, row: int) -> bytes | None:
        return self._stored_thumbnail(row) or file_thumbnail(self.data.locations[row], self._box(row))

    def picture(self, row: int, side: int) -> Decoded:
        return read_again(self.data.locations[row], self._box(row), side, lambda: self._stored_thumbnail(row))

    def _box(self, row: int) -> Box | None:
        return Box.of(self.data.boxes[row]) if self.data.boxes[row] else None

    def _stored_thumbnail(self, row: int) -> bytes | None:
        if not self._stored or row not in self._stored[1]:
            return None
        return self._stored[0].thumbnail(self._stored[1][row], self.data.boxes[row])

    @cached_property
    def _folder(self) -> str:
        """For pictures that were given in memory. It lasts as long as a report may show them."""
        folder = tempfile.mkdtemp(prefix="lookalike-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _keep(self, picture: Any) -> str:
        return keep_picture(self._folder, *picture_file(picture))
