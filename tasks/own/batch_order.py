"""The order that the names of batches imply, so that sorting a file's rows does not change it."""

import re

_DIGITS = re.compile("[0-9]+")
_VERSION = re.compile(r"[0-9]+(?:\.[0-9]+)*")  # or a whole number
_SHORT_DATE = re.compile(r"(?<![0-9.])[0-9]{2}\.[0-9]{2}\.[0-9]{2}(?!\.?[0-9])")
_YEAR_DIGITS, _MONTHS = 4, 12

Reading = dict[str, list[int]]  # each name's numbers, the weightiest first


def implied_order(labels: list[str]) -> list[str] | None:
    """None unless the labels differ only in their numbers, and every way to read those gives one order."""
    if len({_VERSION.sub("0", label) for label in labels}) > 1:
        return None
    orders = [sorted(labels, key=reading.__getitem__) for reading in _readings(labels)]
    return orders[0] if orders and all(order == orders[0] for order in orders) else None


def differs_as_decimals(order: list[str]) -> bool:
    """As 1.5 before 1.25 does."""
    return all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", label) for label in order) and order != sorted(order, key=float)


def _readings(labels: list[str]) -> list[Reading]:
    numbers = {label: list(map(int, _DIGITS.findall(label))) for label in labels}
    is_year = [len(digits) == _YEAR_DIGITS for digits in _DIGITS.findall(labels[0])]
    is_even = len(set(map(len, numbers.values()))) == 1

    def led_by(*places: int) -> Reading:
        return {label: [own[at] for at in places] + own for label, own in numbers.items()}

    if is_even and is_year[:3] == [False, False, True]:  # 25-01-2031, or 01/25/2031
        return [led_by(2, month) for month in (0, 1) if all(own[month] <= _MONTHS for own in numbers.values())]
    if is_even and is_year[:2] == [False, True]:  # Q4 2030
        return [led_by(1)]
    is_version = len(_VERSION.findall(labels[0])) == 1 and not all(map(_SHORT_DATE.search, labels))
    varying = sum(len(set(column)) > 1 for column in zip(*numbers.values(), strict=False))
    return [numbers] if is_version or is_year[:1] == [True] or varying <= 1 else []
