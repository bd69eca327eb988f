import pytest

from hybridqa.answering.pipeline import Pipeline
from tests.answering.test_choosing import Liking
from tests.helpers import write
from tools.bundle import chosen_logit


def test_the_threshold_parts_the_two_kinds_but_declines_few_that_have_answers(tmp_path):
    def file(name, *cases):
        rows = [{"question": "Who?", "context": x, "answers": y} for x, y in cases]
        return write(tmp_path, rows, name)

    reader = Pipeline(Liking({"Ada": 3, "Bo": 1, "Cleo": 4}, no_answer_logit=-5))
    held_out = file("a", ("Ada", ["Ada"]), ("Bo", []))  # a span's logit is twice its word's
    assert (level := chosen_logit(reader, held_out)) == pytest.approx(4, abs=0.1)
    assert chosen_logit(reader, held_out, file("b", ("Cleo", ["Cleo"]))) == level
    unsure = file("c", *[("Bo", ["Bo"])] * 3, *[("Cleo", ["Cleo"])] * 7)
    assert chosen_logit(reader, held_out, unsure) == pytest.approx(2, abs=0.02)
    with pytest.raises(ValueError, match="needs both"):
        chosen_logit(reader, tmp_path / "b")
