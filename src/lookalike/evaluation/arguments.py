"""What `evaluate`, `draw_map` and `tune` are given alike: models, and keywords that may be mistyped."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from lookalike.errors import UsageError, suggestion
from lookalike.evaluation.examples import collection_of
from lookalike.models.choices import InputSize, ModelChoice, ModelName
from lookalike.models.model import Model
from lookalike.sources.tables.options import TableArguments

AnyModel = ModelName | Model


class Wanted(NamedTuple):
    """A model that has been named and checked, and is loaded once the data has proved sound."""

    choice: ModelChoice
    loaded: Model | None
    is_default: bool

    @classmethod
    def of(cls, model: AnyModel | None, speed: str | None, size: InputSize | None, resize: str | None) -> "Wanted":
        if isinstance(model, Model):
            choice = model.choice.changed(None, speed, size, resize)
            return cls(choice, model if choice == model.choice else None, False)
        choice = ModelChoice().changed(model, speed, size, resize)
        return cls(choice, None, model is None and choice == ModelChoice())

    def load(self, source: Any) -> Model:
        """A collection goes with its own model, unless another is named."""
        if self.is_default and (collection := collection_of(source)):
            return collection.model
        return self.loaded or Model(self.choice)


def check_keywords(given: Iterable[str], function: Callable[..., Any], others: Any = TableArguments) -> None:
    """`others` is the TypedDict of those that the function gathers."""
    known = [*list(inspect.signature(function).parameters)[:-1], *others.__annotations__]
    if unknown := next((name for name in given if name not in known), None):
        raise UsageError(f"{function.__name__} has no option {unknown!r}.{suggestion(unknown, known)}")
