"""Turn the `model`, `speed`, `input_size` and `resize` arguments into a choice. It imports no model."""

from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

from lookalike.models.choices import InputSize, ModelChoice, ModelName

if TYPE_CHECKING:
    from lookalike.models.adapters import Tuning


@runtime_checkable
class LoadedModel(Protocol):
    """What `load_model` returns, as far as it names a model."""

    choice: ModelChoice
    tuning: "Tuning | None"


AnyModel: TypeAlias = ModelName | LoadedModel


def choose_model(
    model: AnyModel | None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    *,
    default: ModelChoice | None = None,
) -> ModelChoice:
    """Return the choice that these arguments name. A loaded model brings its own settings, which the others change."""
    if isinstance(model, LoadedModel):
        return model.choice.changed(None, speed, input_size, resize)
    return (default or ModelChoice()).changed(model, speed, input_size, resize)
