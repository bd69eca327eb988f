import textwrap
from itertools import pairwise

import pytest

from hybridqa.text.lines import lines_of, with_stops
from hybridqa.text.tokenizer import tokenize

PROSE = (
    "The old bridge over the Tarn was designed by Ilse Marie Brandt and opened in May 1932 by "
    "Queen Astrid of Norway. It carries two lanes, as follows: one for cars and one for the 41 "
    "trams that Norfold Mills Limited built between 1930 and 1936 for The Harbour Company."
)


def parts(text):
    tokens = tokenize(text)
    starts = [0, *(tokens.starts[i] for i in lines_of(text, tokens).firsts), len(text)]
    return [text[a:b].strip() for a, b in pairwise(starts)]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Name: Jo Lee", "Town: Hull", "Date of birth: 4 May 1990"],
        ["host: example.org", "port: 8080", "user name: admin"],
        ["timeout = 30", "retries = 5"],
        ["From: The Harbour Company of Greater Norfold and District", "Subject: New rules"],
        ["Subject: New rules", "Dear all, the rules have changed."],
        ["Opening hours", "The shop opens at nine and closes at five on every weekday."],
        ["Installing the harbour software", "It takes a minute."],
        ["# Setting up the harbour software on a server", "run the installer and wait."],
        ["Results", "=======", "Sales rose."],
        ["Bring:", "- a warm coat and", "- two pens", "* a map"],
        ["1. Open the lid of the machine with care", "2. Pour in water"],
        ["spring.datasource.url=jdbc:postgresql://db:5432/app", "user=admin", "export PORT=8080"],
        ["https://example.org/docs/installing/on/linux.html", "https://example.org/faq"],
        ["pip install --upgrade harbour-tools --no-cache-dir", "harbour init"],
        ["Who we are", "Norfold Mills makes cloth."],
        ["Alarm: on", "The system is armed."],
        ["logging on", "cache off"],
        ["Best regards,", "Tara Quill"],
        ["Head of Finance, Tara Quill", "Head of Sales, Bo Li", "Head of Research, Dr. Ann Lee"],
        ["Monday to Friday 9:00 to 17:00", "Saturday 10:00 to 14:00", "Closed on Sundays."],
        ["Owner: Norfold Mills and Harbour Company Limited", "Payment is due in thirty days."],
        ["History of the Northern Railway Company", "George Hudson founded it in 1844. It grew."],
        ["(i) the name of the buyer and", "(ii) the price", "✓ signed"],
        ["apples", "green pears", "plums"],
        ["Norfold Mills and Sons Limited", "Harbour Company of Hull", "Tarn Bridge Works Limited"],
        ["Jo Lee", "12 Mill Road", "Hull"],
    ],
)
def test_forms_headings_and_lists_end_at_their_lines(lines, end):
    assert parts(end.join(lines)) == lines


@pytest.mark.parametrize("width", range(28, 121, 3))
def test_wrapped_prose_is_one_line(width):
    text = textwrap.fill(PROSE, width)
    assert parts(f"History\n{text}\n\nSize: 40 m") == ["History", text, "Size: 40 m"]


@pytest.mark.parametrize(
    "text",
    [
        "- The bridge was designed by Ilse\n  Brandt in 1930",
        "Summary: the bridge was designed by an engineer called Ilse\nBrandt in 1930.",
        "The bridge was designed by an engineer whose work\n\fbegan in 1930.",
        "The meeting will be held at the Royal\nAlbert Hall on Friday 14 March 2025",
        "> The bridge was designed by Ilse Marie\n> Brandt and opened in May 1932.",
        "There is one rule: never open the red\nvalve. The reason is simple: it leaks.",
        "THE BRIDGE WAS DESIGNED BY ILSE MARIE\nBRANDT AND OPENED IN MAY 1932.",
        PROSE + " Its steel resists O\n2 and water.",
    ],
)
def test_a_line_may_run_on_in_an_item_over_a_page_or_into_a_subscript(text):
    assert parts(text) == [text]


def test_cells_stand_apart_and_only_lines_get_a_stop():
    text = "Jo\tHull\n| Al | Leeds |\nDone.\nYes"
    assert parts(text) == ["Jo", "Hull", "|", "Al", "|", "Leeds", "|", "Done.", "Yes"]
    assert parts("|Jo|Hull   East Riding") == ["|", "Jo", "|", "Hull", "East Riding"]
    tokens = tokenize(text)
    shown = with_stops(tokens.words, lines_of(text, tokens).stops)
    assert " ".join(shown) == "Jo Hull . | Al | Leeds | . Done . Yes"
