"""Prints the shortest paragraphs of a SQuAD-layout file, with their questions: `FILE [COUNT] > part.json`."""

import json
import sys
from pathlib import Path


def shortest(file: Path, count: int) -> dict[str, object]:
    articles = json.loads(file.read_text(encoding="utf-8"))["data"]
    pairs = [(article["title"], paragraph) for article in articles for paragraph in article["paragraphs"]]
    chosen = sorted(pairs, key=lambda pair: len(pair[1]["context"]))[:count]
    return {"data": [{"title": title, "paragraphs": [paragraph]} for title, paragraph in chosen]}


if __name__ == "__main__":
    print(json.dumps(shortest(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 40)))
