"""Translation of messages and localization of numbers, using the course's notation.

A message is a whole sentence with named placeholders. It must be a string literal so that Babel can extract it, and
its English text is its key in every catalog.
"""

import gettext
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import SupportsInt

from kmeans_viz.i18n import characters

LANGUAGES = ("en", "es", "de", "fr", "pt", "zh")

_MAX_LISTED_NAMES = 30
_compile_plural_rule = cache(gettext.c2py)


def mark_translatable(message: str) -> str:
    """Mark `message` for extraction and return it unchanged, to be translated later."""
    return message


@dataclass(frozen=True, eq=False)
class MessageCatalog:
    """One language's translations and number separators."""

    code: str = "en"
    messages: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # English text to its plural forms
    plural_rule: str = "n != 1"  # gettext expression that maps a count to the index of its plural form
    decimal_mark: str = "."
    group_mark: str = ","


ENGLISH = MessageCatalog()


@dataclass(frozen=True)
class Translator:
    """Formatter of messages and numbers for one language and notation.

    Every message may use {objective}, {Objective}, {the_objective} and {The_objective} without passing them.

    Attributes
    ----------
    catalog : MessageCatalog
        The language.
    first_cluster : int
        The number displayed for cluster index 0.
    custom_objective_name : str
        The course's name for the objective, such as "WCSS". It overrides `default_objective_names`.
    default_objective_names : (str, str)
        Messages for the algorithm's objective, without and with the definite article.
    centroid_term : str
        A message, such as "medoid", that replaces "centroid" in every other message.
    """

    catalog: MessageCatalog = ENGLISH
    first_cluster: int = 0
    custom_objective_name: str = ""
    default_objective_names: tuple[str, str] = mark_translatable("inertia"), mark_translatable("the inertia")
    centroid_term: str = ""

    def format_message(self, message: str, /, **values: object) -> str:
        """Translate `message` and substitute `values`, in which numbers must already be formatted."""
        return self._substitute_values(self._translate_message(message), values)

    def format_plural(self, singular: str, plural: str, n: SupportsInt, /, **values: object) -> str:
        """Translate the plural form for the count `n`, and substitute `values` and {n}."""
        template = singular if int(n) == 1 else plural
        if forms := self.catalog.messages.get(singular):
            template = forms[_compile_plural_rule(self.catalog.plural_rule)(int(n)) % len(forms)]
        return self._substitute_values(template, {"n": self.format_integer(n)} | values)

    def join_sentences(self, *sentences: str) -> str:
        """Join the non-empty `sentences` with the language's separator."""
        # Translators: one sentence after another.
        pair_message = mark_translatable("{first} {second}")
        return self._join_pairwise(pair_message, [sentence for sentence in sentences if sentence] or [""])

    def format_list(self, items: Iterable[str]) -> str:
        """Join one or more `items`, as in "a, b and c"."""
        *others, last = items
        if not others:
            return self.isolate_text(last)
        # Translators: between the items of a list.
        pair_message = mark_translatable("{first}, {second}")
        if self.catalog.decimal_mark == "," and any(re.search(r"\d,\d+$", item) for item in [*others, last]):
            # Translators: between the items of a list of numbers with decimal commas.
            pair_message = mark_translatable("{first}; {second}")
        return self.format_message("{others} and {last}", others=self._join_pairwise(pair_message, others), last=last)

    def format_cluster(self, cluster: int) -> str:
        """Return the number displayed for the zero-based index `cluster`."""
        return str(cluster + self.first_cluster)

    def localize_number(self, text: str) -> str:
        """Replace the English decimal and group marks in `text`, a single number, by the language's."""
        return text.translate(self._separator_table)

    def format_integer(self, n: SupportsInt) -> str:
        """Format `n` with group marks."""
        return self.localize_number(f"{int(n):,}")

    def format_number(self, value: float, digits: int = 4) -> str:
        """Format `value` to `digits` significant figures, but keep every integer digit below 1e9."""
        return self.localize_number(format_number(value, digits))

    def format_fixed(self, value: float, decimals: int = 2) -> str:
        """Format `value` with exactly `decimals` decimal places."""
        return self.localize_number(format_fixed(value, decimals))

    def format_percent(self, fraction: float) -> str:
        """Format `fraction` as an integer percentage, without rounding an intermediate value to 0% or 100%."""
        if 0.995 <= fraction < 1 - 1e-12:
            return self.format_message("over 99%")
        if 1e-12 < fraction <= 0.005:
            return self.format_message("under 1%")
        percent = round(offset_rounding_tie(100 * fraction, 0))
        return self.format_message("{share}%", share=self.format_integer(percent))

    def format_shares(self, fractions: Iterable[float]) -> list[str]:
        """Format `fractions` that sum to 1 as percentages that sum to 100, by the largest remainder method."""
        exact = [100 * float(fraction) for fraction in fractions]
        percents = [int(value) for value in exact]
        by_remainder = sorted(range(len(exact)), key=lambda index: percents[index] - exact[index])
        for index in by_remainder[: round(sum(exact)) - sum(percents)]:
            percents[index] += 1
        # Only an exact 0 or 100 is displayed as such.
        pairs = zip(percents, exact, strict=True)
        values = (min(max(percent, min(value, 0.1)), max(value, 99.9)) for percent, value in pairs)
        return [self.format_percent(value / 100) for value in values]

    def format_tuple(self, parts: Iterable[str]) -> str:
        """Join the formatted numbers `parts`, as in "(1, 2)". A single number has no parentheses."""
        isolated = list(map(self.isolate_text, parts))
        separator = "; " if self.catalog.decimal_mark == "," else ", "
        return isolated[0] if len(isolated) == 1 else f"({separator.join(isolated)})"

    def format_coordinates(self, values: Iterable[float], spans: Iterable[float]) -> str:
        """Format a point's `values`, each with the precision that its column's range in `spans` requires."""
        return self.format_tuple(map(self.localize_number, map(format_coordinate, values, spans, strict=True)))

    def isolate_text(self, text: str) -> str:
        """Make `text` safe to insert in a sentence. Nothing is isolated if the catalog itself is right-to-left."""
        isolated = characters.isolate_text(text)
        return text if isolated == text or self._is_right_to_left else isolated

    def _translate_message(self, message: str) -> str:
        return self.catalog.messages.get(message, (message,))[0]

    def _substitute_values(self, template: str, values: dict[str, object]) -> str:
        """Substitute `centroid_term`, the objective's names and `values` in the translated `template`."""
        if self.centroid_term:
            # Translators: the stem by which your sentences call a centroid. In k-medoids, "medoid" takes its place.
            default_term = mark_translatable("centroid")
            old, new = self._translate_message(default_term), self._translate_message(self.centroid_term)
            template = template.replace(old.lower(), new.lower()).replace(old.capitalize(), new.capitalize())
        isolated = {key: self.isolate_text(value) for key, value in values.items() if isinstance(value, str)}
        return template.format_map(self._objective_values | values | isolated)

    def _join_pairwise(self, pair_message: str, items: list[str]) -> str:
        return reduce(lambda first, second: self.format_message(pair_message, first=first, second=second), items)

    @cached_property
    def _is_right_to_left(self) -> bool:
        return any(characters.has_right_to_left(forms[0]) for forms in self.catalog.messages.values())

    @cached_property
    def _separator_table(self) -> dict[int, str]:
        return {ord("."): self.catalog.decimal_mark, ord(","): self.catalog.group_mark}

    @cached_property
    def _objective_values(self) -> dict[str, object]:
        name, definite_name = map(self._translate_message, self.default_objective_names)
        if self.custom_objective_name:
            name = self.isolate_text(self.custom_objective_name)
            # Translators: a course's own name for the inertia, such as WCSS, as it stands for {the_objective}.
            definite_message = mark_translatable("the {name}")
            definite_name = self._translate_message(definite_message).format(name=name)
        return {
            "objective": name,
            "Objective": name[:1].upper() + name[1:],
            "the_objective": definite_name,
            "The_objective": definite_name[:1].upper() + definite_name[1:],
        }


class Note:
    """A message and its values, stored untranslated because the language is not known until it is displayed.

    Each value is a string, an integer, another `Note`, or a tuple of these, which is joined with commas.
    """

    def __init__(self, message: str, /, **values: object) -> None:
        self.message, self.values = message, values

    def __str__(self) -> str:
        """Return the English text, for error messages."""
        return self.format_text(Translator())

    def format_text(self, translator: Translator) -> str:
        """Return the text in the language of `translator`."""
        values = {name: _format_note_value(value, translator) for name, value in self.values.items()}
        return translator.format_message(self.message, **values)


def create_list_note(names: Sequence[str]) -> Note:
    """Return a note that lists `names`, truncated to `_MAX_LISTED_NAMES`."""
    if len(names) <= _MAX_LISTED_NAMES:
        return Note("{names}", names=tuple(names))
    message = mark_translatable("{names} and {count} more")
    return Note(message, names=tuple(names[:_MAX_LISTED_NAMES]), count=len(names) - _MAX_LISTED_NAMES)


def _format_note_value(value: object, translator: Translator) -> str:
    if isinstance(value, Note):
        return value.format_text(translator)
    if isinstance(value, tuple):
        return ", ".join(_format_note_value(item, translator) for item in value)
    return translator.format_integer(value) if isinstance(value, int) else characters.replace_surrogates(str(value))


# English formatting of numbers and lists, which `Translator` localizes


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant figures, but keep every integer digit below 1e9."""
    magnitude = abs(value)
    if 10 ** (digits - 1) <= magnitude < 1e9:
        return normalize_number_text(f"{offset_rounding_tie(value, 0):,.0f}")
    if 0 < magnitude < math.inf:
        value = offset_rounding_tie(value, digits - 1 - math.floor(math.log10(magnitude)))
    return normalize_number_text(f"{value + 0.0:,.{digits}g}")


def format_fixed(value: float, decimals: int) -> str:
    """Format `value` with exactly `decimals` decimal places."""
    return normalize_number_text(f"{offset_rounding_tie(value, decimals):z.{decimals}f}")


def format_coordinate(value: float, span: float) -> str:
    """Format `value` with enough decimals to distinguish the values of a column whose range is `span`."""
    exponent = math.floor(math.log10(span or abs(value) or 1))
    decimals = max(2 - exponent, 2) if exponent < 3 else 0
    rounded = round(offset_rounding_tie(value, decimals), decimals) + 0.0
    return normalize_number_text(f"{rounded:.{15 if exponent < 9 else 4}g}")


def offset_rounding_tie(value: float, decimals: int) -> float:
    """Offset `value` so that a tie at `decimals` places rounds away from zero, as by hand: 0.125 gives 0.13."""
    return float(value) + math.copysign(10.0 ** -(decimals + 8), value)


def normalize_number_text(text: str) -> str:
    """Shorten the exponent of a formatted number, and replace hyphens by minus signs."""
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def format_count(n: int, noun: str) -> str:
    """Format `n` with a regular English `noun`, as in "1 point" or "1,200 points"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def format_list(items: Iterable[str]) -> str:
    """Join one or more `items`, as in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
