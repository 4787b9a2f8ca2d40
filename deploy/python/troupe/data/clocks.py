"""A data set's times: as numbers, and where they show that steps are missing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Misfit

Numbers = NDArray[Any]

DATE = r"(?P<a>\d{1,4})[-./] ?(?P<b>\d{1,2})[-./] ?(?P<c>\d{1,4})\.?"
TIME = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?P<half>[AaPp][Mm])?"
)
ZONE = r"(?:Z|UTC|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)"
MOMENT = re.compile(rf"(?:{DATE})?[T, ]*(?:{TIME} ?{ZONE}?)?")
# Smaller whole numbers may count steps, and larger ones are a clock's.
UNIX_TIMES = 1e9
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH = rf"(?P<month>{'|'.join(MONTHS)})[a-z]*\.?"
NAMED_DATES = [
    re.compile(rf"(?:[a-z]+,? )?{start},?[ -](?P<year>\d{{4}}|\d\d)\b", re.IGNORECASE)
    for start in (rf"(?P<day>\d{{1,2}})\.?[ -]{MONTH}", rf"{MONTH} (?P<day>\d{{1,2}})")
]


def moment(text: str) -> re.Match[str] | None:
    if (text := text.strip()) and (found := MOMENT.fullmatch(text)):
        return found
    for date in filter(None, (form.match(text) for form in NAMED_DATES)):
        year, month = date["year"].rjust(3, "0").rjust(4, "2"), MONTHS.index(date["month"].lower()) + 1
        return MOMENT.fullmatch(f"{year}-{month}-{date['day']}{text[date.end() :]}")
    return None


def looks_like_time(text: str) -> bool:
    found = moment(text)
    return bool(found and (found["hour"] or (found["a"] and 4 in (len(found["a"]), len(found["c"])))))


def days_of(year: Numbers, month: Numbers, day: Numbers) -> Numbers | None:
    if not ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
        return None
    months = (12 * (np.where(year < 100, year + 2000, year) - 1970) + month - 1).astype("M8[M]")
    days: Numbers = months.astype("M8[D]").astype(float) + day - 1
    return days


def seconds_of(texts: Sequence[str], name: str) -> Numbers:
    """Day and month are taken in the order that keeps the rows closest together."""
    found = list(map(moment, texts))
    if None in found:
        raise Misfit(
            f'the column "{name}" has "{texts[found.index(None)]!s:.100}", which is no number, date or time'
        )
    fields = dict(
        zip(MOMENT.groupindex, zip(*(one.groups("") for one in found if one), strict=True), strict=True)
    )

    def number(field: str, start: str = "0") -> Numbers:
        return np.array([float(start + text) for text in fields[field]])

    half = np.char.lower(fields["half"])
    hour = np.where(half == "", number("hour"), number("hour") % 12 + 12 * (half == "pm"))
    zone = np.where(np.array(fields["sign"]) == "-", -60, 60) * (
        60 * number("zone_hour") + number("zone_minute")
    )
    clock: Numbers = 3600 * hour + 60 * number("minute") + number("second") + number("fraction", "0.") - zone
    if not any(fields["a"]):
        return clock + UNIX_TIMES
    a, b, c = (number(field).astype(int) for field in "abc")
    orders = [(a, b, c)] if a.max() > 31 else [(c, b, a), (c, a, b), (a, b, c)]
    readings = [86_400 * days + clock for order in orders if (days := days_of(*order)) is not None]
    if not readings:
        raise Misfit(f'the dates in the column "{name}" are not all written one way')
    closest: Numbers = min(readings, key=lambda seconds: float(np.abs(np.diff(seconds)).sum()))
    return closest


def as_times(column: Numbers, name: str) -> Numbers:
    if column.dtype.kind in "Mm":
        origin = np.zeros((), column.dtype)
        column = (column - origin) / np.timedelta64(1, "s")
    elif column.dtype.kind in "OUS":
        column = seconds_of(column.astype(str).tolist(), name)
    if not np.isfinite(column).all():
        raise Misfit(f'the column "{name}" has no time in row {np.isfinite(column).argmin()}')
    return column if column.dtype.kind == "f" else column.astype(np.int64)


def is_regular(intervals: Numbers) -> bool:
    period = np.median(intervals)
    return bool(np.mean(np.abs(intervals - period) <= period / 4) >= 0.6)


def gaps(times: Numbers, joined: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether steps are missing between each row and the next, among the pairs that are `joined`."""
    intervals = np.diff(times)[joined]
    found = np.zeros(len(joined), bool)
    if not intervals.size:
        return found
    values, counts = np.unique(intervals, return_counts=True)
    if values[counts.argmax()] == 1 and times.max() < UNIX_TIMES and (values % 1 == 0).all():
        found[joined] = intervals != 1
    elif is_regular(intervals):
        # A logger that goes on at a slower rate has left out nothing.
        beside = np.minimum(np.append(intervals[1:], np.inf), np.append(np.inf, intervals[:-1]))
        found[joined] = intervals > 1.75 * np.maximum(np.median(intervals), beside)
    else:
        found[joined] = intervals > 10 * np.quantile(intervals, 0.9, method="lower")
    return found
