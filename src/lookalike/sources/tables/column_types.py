"""Decide a column's type, from the kinds of its values, its name, and the type that its source has given it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lookalike.errors import SourceError
from lookalike.filtering.columns import UNDECIDED, Column
from lookalike.filtering.money import THREE_DECIMAL_CURRENCIES, same_currency
from lookalike.filtering.text import fold
from lookalike.progress import log
from lookalike.sources.tables.notations import NOTATIONS, NOTATIONS_BY_TYPE
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.type_inference import ValueCounts, read_each_way

MAX_ODD_SHARE = 0.02  # of a new column's values may be words among numbers, if its name does not say what it is
_FEW_ODD_CELLS = 10  # fewer do not show that a column has changed, unless they fill most of the table's rows
_NEARLY_TYPED_SHARE = 0.8


@dataclass(frozen=True)
class Locale:
    """The evidence on how a table writes numbers and dates. A column with no doubt speaks for the others."""

    options: TableOptions
    certain: set[str]  # notations that are the only one to fit some column
    delimiter: str

    def choose(self, values: ValueCounts, column_type: str, known: Column | None) -> str | None:
        """Return the notation of a column's values, or None if nothing tells which of several it is."""
        candidates = values.best_notations(column_type)
        ambiguous = values.ambiguous(column_type)
        if len(candidates) == 1:
            usual = self.options.decimal if column_type == "number" else self.options.date_order
            usual = usual or (known.reading if known else None)
            if usual in NOTATIONS_BY_TYPE[column_type] and ambiguous:
                against = values.of_notation(candidates[0]) - values.of_notation(usual)
                if against < sum(ambiguous.values()):  # a few odd cells must not change what the others mean
                    return usual
            return candidates[0]

        preferred = [self.options.decimal, self.options.date_order]
        example = fold(str(values.example(ambiguous)))
        currencies = {kind.currency for kind in ambiguous} - {""}
        if currencies:  # $1,249 and 1.249 € have no three decimals
            has_three_decimals = currencies <= THREE_DECIMAL_CURRENCIES
            preferred.append("comma" if ("," in example) == has_three_decimals else "point")
        shown_by_other_columns = self.certain.intersection(candidates)
        if len(shown_by_other_columns) == 1:
            preferred += shown_by_other_columns
        if known:
            preferred.append(known.reading)
        # 1.234 has a decimal point, unless semicolons between the cells suggest a locale with a decimal comma.
        if ambiguous and "," not in example and self.delimiter != ";":
            preferred.append("point")
        chosen = next((name for name in preferred if name in candidates), None)
        is_mixed = values.of_notation(candidates[0]) < values.of_type(column_type)
        return chosen or (candidates[0] if is_mixed and not ambiguous else None)


def certain_notations(columns: Sequence[ValueCounts]) -> set[str]:
    """Return the notations that are the only one to fit all the values of some column."""
    certain = set()
    for values in columns:
        best = values.best_notations(values.commonest_type())
        if len(best) == 1 and values.total and values.of_notation(best[0]) == values.total:
            certain.add(best[0])
    return certain


@dataclass(frozen=True)
class TypeChoice:
    """All that bears on the type of one column."""

    table_name: str
    name: str
    values: ValueCounts
    locale: Locale
    rows: int  # of the table
    known: Column | None
    is_quantity: bool  # by its name, as a price or a stock is
    allows_odd_cells: bool  # in a column that is new
    is_delta: bool  # whose rows are too few of its source's to show that a column has changed

    def new_column(self) -> Column:
        """Return the type that the values show."""
        values = self.values
        if not values.total:
            return Column("text", UNDECIDED)
        if values.of_type("list") and not (self.is_quantity and self._is_mostly(values.of_type("number"))):
            return Column("list")
        column_type = values.commonest_type()
        if not values.of_type(column_type):
            return Column("text")
        column = self._typed(column_type)
        misfits = values.misfits(column_type, column.reading)
        fits = values.total - sum(misfits.values())
        if misfits and not self._are_odd_cells(column_type, fits, {kind.type for kind in misfits}):
            why_text = f"it has the value {values.example(misfits)!r}" if self._is_mostly(fits) else None
            if self.allows_odd_cells and not self.known and fits >= _NEARLY_TYPED_SHARE * values.total:
                self._warn(f"is kept as text, since {why_text}. To leave such cells out: {self._option(column_type)}")
            return Column("text", why_text=why_text)
        if doubt := self._doubt(column):
            self._warn(f"is kept as text, since {doubt}")
            return Column("text", UNDECIDED, doubt)
        return column

    def kept_text(self, known: Column) -> Column:
        """Return the type of a column that has been text. Only lists, quantities and prices change that."""
        values = self.values
        if values.total and 2 * values.of_type("list") > values.total:
            return Column("list")
        is_numbers = values.total and self._is_mostly(values.of_type("number"))
        if is_numbers and (self.is_quantity or values.currencies()):
            return self.new_column()
        column_type = values.commonest_type()
        if known.why_text and values.total and values.of_type(column_type) == values.total:
            self._warn(f"stays text, though it could now be a {column_type} column: {self._option(column_type)}")
            return replace(known, why_text=None)
        return known

    def kept_type(self, column_type: str, *, is_given: bool = False) -> Column:
        """Return a number, date or boolean column, unless most of its values are something else now."""
        values = self.values
        if self.known and self.known.type == column_type and not values.total:
            return self.known
        column = self._typed(column_type)
        misfits = values.misfits(column_type, column.reading)
        doubt = self._doubt(column)
        odd = sum((misfits | values.ambiguous(column_type) if doubt else misfits).values())
        subject = f"{self.table_name}: {self.name} is a {column_type} column"
        is_mostly_odd = 2 * odd > values.total and (odd >= _FEW_ODD_CELLS or 2 * odd > self.rows)
        keeps_known_type = self.is_delta and self.known is not None and self.known.type == column_type
        if is_mostly_odd and (doubt or not keeps_known_type):
            if doubt:
                raise SourceError(f"{subject} in this source, but {doubt}")
            example = f"{values.example(misfits)!r:.80}"
            if self.rows == 1:
                raise SourceError(f"{subject} in this source, but it has the value {example}")
            raise SourceError(
                f"{subject} {'by --column-type' if is_given else 'in this source'}, but most of its values are not, "
                f"such as {example}. Nothing has changed. If the table is right: {self._option('text')}"
            )
        if doubt:
            self._warn(f"has cells that are left out, since {doubt}")
        return column

    def _typed(self, column_type: str) -> Column:
        reading = self.locale.choose(self.values, column_type, self.known)
        return Column(column_type, reading, currency=self._currency() if column_type == "number" else None)

    def _currency(self) -> str | None:
        """Return the currency that the column has had, unless another is now commoner; else the commonest."""
        counts = self.values.currencies()
        known = self.known.currency if self.known else None

        def cells_in(currency: str) -> int:
            return sum(number for other, number in counts.items() if same_currency(currency, other))

        most = max(map(cells_in, counts), default=0)
        if known and cells_in(known) >= most:
            return known
        commonest = [currency for currency in counts if cells_in(currency) == most]
        codes = [currency for currency in counts if currency.isupper() and same_currency(currency, commonest[0])]
        return max(codes, key=counts.__getitem__) if codes else next(iter(commonest), None)

    def _are_odd_cells(self, column_type: str, fits: int, misfit_types: set[str]) -> bool:
        """Return whether the values that do not fit are slips. If they have digits, all the values may be codes."""
        if not self.allows_odd_cells:
            return False
        if column_type == "number" and (self.is_quantity or self.values.currencies()):
            return self._is_mostly(fits)
        return misfit_types == {"word"} and fits >= (1 - MAX_ODD_SHARE) * self.values.total

    def _is_mostly(self, number: int) -> bool:
        return 2 * number >= self.values.total

    def _doubt(self, column: Column) -> str | None:
        """Return why a column cannot be read without an option, if it cannot."""
        ambiguous = self.values.ambiguous(column.type)
        if column.reading or not ambiguous:
            return None
        example = self.values.example(ambiguous)
        readings, _ = read_each_way(example, column.type, reads_money=True)
        options = " or ".join(f"{NOTATIONS[name].option} {name}" for name in readings)
        return f"{example!r} may be {' or '.join(map(str, readings.values()))}. Index with {options}"

    def _option(self, column_type: str) -> str:
        return f"index with --column-type {f'{self.name}={column_type}'!r}"

    def _warn(self, message: str) -> None:
        log.warning("%s: %s %s", self.table_name, self.name, message)
