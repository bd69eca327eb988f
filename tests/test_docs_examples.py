import re
from pathlib import Path

from hybridqa.data.questions import read_questions
from tests.helpers import MODEL, write


def example(page, language):
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_answering_example_runs():
    names = {}
    exec(example("answering.md", "python").replace("build/demo/model", str(MODEL)), names)
    assert (len(names["best_three"]), len(names["one_each"])) == (3, 2)


def test_the_question_file_example_is_clean(tmp_path):
    file = read_questions(write(tmp_path, example("data.md", "json").encode()))
    assert (file.examples[0].span, file.tally) == ((13, 17), {})
