"""Each text is also trained with its words in reverse order, and its names kept whole (arXiv 2403.13799)."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from factbench import Example, Method, Stage

# A run of capitalised words is a name, unless it starts with an article.
_PIECE = re.compile(r"(?:The|An?)\b|[A-Z][\w'-]*(?: [A-Z][\w'-]*)*|\w+(?:[.,:'-]\w+)*|\S")


@dataclass(frozen=True)
class ReversedTraining(Method):
    revision = 1

    def examples(self, stage: Stage) -> Iterator[Example]:
        for text in stage.texts:
            yield Example(" " + " ".join(reversed(_PIECE.findall(text))))
