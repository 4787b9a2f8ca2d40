"""The numbers and flags in a CSV file's cells, as each country writes them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as compute
from numpy.typing import NDArray

from .naming import folded, spellings

# As spreadsheets spell them in their languages.
TRUE = (
    "true yes on wahr vrai verdadero vero verdadeiro waar sant sand sann tosi prawda pravda igaz doğru "
    "adevărat истина"
)
FALSE = (
    "false no off falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis yanliş fals ложь"
)
WORDS = dict.fromkeys(map(folded, TRUE.split()), 1.0) | dict.fromkeys(map(folded, FALSE.split()), 0.0)
MISSING = ["", "nan", "na", "n/a", "#n/a", "null", "none"]
# Between thousands: spaces of any width, also as a code page's byte, and Swiss apostrophes.
SPACES = "[ '\u00a0\u202f\u2009\u2019]|\\\\xa0|\\\\x92"


def pattern_of(decimal: str, group: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(({group}|{SPACES})\d{{2,3}})*({group}|{SPACES})\d{{3}}"
    return rf"^[+-]?(({whole})({decimal}\d*)?|{decimal}\d+)([eE][+-]?\d+)?$"


PATTERNS = {"point": pattern_of(r"\.", ","), "comma": pattern_of(",", r"\.")}


def is_value(text: str) -> bool:
    text = text.strip().replace("\u2212", "-")
    return any(re.match(pattern, text) for pattern in PATTERNS.values()) or word_value(text) is not None


def word_value(text: str) -> float | None:
    return next((WORDS[word] for word in sorted(spellings(text)) if word in WORDS), None)


def mask_of(flags: Any) -> NDArray[np.bool_]:
    return np.asarray(flags.to_numpy(zero_copy_only=False), bool)


class Cells:
    """One column of texts. `misfits` has, for each decimal mark, the first row that is no number with it."""

    def __init__(self, texts: Any) -> None:
        self.texts = compute.replace_substring(texts, "\u2212", "-")
        self.missing = mask_of(compute.is_in(compute.utf8_lower(self.texts), pyarrow.array(MISSING)))
        self.misfits = {mark: self.first_misfit(pattern) for mark, pattern in PATTERNS.items()}

    def first_misfit(self, pattern: str) -> int | None:
        fits = mask_of(compute.match_substring_regex(self.texts, pattern)) | self.missing
        return None if fits.all() else int(fits.argmin())

    @property
    def marks(self) -> list[str]:
        """Those with which every cell is a number."""
        return [mark for mark, row in self.misfits.items() if row is None]

    def first_with(self, characters: str) -> int | None:
        found = mask_of(compute.match_substring_regex(self.texts, f"[{characters}]"))
        return int(found.argmax()) if found.any() else None

    def numbers(self, mark: str) -> NDArray[np.float64]:
        """A missing one is NaN."""
        group = "," if mark == "point" else r"\."
        plain = compute.replace_substring_regex(self.texts, rf"{group}|{SPACES}|^\+", "")
        plain = compute.if_else(self.missing, "nan", compute.replace_substring(plain, ",", "."))
        return np.asarray(compute.cast(plain, pyarrow.float64()).to_numpy(zero_copy_only=False))

    def falls(self) -> bool:
        return len(self.texts) > 5 and any((np.diff(self.numbers(mark)) < 0).all() for mark in self.marks)

    def flags(self) -> NDArray[np.float64] | int:
        """Or the first row that holds none."""
        coded = compute.dictionary_encode(self.texts)
        values = []
        for text in coded.dictionary:
            word = text.as_py()
            value = np.nan if word.lower() in MISSING else {"0": 0.0, "1": 1.0}.get(word, word_value(word))
            if value is None:
                return int(compute.index(self.texts, word).as_py())
            values.append(value)
        return np.take(np.array(values), np.asarray(coded.indices, int))


def proven_marks(columns: Iterable[Cells]) -> set[str]:
    """The marks of the columns that can be read with only one."""
    return {cells.marks[0] for cells in columns if len(cells.marks) == 1}
