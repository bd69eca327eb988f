import lzma

import pytest

from hybridqa.base.errors import InputError
from hybridqa.questions.files import read_questions
from tools import asked

PUMP, FILTER = "The pump stops at 40 litres.", "The filter of the pump stops grit."
BACKUP = "A backup is kept for 9 days."


def written(tmp_path, *rows):
    for name, text in (("pump/a", PUMP), ("filter/a", FILTER), ("borg/a", BACKUP)):
        (path := tmp_path / "corpus" / f"{name}.txt").parent.mkdir(parents=True)
        path.write_text(text)
    lines = (f"{asked.digest(text)}\t{start}\t{end}\t{x}\n" for text, start, end, x in rows)
    (tmp_path / "asked.xz").write_bytes(lzma.compress("".join(lines).encode()))
    return [tmp_path / x for x in ("asked.xz", "corpus", "fit.jsonl", "held.jsonl")]


def test_questions_get_their_passages_and_rivals_and_some_manuals_are_held_out(tmp_path):
    paths = written(
        tmp_path,
        (PUMP, 18, 27, "When does the pump stop?"),
        (PUMP, 0, 0, "When does the pump start?"),
        (BACKUP, 21, 27, "backup lifetime"),
    )
    asked.join(*paths)
    (stop, start), (backup,) = (read_questions(x).examples for x in paths[2:])
    assert (stop.context, stop.answers, stop.labels.rivals) == (PUMP, ("40 litres",), [FILTER])
    assert (start.context, start.answers, backup.answers) == (PUMP, (), ("9 days",))
    assert start.labels.by == "a large language model"


def test_a_folder_of_other_passages_is_refused(tmp_path):
    with pytest.raises(InputError, match="no question in"):
        asked.join(*written(tmp_path, ("Another text.", 0, 7, "Which text?")))
