"""Unicode handling of user text: invisible characters, bidirectional isolates and terminal output.

An isolate stops right-to-left text from reordering the numbers and punctuation next to it.
"""

import re
import sys
import unicodedata

JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # part of the spelling in Persian and Indic scripts
FIRST_STRONG_ISOLATE, POP_ISOLATE = "\u2068", "\u2069"
ASCII_FALLBACKS = {"−": "-", "≈": "~", "…": "...", "“": '"', "”": '"'}

_INNERMOST_ISOLATE = re.compile("[\u2066-\u2068][^\u2066-\u2069]*\u2069")


def replace_surrogates(text: str) -> str:
    """Return `text` with "?" for each lone surrogate, which no font or file encoding accepts."""
    return text.encode(errors="replace").decode()


def remove_invisible_characters(text: str) -> str:
    """Replace control characters by spaces and surrogates by "?", and drop format characters except `JOINERS`."""
    return "".join(map(_replace_invisible_character, replace_surrogates(text)))


def _replace_invisible_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":
        return character if character in JOINERS else ""
    return " " if category in ("Cc", "Zl", "Zp") else character


def has_right_to_left(text: str) -> bool:
    """Return whether `text` has a right-to-left character outside every isolate."""
    if text.isascii():
        return False
    return any(unicodedata.bidirectional(character) in ("R", "AL") for character in _remove_isolated_text(text))


def isolate_text(text: str) -> str:
    """Wrap `text` in an isolate if it has right-to-left characters that are not yet in one."""
    return f"{FIRST_STRONG_ISOLATE}{text}{POP_ISOLATE}" if has_right_to_left(text) else text


def reopen_isolates(text: str) -> str:
    """Reopen each isolate that spans a line break in `text`, because each line is laid out independently."""
    if POP_ISOLATE not in text:
        return text
    return "\n".join(
        FIRST_STRONG_ISOLATE * _remove_isolated_text(line).count(POP_ISOLATE) + line for line in text.split("\n")
    )


def _remove_isolated_text(text: str) -> str:
    match_count = 1
    while match_count:
        text, match_count = _INNERMOST_ISOLATE.subn("", text)
    return text


def replace_unprintable(text: str) -> str:
    """Replace each character that standard output cannot encode by its entry in `ASCII_FALLBACKS`, or by "?"."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "".join(char if char.encode(encoding, "ignore") else ASCII_FALLBACKS.get(char, "?") for char in text)


def pad_left(text: str, terminal_width: int) -> str:
    """Return `text` right-aligned in `terminal_width` columns."""
    return " " * (terminal_width - measure_terminal_width(text)) + text


def measure_terminal_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return sum(
        0 if unicodedata.category(char) in ("Mn", "Me", "Cf") else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
