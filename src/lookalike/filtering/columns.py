"""Column types, and the schema in which a filter's column names are looked up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from lookalike.errors import FilterError, suggestion
from lookalike.filtering.text import fold, normalise_date

Value: TypeAlias = str | int | float

UNDECIDED = "undecided"  # the reading of a column that is text only until its values show a type
KEYWORD = "keyword"  # the reading of a text column whose values have underscores for spaces, as `in_stock` has


@dataclass(frozen=True)
class Column:
    """The type of a metadata column. The names of these fields are keys in a source's stored settings."""

    type: str  # text, number, date, boolean or list
    reading: str | None = None  # how the table spells its values, once that has shown: "comma", "dmy"
    why_text: str | None = None  # for a column that was nearly numbers or dates
    currency: str | None = None  # of a column of prices: its ISO code, or a sign such as $


@dataclass(frozen=True)
class Field:
    """A column that has been looked up: one of the metadata, or the built-in id, path or source."""

    name: str
    column: Column
    spellings: tuple[str, ...] = ()  # its keys in the metadata, which may differ from source to source

    @property
    def is_built_in(self) -> bool:
        """Whether it is a property of every item, and not a key of its metadata."""
        return not self.spellings

    @property
    def normalise(self) -> Callable[[str], str]:
        """The function that gives its texts the form in which they are compared. Paths stay as they are."""
        if self.column.type == "date":
            return normalise_date
        return str if self == PATH else fold


ID = Field("id", Column("text"))
PATH = Field("path", Column("text"))  # its values are the stored locations
SOURCE = Field("source", Column("text"))  # its values are the sources' numbers


@dataclass(frozen=True)
class Schema:
    """What a filter needs to know of a collection."""

    columns: Mapping[str, Column]  # of all sources, merged
    spellings: Sequence[str]  # the columns' names as each source writes them
    source_names: Mapping[int, str]  # by the source's number
    folder: str  # the collection's own
    pictures_folder: str  # within it. The pictures there are stored with paths that start at this name

    @property
    def names(self) -> list[str]:
        """The names of all the columns that can be filtered."""
        return [field.name for field in self._fields.values()]

    def field(self, name: str) -> Field:
        """Look a column up by its name, in any letter case."""
        if field := self._fields.get(fold(name)):
            return field
        raise FilterError(
            f"there is no column {name!r}. The columns are {', '.join(self.names)}.{suggestion(name, self.names)}"
        )

    def group_field(self, name: str | None) -> Field:
        """Look up the column to group by. No name, or `id`, means the product's id, even beside a column `ID`."""
        if not name or fold(name) == ID.name:
            return ID
        return self.field(name)

    @cached_property
    def _fields(self) -> dict[str, Field]:
        """By folded name. A table's own column comes before a built-in one of the same name."""
        spellings: dict[str, set[str]] = {}
        for spelling in self.spellings:
            spellings.setdefault(fold(spelling), set()).add(spelling)
        fields = {
            fold(name): Field(name, column, tuple(sorted(spellings[fold(name)])))
            for name, column in self.columns.items()
        }
        for built_in in (ID, PATH, SOURCE):
            fields.setdefault(built_in.name, built_in)
        return fields
