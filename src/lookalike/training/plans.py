"""What a run will try, and what it will take, before anything is embedded."""

import numpy as np

from lookalike.datasets.pairs import RIVALS
from lookalike.errors import UsageError
from lookalike.evaluation.vectors import VectorCache
from lookalike.models.backbone import Backbone
from lookalike.parallel import cores
from lookalike.training import recipes
from lookalike.training.augmentation import VIEWS
from lookalike.training.data import Material
from lookalike.training.objectives import Goal, Labels
from lookalike.training.recipes import Recipe, duration
from lookalike.training.results import Plan
from lookalike.training.settings import DEEP, Settings

_SAMPLE = 50  # pictures looked up in the cache, to tell how much embedding is left


def recipes_for(
    material: Material, goals: list[Goal], settings: Settings, backbone: Backbone | None
) -> list[Recipe | None]:
    """For each goal, what is trained by gradients, if anything. Settings are for the first goal."""
    width = backbone.dimensions if backbone else np.shape(material.data.vectors)[1]  # type: ignore[arg-type]
    if settings.depth != "towers" and (settings.dimensions or 0) > width:
        raise UsageError(f"--dimensions is at most the model's {width}")
    if settings.depth == "linear" or (settings.depth == "auto" and not (settings.for_gradients or recipes.has_torch())):
        return [None] * len(goals)
    first = _pick(material, goals[0], settings, "head" if settings.depth == "auto" else settings.depth, backbone)
    return [first, *(plain_head(material, goal, settings) for goal in goals[1:])]


def plain_head(material: Material, goal: Goal, settings: Settings) -> Recipe:
    return _pick(material, goal, Settings(seed=settings.seed), "head", None)


def _pick(material: Material, goal: Goal, settings: Settings, depth: str, backbone: Backbone | None) -> Recipe:
    train = material.split.train
    classes = material.classes[train] if isinstance(goal, Labels) else None
    return recipes.pick(settings, depth, classes, int(train.sum()), backbone)


def make_plan(
    material: Material, goals: list[Goal], chosen: list[Recipe | None], settings: Settings, cache: VectorCache | None
) -> Plan:
    split, backbone = material.split, cache.model if cache else None

    def training_seconds(goal: Goal, recipe: Recipe) -> float:
        sampler = goal.sampler(split.train, recipe.classes_per_batch, recipe.pictures_per_class)
        seconds = recipes.expected_seconds(
            recipe, recipe.steps_for(sampler), sampler.batch_size, split.val.sum(), backbone
        )
        return seconds + recipe.is_deep * len(material.rows) / rate * 1.4

    rate, seconds = 1.0, 3.0 * len(goals)
    if cache and backbone:
        flops = 12 * recipes.block_flops(backbone) if backbone.is_transformer else 16e9
        rate = cache.rate or 3 * recipes.FLOPS_A_CORE * cores() / flops
        sample = np.random.default_rng(0).permutation(material.originals[material.rows])[:_SAMPLE]
        is_new = 1 - cache.share_known(material.data, sample) if "views" not in material.kinds else 1
        seconds += is_new * len(material.rows) / rate * (1 + 0.3 * ("captions" in material.kinds))
    seconds += sum(training_seconds(goal, recipe) for goal, recipe in zip(goals, chosen, strict=True) if recipe)

    advice = []
    if not recipes.has_torch() and settings.depth == "auto":
        advice.append(f"A trained head, and --depth blocks, which gains more, need: {recipes.TORCH_ADVICE}.")
    elif settings.depth not in (*DEEP, "towers") and backbone and backbone.is_transformer and recipes.has_torch():
        deep = _pick(material, goals[0], Settings(depth="blocks"), "blocks", backbone)
        advice.append(
            f"--depth blocks may gain more, in about {duration(training_seconds(goals[0], deep))} on this CPU. "
            "--depth lora and --depth full want a GPU."
        )
    tried = ["a linear head in closed form"] * (settings.depth != "towers")
    return Plan(
        supervision=" and ".join(_supervision(material, kind) for kind in material.kinds),
        splits={name: int(getattr(split, name).sum()) for name in ("train", "val", "test")},
        validation=_validation(material),
        recipes=tried + [str(recipe) for recipe in chosen if recipe],
        reason=chosen[0].reason if chosen[0] else "a formula needs no loss, and takes seconds",
        expected_seconds=seconds,
        advice=advice,
        is_from_views="views" in material.kinds,
    )


def _supervision(material: Material, kind: str) -> str:
    if kind == "labels":
        classes = f"{len(np.unique(material.classes[material.rows])):,} classes"
        return f"labels ({classes})" if material.data.column(RIVALS) is None else f"comparisons (which make {classes})"
    return f"{VIEWS} augmented views of each picture" if kind == "views" else kind


def _validation(material: Material) -> str:
    if "views" in material.kinds:
        return "only augmented views of held-out pictures, which real photos may not resemble"
    if not material.split.made_val:
        return "the table's own split"
    if "labels" not in material.kinds:
        return "held-out pictures with their captions"
    return "held-out classes" if material.split.by_class else "held-out pictures of the same classes"
