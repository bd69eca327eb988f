"""Questions that need no writer: on a term's description, a table's row or a `Key: value` line."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from hybridqa.documents.passages import sentences
from hybridqa.documents.tables import BETWEEN_CELLS
from hybridqa.teaching.wording import NAME, infinitive, kinds_of, reworded, third_person
from hybridqa.text.common_words import COMMON

_PAIR = re.compile(
    r"(?:^|(?<=[\n\t])) *(?:[-*•] )?(?P<key>(?!- )[^\s\d:][^\n\t:]{0,70}): +(?P<value>[^\n\t]+)"
)
_REMARK = re.compile(r"(?i)notes?|warning|caution|tip|hint|important|examples?|see also|todo")
_OPTIONS = re.compile(r"--?[\w-]+(?:, --?[\w-]+)*")
_LEAD_IN = re.compile(
    r"""(?ix) (?:(?:if|when)[ ][^,]{1,30},[ ])?
    (?:(?:this|the[ ]\S+)[ ](?:option|flag|parameter|setting|command|function|directive|variable)[ ]
      | (?:this|it)[ ])?
    (?:will[ ] | (?:is[ ]|can[ ]be[ ])?used[ ]to[ ] | (?:allows|lets)[ ]you[ ](?:to[ ])?)?"""
)
_CLAUSE = re.compile(r".*?(?=[.;:,](?:\s|$)|\s\(|$)", re.DOTALL)
_NOUN = re.compile(r"(?i)(?:the|an?|number|name|m..imum|path|default|whether|if|how|\w+ of)\b")
_DEFAULT = re.compile(
    r"""\b[Dd]efault(?:s to|(?: value)? is|:)\s+["“‘']?([\w/.-]*\w)["”’']?[.,)]"""
)
_NO_VERBS = (COMMON - {"do"}) | {"new", "optional", "same", "see", "like", "note", "only"}
_VALUE_WORDS = 8

_FOR_A_DEED = [
    "Which {kind} {does}?",
    "Which {subject} {kind} {does}?",
    "What {subject} {kind} {does}?",
    "Which {kind} makes {subject} {do}?",
    "How do I {do}?",
    "How do I {do} in {subject}?",
    "How can I make {subject} {do}?",
    "What do I use to {do} with {subject}?",
    "{subject} {kind} to {do}",
    "{subject} {do}",
]
_FOR_A_THING = [
    "Which {kind} sets {thing}?",
    "Which {subject} {kind} gives {thing}?",
    "Where does {subject} keep {thing}?",
    "How do I set {thing} in {subject}?",
    "{subject} {kind} for {thing}",
]
_FOR_A_MEANING = ["What does {name} do?", "What does {subject}'s {name} do?", "what is {name} for"]
_FOR_A_DEFAULT = ["What is the default for {name}?", "{subject} {name} default"]
_FOR_A_VALUE = ["What is the {key} of {subject}?", "What is {subject}'s {key}?", "{subject} {key}"]
_FOR_A_ROW = ["Which {key} has the {other} {value}?", "{key} with {other} {value}"]


class Asked(NamedTuple):
    question: str
    answer: tuple[int, int]  # characters of the passage


def questions_on(text: str, is_term: bool, subject: str, draw: random.Random) -> list[Asked]:
    """`is_term`: the document's layout shows that the passage begins with one."""
    pairs = [x for x in _PAIR.finditer(text) if not _REMARK.fullmatch(x["key"])]
    if BETWEEN_CELLS in text:
        found = list(_on_a_row(pairs, subject, draw)) if pairs[1:] else []
    else:
        found = []
        for pair in pairs:
            if (is_term and pair.start() == 0) or NAME.match(pair["key"]):
                end = len(text) if len(pairs) == 1 else pair.end()
                found += _on_a_term(
                    text, pair.span("key"), (pair.start("value"), end), subject, draw
                )
            elif len(pair["key"].split()) <= 4:
                found += _on_a_value(pair, subject, draw)
    draw.shuffle(found)
    return found


def _on_a_row(cells: list[re.Match[str]], subject: str, draw: random.Random) -> Iterator[Asked]:
    """Its first cell names it."""
    first, *others = cells
    name = first.string[slice(*_value(first))]
    for cell in others:
        if len(cell["value"].split()) > _VALUE_WORDS:
            yield from _on_a_term(cell.string, _value(first), _value(cell), subject, draw)
        elif len(name.split()) <= _VALUE_WORDS:
            yield from _on_a_value(cell, name, draw)
            words = {"key": first["key"].lower(), "other": cell["key"].lower()}
            value = cell.string[slice(*_value(cell))]
            yield Asked(draw.choice(_FOR_A_ROW).format(**words, value=value), _value(first))


def _on_a_value(pair: re.Match[str], subject: str, draw: random.Random) -> Iterator[Asked]:
    if len(pair["value"].split()) <= _VALUE_WORDS and any(map(str.isalnum, pair["value"])):
        form = draw.choice(_FOR_A_VALUE)
        yield Asked(form.format(key=pair["key"].lower(), subject=subject), _value(pair))


def _value(pair: re.Match[str]) -> tuple[int, int]:
    return pair.start("value"), pair.start("value") + len(pair["value"].rstrip(" \r;.") or ".")


def _on_a_term(
    text: str, term: tuple[int, int], told: tuple[int, int], subject: str, draw: random.Random
) -> Iterator[Asked]:
    named = _OPTIONS.match(text, *term) or NAME.match(text, *term)
    answer = named.span() if named else term
    name = draw.choice(text[slice(*answer)].split(", "))
    if len(name.split()) > 3:
        return
    kinds = kinds_of(name) or ["setting", "option", "parameter", "command"]
    for number, (start, end) in enumerate(sentences(text[slice(*told)])[:2]):
        lead_in = _LEAD_IN.match(text, told[0] + start, told[0] + end)
        clause = lead_in and _CLAUSE.match(text, lead_in.end(), told[0] + end)
        if not clause or len(words := clause[0].split()) < 3 or not _describes(clause[0]):
            continue
        if name not in words and (number == 0 or (lead_in and lead_in[0])):
            for _ in range(3 if name.startswith("-") else 2):
                yield Asked(_seeking(words, draw.choice(kinds), subject, draw), answer)
        if number == 0 and len(words) <= 14 and draw.random() < 0.5:
            form = draw.choice(_FOR_A_MEANING)
            yield Asked(form.format(name=name, subject=subject), clause.span())
    if default := _DEFAULT.search(text, *told):
        form = draw.choice(_FOR_A_DEFAULT)
        yield Asked(form.format(name=name, subject=subject), default.span(1))


def _describes(clause: str) -> bool:
    """Whether it begins with a noun's phrase, or with what may be a verb."""
    first = clause.split()[0].lower()
    is_verb = first.isalpha() and first not in _NO_VERBS and not first.endswith(("ed", "ly"))
    return is_verb or bool(_NOUN.match(clause))


def _seeking(words: list[str], kind: str, subject: str, draw: random.Random) -> str:
    """A question for the term that these words describe."""
    first, rest = words[0].lower(), words[1 : draw.randint(5, 12)]
    if _NOUN.match(" ".join(words)):
        thing = " ".join(_rounded_off(reworded([first, *rest], draw)))
        return draw.choice(_FOR_A_THING).format(kind=kind, subject=subject, thing=thing)
    if (first, rest[0]) == ("do", "not"):
        first, rest = draw.choice(["skip", "prevent", "avoid"]), rest[1:]
    verb, *rest = _rounded_off(reworded([infinitive(first), *rest], draw))
    do, does = " ".join([verb, *rest]), " ".join([third_person(verb), *rest])
    return draw.choice(_FOR_A_DEED).format(kind=kind, subject=subject, do=do, does=does)


def _rounded_off(words: list[str]) -> list[str]:
    """A phrase that was cut short must not end on a word like "of" or "the"."""
    while words[1:] and words[-1] in COMMON:
        words = words[:-1]
    return words
