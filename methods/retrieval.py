"""Reference: the untrained model, after the texts that BM25 finds for each question."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from factbench import Reference, Stage, UserError


@dataclass(frozen=True)
class Retrieval(Reference):
    revision = 1

    texts: int = 3  # how many texts stand before a question at most, with the best one last

    def check(self, stage: Stage) -> None:
        if self.texts < 1:
            raise UserError("texts must be 1 or more.")

    def retriever(self, texts: Sequence[str]) -> Callable[[str], str]:
        from bm25s import BM25
        from bm25s.stopwords import STOPWORDS_EN

        def words(text: str) -> list[str]:
            return [word for word in re.findall(r"\w+", text.casefold()) if word not in STOPWORDS_EN]

        index = BM25()
        index.index(list(map(words, texts)), show_progress=False)

        def retrieve(prompt: str) -> str:
            scores = index.get_scores_from_ids(index.get_tokens_ids(words(prompt)))
            best = [at for at in (-scores).argsort(kind="stable")[: self.texts] if scores[at] > 0]
            return "".join(f"{texts[at]}\n" for at in reversed(best))

        return retrieve
