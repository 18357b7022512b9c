"""What goes into the embedding pipeline and what comes out. All of it pickles, for other processes and machines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lookalike.models.arrays import Pixels, Vectors
from lookalike.store.regions import Regions


class CacheKey(NamedTuple):
    """What a vector is cached under."""

    digest: bytes  # SHA-256 of the picture's file
    box: str  # "x_1,y_1,x_2,y_2", or empty for the whole picture


class Request(NamedTuple):
    """A picture to embed.

    With the stamp of an earlier read, a URL or an object that is unchanged is not fetched, and gives no digest.
    A shard's member is always read, and the stamp of its listing says where it lies.
    """

    location: str  # an absolute path, a URL, an object, or a shard's member
    box: str = ""
    stamp: str | None = None
    tag: Any = None  # the caller's own, which comes back with the result. It must pickle
    allowed_hosts: Sequence[str] = ()  # whose private addresses a URL may reach


class EmbeddedPicture(NamedTuple):
    """What decoding and embedding a picture gave."""

    facts: dict[str, Any]  # size and EXIF
    thumbnail: bytes | None
    vector: Vectors | None  # None if the cache has it
    seconds: float = 0.0  # in the model, divided by the number of pictures that went through it side by side
    pixels: Pixels | None = None  # in the place of the vector, where another process runs the model
    regions: Regions | None = None  # if the cache keeps them


class Result(NamedTuple):
    """The answer to a request. With neither an error nor a digest, the picture's host said that it is unchanged."""

    request: Request
    error: str | None = None  # why the picture cannot be read
    digest: bytes = b""
    stamp: str = ""
    picture: EmbeddedPicture | None = None  # None if the cache has all of it
    is_deferred: bool = False  # it needs a model that has not been started. It never leaves the pipeline so

    @property
    def key(self) -> CacheKey:
        """What its vector is cached under."""
        return CacheKey(self.digest, self.request.box)
