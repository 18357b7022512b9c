"""The arguments that `evaluate`, `draw_map` and `tune` share: models, and keywords that may be mistyped."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from lookalike.collection import Collection
from lookalike.errors import UsageError, suggestion
from lookalike.models.arguments import AnyModel, choose_model
from lookalike.models.choices import InputSize, ModelChoice
from lookalike.models.devices import resolve_device
from lookalike.models.model import Model
from lookalike.sources.tables.options import TableArguments


class ModelRequest(NamedTuple):
    """A model that has been named and checked, and is loaded once the data has proved sound."""

    choice: ModelChoice
    loaded: Model | None  # where the user gave the very model
    is_default: bool
    device: str | None

    @classmethod
    def of(
        cls,
        model: AnyModel | None,
        speed: str | None,
        input_size: InputSize | None,
        resize: str | None,
        device: str | None = None,
    ) -> "ModelRequest":
        """Check the arguments, and load nothing."""
        resolve_device(device)
        choice = choose_model(model, speed, input_size, resize)
        loaded = model if isinstance(model, Model) and model.choice == choice else None
        return cls(choice, loaded, is_default=model is None and choice == ModelChoice(), device=device)

    def load(self, collection: Collection | None) -> Model:
        """Return the model. A collection goes with its own, unless another is named."""
        if self.is_default and collection:
            own = collection.model
            if self.device in (None, collection.device):
                return own
            return Model(own.choice, own.tuning, self.device)
        return self.loaded or Model(self.choice, device=self.device)


def check_keywords(given: Iterable[str], function: Callable[..., Any], gathered: Any = TableArguments) -> None:
    """Raise UsageError, with the closest name, for a keyword that is neither the function's nor in `gathered`.

    `gathered` is the TypedDict of the function's `**` parameter.
    """
    parameters = inspect.signature(function).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    known += gathered.__annotations__
    for name in given:
        if name not in known:
            raise UsageError(f"{function.__name__} has no option {name!r}.{suggestion(name, known)}")
