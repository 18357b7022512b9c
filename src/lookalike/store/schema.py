"""The stored format: the names in a collection's folder, and the tables in its SQLite file.

CREATE is format 2, and never changes. `migrations.py` has all that later formats add.
"""

APPLICATION_ID = int.from_bytes(b"Look")

FILE_NAME = "collection.sqlite"
JOB_LOCK = "job.lock"
KEPT_PICTURES = ".pictures"  # the folder for pictures that were given in memory
UPLOADS = f"{KEPT_PICTURES}/uploads"
MARKED_PICTURES = f"{KEPT_PICTURES}/marked"
INDEX_FOLDER = "index"
KEPT_MODELS = "models"  # for copies of tuned models, each in a folder named by its digest
SHARD_LISTINGS = "shards"

UPLOADS_SOURCE = 0  # an id that no bulk job gives out, so the two never clash

_LOG_CHANGE = """
    INSERT INTO changes SELECT {row}.key, sequence FROM state WHERE true
    ON CONFLICT (key) DO UPDATE SET sequence = excluded.sequence;
"""

CREATE = f"""
CREATE TABLE spaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    fingerprint TEXT NOT NULL UNIQUE,
    model TEXT NOT NULL,            -- JSON: how to load it again. Its name is empty if there is none
    dimensions INTEGER NOT NULL
);

CREATE TABLE state (                -- one row
    space INTEGER REFERENCES spaces,  -- the active one
    sequence INTEGER NOT NULL,      -- of the last write
    next_key INTEGER NOT NULL,
    index_choice TEXT NOT NULL DEFAULT '{{}}',  -- JSON: the kind and the recall that were asked for
    previous_model TEXT             -- JSON: the one before the last switch
);
INSERT INTO state (space, sequence, next_key) VALUES (NULL, 0, 1);

-- Names, ids and locations are UTF-8 that may hold lone surrogates, so any file name fits.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL UNIQUE,
    kind TEXT NOT NULL,             -- folder, files, table, records, shards or vectors
    location BLOB,
    settings TEXT NOT NULL          -- JSON: table options, columns, drives
);

CREATE TABLE items (
    key INTEGER PRIMARY KEY,        -- from state.next_key
    source INTEGER NOT NULL,
    id BLOB NOT NULL,
    location BLOB NOT NULL,         -- an absolute path, a URL, a path within the collection's folder, or empty
    box TEXT NOT NULL,              -- "x_1,y_1,x_2,y_2", or empty for the whole picture
    digest BLOB NOT NULL,           -- SHA-256 of the file; for a ready vector, see vectors.ready_digest
    stamp TEXT NOT NULL,            -- a file's size and times, a URL's validators, or a vector's hash
    metadata TEXT NOT NULL,         -- JSON object
    captions TEXT NOT NULL          -- JSON array
);
CREATE UNIQUE INDEX items_by_id ON items (id, source, location, box);
CREATE INDEX items_by_digest ON items (digest);

CREATE TABLE pictures (
    digest BLOB NOT NULL,
    box TEXT NOT NULL,
    facts TEXT NOT NULL,            -- JSON: size and EXIF
    thumbnail BLOB,                 -- JPEG
    UNIQUE (digest, box)
);

CREATE TABLE vectors (
    space INTEGER NOT NULL,
    digest BLOB NOT NULL,
    box TEXT NOT NULL,
    vector BLOB NOT NULL,           -- little-endian float32, of unit length
    UNIQUE (space, digest, box)
);

-- The last write to each key, removals included. Indexes catch up from it.
CREATE TABLE changes (key INTEGER PRIMARY KEY, sequence INTEGER NOT NULL);
CREATE INDEX changes_by_sequence ON changes (sequence);
CREATE TRIGGER item_added AFTER INSERT ON items BEGIN {_LOG_CHANGE.format(row="new")} END;
CREATE TRIGGER item_removed AFTER DELETE ON items BEGIN {_LOG_CHANGE.format(row="old")} END;
CREATE TRIGGER item_changed AFTER UPDATE ON items
WHEN (new.source, new.id, new.location, new.digest, new.metadata, new.captions)
  != (old.source, old.id, old.location, old.digest, old.metadata, old.captions)
BEGIN {_LOG_CHANGE.format(row="new")} END;

-- Items as users see them. A table has columns of its own, which a picture's facts could clash with.
CREATE VIEW catalogue AS
SELECT key, source, items.id, items.location, box, digest, stamp, captions,
    CASE WHEN kind IN ('folder', 'files') THEN json_patch(metadata, coalesce(
        (SELECT facts FROM pictures WHERE (pictures.digest, pictures.box) = (items.digest, items.box)), '{{}}'
    )) ELSE metadata END AS metadata
FROM items JOIN sources ON sources.id = items.source;

-- The segments in the folder `index`, for each space and head. They can always be made again.
CREATE TABLE indexes (name TEXT PRIMARY KEY, segments TEXT NOT NULL);

-- Pictures that have been looked at for duplicates, and verdicts on pairs of them, by digest. Both can be made again.
CREATE TABLE signatures (
    digest BLOB PRIMARY KEY, version INTEGER NOT NULL,
    signature BLOB NOT NULL,        -- little-endian float16
    is_checked INTEGER NOT NULL     -- whether its candidates have been compared
);
CREATE TABLE verdicts (
    first BLOB, second BLOB, version INTEGER NOT NULL,
    kind INTEGER NOT NULL, cropped INTEGER NOT NULL, covered INTEGER NOT NULL, greyed INTEGER NOT NULL,
    PRIMARY KEY (first, second)
) WITHOUT ROWID;
CREATE INDEX matching_verdicts ON verdicts (kind) WHERE kind > 0;

-- What a user has said about two items, such as that they are no duplicates.
CREATE TABLE marks (kind TEXT, first INTEGER, second INTEGER, PRIMARY KEY (kind, first, second)) WITHOUT ROWID;

-- Relevance feedback: whether an item is the same thing as a query.
-- The query is another item's key, or the name of a file in MARKED_PICTURES.
CREATE TABLE lessons (query, item INTEGER, same INTEGER NOT NULL, PRIMARY KEY (query, item)) WITHOUT ROWID;

-- Files that were moved aside. A row is written before its move.
CREATE TABLE moves (target BLOB PRIMARY KEY, origin BLOB NOT NULL);

PRAGMA application_id = {APPLICATION_ID};
"""
