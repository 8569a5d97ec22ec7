import pytest
import tomlkit

from tests.support.kinds import KINDS
from tracejury import InputError
from tracejury.core.rubric import Rubric, parse_rubric
from tracejury.core.toml import TomlError


def test_a_pick_all_is_a_family_of_questions_and_is_written_as_one():
    rubric = parse_rubric(KINDS, "kinds")
    assert {name: each.kind for name, each in rubric.written.items()} == {
        "topic": "category",
        "quality": "score",
        "moves": "pick-all",
    }
    assert rubric.expanded(["moves", "topic"]) == [
        *("moves.checks", "moves.guesses", "moves.gives up", "topic")
    ]
    member = rubric.question("moves.gives up")
    assert (member.family, member.label, member.positive) == ("moves", "gives up", ["Yes"])
    assert rubric.examples[0].labels == {
        "quality": "2",
        "moves.checks": "No",
        "moves.guesses": "Yes",
        "moves.gives up": "No",
    }
    assert Rubric.model_validate_json(rubric.content) == rubric
    assert parse_rubric(tomlkit.dumps(rubric.model_dump(exclude_defaults=True)), "kinds") == rubric
    with pytest.raises(InputError, match=r"moves is a pick-all; name one .*moves\.checks"):
        rubric.question("moves")


def test_a_new_label_of_a_pick_all_changes_the_meaning_of_no_other():
    more = KINDS.replace("checks = ", 'plans = "Plans."\nchecks = ', 1)
    before, after = (parse_rubric(text, "kinds").questions for text in (KINDS, more))
    assert after.keys() - before.keys() == {"moves.plans"}
    assert all(after[name].meaning == each.meaning for name, each in before.items())


def test_a_score_has_every_point():
    score = parse_rubric(KINDS, "kinds").question("quality")
    assert score.labels == {"1": "Useless.", "2": "", "3": "", "4": "", "5": "Flawless."}
    spelled = [score.label_spelled(text) for text in (" 4.0", "+2", "4.5", "6", "four")]
    assert spelled == ["4", "2", None, None, None]


def test_a_follow_up_may_wait_for_points_or_for_a_ticked_label():
    later = '[questions.why]\nask = "?"\nreads = "answer"\nscale = [0, 1]\n'
    rubric = parse_rubric(
        f'{KINDS}{later}when = {{ quality = [1, 2], moves = "guesses" }}', "kinds"
    )
    assert rubric.question("why").conditions == {"quality": ["1", "2"], "moves.guesses": ["Yes"]}
    assert Rubric.model_validate_json(rubric.content) == rubric


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('name = "kinds"', 'name = "other"', 'make it "kinds"'),
        ("scale = [1, 5]", "scale = [5, 1]", "must rise"),
        ("scale = [1, 5]", "scale = 5", "as in [1, 10]"),
        ("scale = [1, 5]", "scale = [1, 5]]", "not valid TOML"),
        ("scale = [1, 5]", "scales = [1, 5]", 'did you mean "scale"'),
        ("scale = [1, 5]", "positive = [5]\nscale = [1, 5]", "a score has no positive"),
        ("scale = [1, 5]", 'windows = "mean"\nscale = [1, 5]', '"highest" or "lowest"'),
        ('5 = "Flawless."', '6 = "Flawless."', "no point of the scale 1 to 5"),
        ("labels = { maths", 'labels = ["maths", "code"] # ', "give each label a definition"),
        ('choose = "any"', 'choose = "all"', "'one' or 'any'"),
        ('choose = "any"', "choose = true", "'one' or 'any'"),
        ('choose = "any"', 'statement = "x"\nchoose = "any"', "statements = {"),
        ('choose = "any"', 'when = { topic = "law" }\nchoose = "any"', "not a label of topic"),
        ('guesses = "', '"a=b" = "', "letters, digits"),
        ('ask = "What is it about?"', 'ask = " "', "write the question"),
        ('ask = "What is it about?"', 'positive = []\nask = "?"', "leave it out"),
        ('ask = "What is it about?"', 'windows = ["code"]\nask = "?"', "must list every label"),
        ('[questions.topic]\nask = "What is it about?"', "[questions.topic]", "ask: this key is"),
        ("quality = 2", "quality = 9", '"9" is not a label of quality'),
        ('["guesses"]', '["guess"]', '"guess" is not a label of moves'),
    ],
)
def test_a_mistake_has_its_line_and_its_fix(old, new, said, newline):
    with pytest.raises(TomlError) as caught:
        parse_rubric(KINDS.replace(old, new).replace("\n", newline), "kinds")
    line = KINDS[: KINDS.index(old)].count("\n") + 1
    assert caught.value.line == line
    assert said in caught.value.problem
    assert str(caught.value).startswith(f"rubrics/kinds.toml line {line}: ")
