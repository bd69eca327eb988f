"""`python -m tools.whole_articles IN OUT`: a SQuAD file whose contexts are its whole articles."""

import argparse
from pathlib import Path
from typing import Any

from hybridqa.base.files import write_json
from tools.held_out import read_squad


def joined(article: dict[str, Any], every: int = 1) -> dict[str, Any]:
    """The article as one paragraph, with each answer's offset moved to match."""
    context, rows = "", []
    for paragraph in article["paragraphs"]:
        context += "\n\n" if context else ""
        for row in paragraph["qas"]:
            moved = [x | {"answer_start": x["answer_start"] + len(context)} for x in row["answers"]]
            rows.append(row | {"answers": moved})
        context += paragraph["context"]
    return article | {"paragraphs": [{"context": context, "qas": rows[::every]}]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.whole_articles", description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="keep one question in N")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists")
    content = read_squad(options.source)
    articles = [joined(article, options.every) for article in content["data"]]
    write_json(options.out, content | {"data": articles}, indent=None)


if __name__ == "__main__":
    main()
