"""A collection or a dataset in two dimensions."""

import io
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from PIL import Image

from lookalike.collection import Collection
from lookalike.errors import SourceError, UsageError, suggestion
from lookalike.evaluation import protocols
from lookalike.evaluation.arguments import AnyModel, Wanted, check_keywords
from lookalike.evaluation.cached_vectors import BorrowingCache
from lookalike.evaluation.charts import one_cloud
from lookalike.evaluation.examples import Exhibits, collection_of
from lookalike.evaluation.scoring import check_vectors
from lookalike.files import write_whole
from lookalike.filtering.conditions import fold
from lookalike.images import decoding
from lookalike.images.formats import extension
from lookalike.metrics import Floats
from lookalike.models.choices import InputSize
from lookalike.models.devices import using_device
from lookalike.models.encoder import Vectors
from lookalike.parallel import cores
from lookalike.progress import count, log
from lookalike.reports.charts import COLOURS
from lookalike.reports.sheets import destination, framed
from lookalike.sources.tables.cells import as_cell
from lookalike.sources.tables.options import TableArguments, given_options
from lookalike.sources.tables.type_inference import as_text

MAX_POINTS = 20_000
THUMBNAIL_SIDE = 96
OTHER = "#999999"
_KINDS = (".html", ".htm", ".png")
_RAMP = ("#3b4cc0", "#2f9ec4", "#3aa655", "#e0b400", "#e8650c", "#c21f3a")


class Colouring(NamedTuple):
    legend: list[tuple[str, str]]  # text and colour
    entries: list[int]  # for each point, its place in the legend


@dataclass(frozen=True, repr=False)
class Map:
    title: str
    points: Floats  # (items, 2), from 0 to 1
    names: list[str]
    columns: dict[str, list[str]]
    thumbnails: list[bytes | None]
    captions: list[tuple[int, str, float, float]]  # the picture's point, the text, and its own place
    colour_by: str | None

    def __repr__(self) -> str:
        return f"<Map of {self.title}>"

    def colouring(self, column: str) -> Colouring:
        """Many numbers get a ramp by quantile. Else the commonest values get a colour each, the rest grey."""
        values = self.columns[column]
        common = Counter(filter(None, values))
        if len(common) > len(COLOURS) and all(value.lstrip("-").replace(".", "", 1).isdecimal() for value in common):
            numbers = np.array([float(value or "nan") for value in values])
            edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, len(_RAMP) + 1), method="nearest"))
            legend = [(f"{a:g} to {b:g}", colour) for a, b, colour in zip(edges, edges[1:], _RAMP, strict=False)]
            entries = np.where(np.isnan(numbers), len(legend), np.digitize(numbers, edges[1:-1])).tolist()
        else:
            places = {value: place for place, (value, _) in enumerate(common.most_common(len(COLOURS)))}
            legend = list(zip(places, COLOURS, strict=False))
            entries = [places.get(value, len(legend)) for value in values]
        return Colouring(legend + [("other", OTHER)] * (len(legend) in entries), entries)

    def html(self) -> str:
        """An interactive, self-contained page."""
        from lookalike.evaluation.map_drawings import page

        return page(self)

    def image(self) -> Image.Image:
        from lookalike.evaluation.map_drawings import picture

        return picture(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .html or .png. A PNG that is not an earlier map is never overwritten."""
        from lookalike.evaluation.map_drawings import save_picture

        if extension(path := destination(path, *_KINDS)) == ".png":
            save_picture(self, Path(path))
        else:
            write_whole(path, self.html().encode())

    def _repr_html_(self) -> str:
        return framed(self.html())


@dataclass(frozen=True)
class _Sample:
    title: str
    total: int
    vectors: Vectors
    names: list[str]
    columns: dict[str, list[str]]
    captions: list[Sequence[str]]
    thumbnail: Callable[[int], bytes | None]
    embed_texts: Callable[[Sequence[str]], Vectors] | None


def draw_map(
    source: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    labels: Sequence[Any] | None = None,
    method: str = "tsne",
    colour_by: str | None = None,
    captions: bool = False,
    split: str | None = None,
    limit: int = 3000,
    model: AnyModel | None = None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    device: str | None = None,
    **table_options: Unpack[TableArguments],
) -> Map:
    """Lay out a Collection, or anything that `evaluate` takes, by t-SNE or PCA, and save it as `out`."""
    check_keywords(table_options, draw_map)
    out = destination(out, *_KINDS) if out else None
    if method not in ("tsne", "pca") or not 1 <= limit <= MAX_POINTS:
        raise UsageError(f"the method is tsne or pca, and the limit at most {MAX_POINTS:,} points")
    if collection := collection_of(source):
        if model or speed or input_size or resize or given_options(table_options):
            raise UsageError("a collection is drawn from its own vectors: a model and table options go with a dataset")
        sample = _from_collection(collection, split, limit, captions)
    else:
        wanted = Wanted.of(model, speed, input_size, resize)
        with using_device(device):
            sample = _from_dataset(Exhibits(source, table_options, labels), split, limit, colour_by, captions, wanted)
    size = len(sample.vectors)
    if not size:
        raise SourceError(f"{sample.title} has nothing to draw")
    if size < sample.total:
        log.warning("Drawing %s of %s", f"{size:,}", count(sample.total, "item"))
    column = _column(sample.columns, colour_by or "label", is_required=bool(colour_by))

    described = [(n, texts[0]) for n, texts in enumerate(sample.captions) if texts] if captions else []
    sides = [sample.vectors / np.linalg.norm(sample.vectors, axis=1, keepdims=True)]
    if captions:
        if not described or not sample.embed_texts:
            raise SourceError(f"{sample.title} has no captions: they are the column `text`, or --text-column")
        sides.append(sample.embed_texts([text for _, text in described]))
    points = _project(sides, method)
    with ThreadPoolExecutor(cores()) as pool:
        thumbnails = list(pool.map(lambda n: _shrunk(sample.thumbnail(n)), range(size)))
    placed = [(n, text, x, y) for (n, text), (x, y) in zip(described, points[size:].tolist(), strict=True)]
    title = f"{sample.title}: {count(size, 'item')} by {'t-SNE' if method == 'tsne' else 'PCA'}"
    drawn = Map(title, points[:size], sample.names, sample.columns, thumbnails, placed, column)
    if out:
        drawn.save(out)
    return drawn


def _column(columns: dict[str, Any], name: str, is_required: bool) -> str | None:
    found = next((column for column in columns if fold(column) == fold(name)), None)
    if found is None and is_required:
        raise SourceError(
            f"there is no column {name!r}. The columns are {', '.join(columns)}.{suggestion(name, columns)}"
        )
    return found


def _from_collection(collection: Collection, split: str | None, limit: int, by_text: bool) -> _Sample:
    matches, vectors, total = collection.sample(limit, where={"split": split} if split else None, for_text=by_text)
    names = dict.fromkeys(name for match in matches for name in match.metadata)
    return _Sample(
        collection.folder.name,
        total,
        vectors,
        [match.id for match in matches],
        {name: [as_text(as_cell(match.metadata.get(name))) for match in matches] for name in names},
        [match.captions for match in matches],
        lambda n: collection.thumbnail(matches[n]),
        lambda texts: collection.model.for_text.embed_texts(texts),
    )


def _from_dataset(
    exhibits: Exhibits, split: str | None, limit: int, colour_by: str | None, by_text: bool, wanted: Wanted
) -> _Sample:
    data = exhibits.data
    _column(data.columns, colour_by or "", is_required=bool(colour_by))  # before any embedding
    everything = np.flatnonzero(protocols.in_split(data, split or "all")[1])
    rows = np.sort(np.random.default_rng(0).permutation(everything)[:limit])
    vectors, embed_texts = data.vectors, None
    if vectors is None:
        model = wanted.load(None)
        with closing(BorrowingCache(model.backbone, None)) as cache:
            pictures = cache.pictures(data, rows)
        exhibits.use([], cache, pictures)
        if skipped := data.skipped + pictures.skipped:
            log.warning("Left out %s: %s", count(len(skipped), "picture"), protocols.some(skipped))
        rows, vectors = np.array(sorted(pictures.digests), int), model.heads.for_gallery(by_text)(pictures.vectors)
        embed_texts = partial(model.text_vectors, by_backbone=cache.texts)
    else:
        check_vectors(data, rows, is_euclidean=False)
    return _Sample(
        os.path.basename(data.name),
        len(everything),
        vectors[rows].astype(np.float32),
        [data.where(row) for row in rows],
        {name: values[rows].tolist() for name, values in data.columns.items()},
        data.captions[rows].tolist(),
        lambda n: exhibits.thumbnail(rows[n]),
        embed_texts,
    )


def _project(sides: list[Vectors], method: str) -> Floats:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    vectors = one_cloud(sides)
    if min(vectors.shape) < 2 or not vectors.any():
        return np.full((len(vectors), 2), 0.5)
    is_tsne = method == "tsne" and len(vectors) > 4
    points = PCA(min(50 if is_tsne else 2, *vectors.shape), random_state=0).fit_transform(vectors)
    if is_tsne:
        points = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=600, random_state=0).fit_transform(points)
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return np.asarray(0.5 + points / (2 * np.abs(points).max()), float)


def _shrunk(thumbnail: bytes | None) -> bytes | None:
    return thumbnail and decoding.thumbnail(Image.open(io.BytesIO(thumbnail)), THUMBNAIL_SIDE)
