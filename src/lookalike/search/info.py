"""What `info` tells of a collection."""

from lookalike.indexes import build
from lookalike.results import Info, SourceInfo
from lookalike.search.searcher import Searcher
from lookalike.store import duplicates, items, spaces
from lookalike.store.database import Database
from lookalike.store.sources import merged_columns, read_sources


def summarise(db: Database, searcher: Searcher) -> Info:
    """Within a transaction."""
    space, filling, sources = spaces.required_space(db), spaces.filling_space(db), read_sources(db)
    sizes = items.count_by_source(db)
    return Info(
        folder=db.folder,
        items=sum(sizes.values()),
        ids=items.count_ids(db),
        model=space.model.name,
        speed=space.model.speed,
        input_size=space.model.input_size,
        resize=space.model.resize,
        dimensions=searcher.view().dimensions,
        fingerprint=space.fingerprint,
        unfinished_reindex=str(filling.model) if filling else None,
        sources=[SourceInfo(one.name, one.kind, one.location, sizes.get(one.id, 0)) for one in sources],
        columns={name: column.type for name, column in merged_columns(sources).items()},
        bytes=db.one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
        index=build.describe(db, [searcher.view(by_text) for by_text in (False, True)]),
        previous_model=str(previous) if (previous := spaces.previous_model(db)) else None,
        marks=duplicates.count_lessons(db),
    )
