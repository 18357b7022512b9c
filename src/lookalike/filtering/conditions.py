from lookalike.filtering.columns import Column as Column  # MOVED
from lookalike.filtering.parsing import Where as Where  # MOVED
from lookalike.filtering.parsing import parse_filter as parse_filter  # MOVED
from lookalike.filtering.text import fold as fold  # MOVED
from lookalike.filtering.tree import Condition as Condition  # MOVED


def predicate(condition, column):  # type: ignore[no-untyped-def]  # OBSOLETE
    from lookalike.filtering.binding import bind_filter
    from lookalike.filtering.columns import Schema
    from lookalike.filtering.tree import leaves

    schema = Schema({condition.column: column}, [condition.column], {}, "", "")
    bound = bind_filter({condition.column: {condition.operator: condition.operands}}, schema, lambda _: [])
    leaf = next(leaves(bound.root))
    return lambda value: leaf.matches(leaf.field.normalise(value) if isinstance(value, str) else value)
