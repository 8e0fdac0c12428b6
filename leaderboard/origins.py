"""Whose a method is. We designed and tuned some of the methods that we rank, and a reader must be told which."""

from collections.abc import Mapping

from .method_files import BUILT_IN

OURS = {"pair_anchor", "subject_anchor", "subject_only", "word_for_word", "lead_in"}
OURS |= {"recommended", "notes", "wordings", "contrasts", "neighbours", "quotes", "requests", "refusing"}
OURS |= {"whitening", "mlps", "trimming"}


def is_ours(parts: Mapping[str, str]) -> bool:
    """`parts` maps each name in `a+b` to its module. A user's file may have the name of one of ours."""
    return any(name in OURS and module.startswith(BUILT_IN) for name, module in parts.items())
