"""What is asked of a passage, with no model."""

import random
import re

import pytest

from hybridqa import Documents
from hybridqa.search.collection import index_of
from hybridqa.teaching import lessons
from hybridqa.teaching.prompts import requests_for
from hybridqa.teaching.structure import questions_on
from hybridqa.teaching.teacher import Verdict

OPTIONS = """<h1>pump</h1><dl><dt>-q, --quiet<dd>Do not print the pressure of the tank.
<dt>--limit=N<dd>Sets the maximum pressure of the tank. The default is 40.</dl>"""
TABLE = "Boat,Seats,Built\nAda,12,1974\nBo,30,1990\nCy,8,2001\n"


def asked(text, is_term=False):
    """Each answer's questions, under many draws."""
    found = {}
    for seed in range(40):
        for question, span in questions_on(text, is_term, "pump", random.Random(seed)):
            found.setdefault(text[slice(*span)], set()).add(question)
    return found


def test_an_option_is_asked_for_by_what_it_does_and_for_its_meaning_and_default():
    found = asked("--limit=N: Sets the maximum pressure. The default is 40.")
    assert found.keys() == {"--limit", "Sets the maximum pressure", "40"}
    assert "What is the default for --limit?" in found["40"]
    assert all("--limit" not in x and "Sets" not in x for x in found["--limit"])
    assert any("highest" in x for x in found["--limit"])


def test_a_description_that_is_cut_short_does_not_end_in_the_air():
    found = asked("--vent: Opens all of the valves at the top of the tank for a moment in the day.")
    endings = {x.removesuffix("?").split()[-1] for x in found["--vent"]}
    assert "valves" in endings
    assert not endings & {"of", "the", "at", "for", "a", "in"}


def test_a_plain_word_is_a_term_only_where_the_layout_says_so():
    text = "shell: Runs the given program in a new window of its own."
    assert ("shell" in asked(text, is_term=True), asked(text)) == (True, {})


def test_a_row_is_asked_about_by_its_first_cell_and_for_it():
    found = asked("Boat: Ada;\tSeats: 12;\tBuilt: 1974")
    assert found.keys() == {"Ada", "12", "1974"}
    assert "What is the seats of Ada?" in found["12"]
    assert "Which boat has the built 1974?" in found["Ada"]


def test_a_keys_value_is_asked_for_but_no_remark():
    found = asked("Port: 8080\nNote: keep it dry\nOwner: Eva Lind.")
    assert found.keys() == {"8080", "Eva Lind"}
    assert "pump owner" in found["Eva Lind"]


@pytest.mark.parametrize(
    ("sentence", "answer", "opening"),
    [
        ("The mounts are all listed in /proc/mounts.", "/proc/mounts", "Which file"),
        ("It reads the MaxPressure directive at every start.", "MaxPressure", "What directive"),
        ("The size of a tank defaults to 40 litres.", "40 litres", "What is the default"),
        ("To empty the tank, run pump drain.", "pump drain", "How do I"),
        ("The pump stops because the tank is full.", "because the tank is full", ""),
    ],
)
def test_the_writer_is_asked_for_what_people_seek(sentence, answer, opening):
    text = f"Read on. {sentence}"
    found = {x for seed in range(40) for x in requests_for(text, random.Random(seed))}
    assert {text[slice(*x.sentence)] for x in found} == {sentence}
    assert (answer, opening) in {(text[slice(*x.answer)], x.opening) for x in found}


def test_documents_give_rows_whose_rivals_are_retrieved_and_lack_the_answer():
    index = index_of(Documents.from_texts({"pump.html": OPTIONS, "boats.csv": TABLE}))
    rows = list(lessons.structure_rows(index, list(lessons.from_structure(index))))
    assert {"-q, --quiet", "--limit", "40", "1990", "Bo"} <= {x["answers"][0]["text"] for x in rows}
    for row in rows:
        ((answer, start),) = (x.values() for x in row["answers"])
        assert row["context"].startswith(answer, start)
        assert all(
            not re.search(rf"(?<!\w){answer}\b", rival) for rival in row["model_labelled"]["rivals"]
        )
    rivals = next(x for x in rows if x["answers"][0]["text"] == "1990")["model_labelled"]["rivals"]
    assert {x[:9] for x in rivals} >= {"Boat: Ada", "Boat: Cy;"}


@pytest.mark.parametrize(
    ("question", "span", "margin", "kept"),
    [
        ("Which option halts the pump?", "stop", -1, "--stop"),
        ("Which option halts the pump?", "stop", -20, None),
        ("What does the option halt?", "the pump", 9, "the pump"),
        ("What does the option halt?", "the pump", -1, None),
        ("Is --stop an option of the pump?", "stop", 9, None),
        ("Who won?", "stop", 9, None),
        ("", "stop", 9, None),
    ],
)
def test_a_written_question_is_kept_if_the_teacher_bears_it_out(question, span, margin, kept):
    class Models:
        def write(self, prompts, openings):
            return [question]

        def read(self, questions, texts):
            places = [(x.index(span), x.index(span) + len(span)) for x in texts]
            return [Verdict(x, margin, [(x[0], 1)], [(x[1], 1)]) for x in places]

    text = "Nothing" + " at all" * 30 + ". The option --stop will halt the pump at once."
    index = index_of(Documents.from_texts({"a": text}))
    ask = next(x for x in lessons.to_write(index) if text[slice(*x[1].answer)] == "--stop")
    rows = list(lessons.written_rows(index, [ask], Models(), Models(), "a model"))
    assert [x["answers"][0]["text"] for x in rows] == ([kept] if kept else [])
    assert all(x["model_labelled"]["starts"] == [(text.index(span), 1)] for x in rows)
