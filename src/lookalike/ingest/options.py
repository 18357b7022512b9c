"""What `index` and `reindex` are asked to do, apart from their sources."""

from dataclasses import dataclass
from typing import Any

from lookalike.models.arguments import AnyModel, choose_model
from lookalike.models.choices import InputSize, ModelChoice


@dataclass(frozen=True)
class ModelOptions:
    """The arguments that name a model. Those that are None keep the collection's setting."""

    model: AnyModel | None
    speed: str | None
    input_size: InputSize | None
    resize: str | None

    def __post_init__(self) -> None:
        self.applied_to(ModelChoice())  # raises for a bad value, before a job makes a folder

    def applied_to(self, current: ModelChoice) -> ModelChoice:
        """Return the choice that these arguments make of the current one."""
        return choose_model(self.model, self.speed, self.input_size, self.resize, default=current)


@dataclass(frozen=True, kw_only=True)
class IndexOptions:
    """The arguments of `Collection.index`."""

    model: ModelOptions
    regions: bool | None = None  # None keeps the collection's setting
    table: dict[str, Any]  # only those that were given
    name: str | None
    append: bool
    allow_removals: bool
    recheck_urls: bool
    exclude: list[str]
    forget_excludes: bool
    ray: str | None


@dataclass(frozen=True, kw_only=True)
class ReindexOptions:
    """The arguments of `Collection.reindex`."""

    model: ModelOptions
    regions: bool | None = None  # None keeps the collection's setting
    kind: str | None
    recall: float | None
    url: str | None
    back: bool
    allow_removals: bool
    ray: str | None
