"""LaTeX's own syntax. What it writes needs no package but booktabs."""

import re
import unicodedata
from collections.abc import Sequence

from factbench.support.progress import printable

PREAMBLE_NOTE = "% Written by factbench. Needs \\usepackage{booktabs}."
RULE = r"\midrule"

_SPECIAL = {character: rf"\{character}" for character in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "[": "{[}",  # after the end of a row, these two would be its arguments
    "*": "{*}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escaped(text: str) -> str:
    """Escapes text. A character that pdfLaTeX has no glyph for becomes its code point."""
    written = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return re.sub(r"([-',])(?=\1)", r"\1{}", written)  # doubled, these would join into another sign


def _character(character: str) -> str:
    if character.isascii():
        return _SPECIAL.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return rf"\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"


def code(name: str) -> str:
    """Sets a name in typewriter type, free to break after an underscore or a plus."""
    return r"\texttt{" + re.sub(r"\\_|\+", r"\g<0>\\allowbreak{}", escaped(name)) + "}"


def table(
    caption: str, columns: str, rows: Sequence[Sequence[str] | str], notes: Sequence[str], spacing: float = 1.1
) -> str:
    """A float. Its first row is the header, and a row that is one string, such as `RULE`, stands as it is."""
    header, *body = (row if isinstance(row, str) else " & ".join(row) + r" \\" for row in rows)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{3pt}}\renewcommand{{\arraystretch}}{{{spacing}}}",
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        header,
        RULE,
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        *([r"\par\smallskip", r"\parbox{\linewidth}{\scriptsize\raggedright", *notes, "}"] if notes else []),
        r"\end{table}",
    ]
    return "\n".join(lines)
