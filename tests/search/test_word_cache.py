import hashlib

import numpy as np
import pytest

import tracejury as tj
from tests.support.labelled import Labelled, yes_no
from tests.support.wordy import wordy
from tracejury.annotate.labels import predictions
from tracejury.core import reading
from tracejury.core.reading import ReadText
from tracejury.core.records import EVERYTHING, Selection, Trace
from tracejury.core.steps import Step
from tracejury.search import word_cache
from tracejury.search.word_cache import Reading, split_texts
from tracejury.stats.text_features import features_of, features_of_hashed, joined

TEXTS = [
    "I can't help. Dr. Lee won’t, e.g. in the U.S. today!\n\n1. First\n2. Second",
    "ΟΔΟΣ\u2003café. 这是测试。`a.b()` costs $3.50\x1cnow",
    '"..."',
    " ",
    "word " * 60,
]


def add(workspace, texts, name="main"):
    traces = (Trace(set=name, id=str(n), prompt="Hi", answer=x) for n, x in enumerate(texts))
    with workspace.store.operations.record("import traces"):
        workspace.store.traces.add(traces)


def readings(workspace, tokens=None):
    traces = workspace.store.traces
    stored = traces.read(row.key for row in traces.rows(EVERYTHING))
    return [Reading(trace.key, ReadText(trace, "answer", tokens)) for trace in stored]


def arrays(features):
    matrices = (features.whole, features.short, features.sentences)
    each = [array for rows in matrices for array in (rows.indptr, rows.indices, rows.data)]
    return [array.tolist() for array in (*each, features.owner)]


def assert_as_if_made_anew(workspace, some):
    texts = [text for chunk in split_texts(workspace, some) for text in chunk]
    assert [text.sentences() for text in texts] == [read.sentences() for _, read in some]
    anew = features_of([read.text[a:b] for a, b in read.sentences()] for _, read in some)
    assert arrays(features_of_hashed([text.hashed for text in texts])) == arrays(anew)


def file_of(workspace):
    return workspace.artifacts / "index" / word_cache.FILE


@pytest.fixture
def split(monkeypatch):
    """The texts that are split from now on."""
    texts, sentences = [], reading.sentences
    monkeypatch.setattr(reading, "sentences", lambda text: texts.append(text) or sentences(text))
    return texts


def test_the_features_are_those_that_saved_judges_and_kept_words_rest_on(workspace):
    """A change here needs another `word_cache.FILE`, and another format of learned judges."""
    add(workspace, TEXTS)
    (texts,) = split_texts(workspace, readings(workspace))
    found = arrays(features_of_hashed([text.hashed for text in texts]))
    assert hashlib.sha256(repr(found).encode()).hexdigest()[:16] == "d0c98da584984971"


def test_a_text_is_split_once_whichever_trace_has_it(workspace, split):
    add(workspace, TEXTS)
    list(split_texts(workspace, readings(workspace)))
    add(workspace, [*TEXTS, "Another one."], "later")
    list(split_texts(workspace, readings(workspace)))
    list(split_texts(workspace, readings(workspace)))
    assert split == [*TEXTS, "Another one."]
    assert_as_if_made_anew(workspace, readings(workspace))


def test_each_way_to_read_a_trace_has_its_own_words(workspace):
    code = ["```\nOne.", "Two.\n```"]
    steps = (Step("user", "message", "Hi"), *(Step("model", "message", each) for each in code))
    workspace.store.traces.add([Trace(set="steps", id="a", prompt="Hi", episode=steps)])
    add(workspace, ["\n\n".join(code), *TEXTS])
    for tokens in (None, 4, None):
        assert_as_if_made_anew(workspace, readings(workspace, tokens))


def test_after_an_undo_other_text_under_the_same_id_and_a_redo(workspace):
    add(workspace, TEXTS)
    assert_as_if_made_anew(workspace, readings(workspace))
    tj.undo(workspace)
    add(workspace, TEXTS[::-1])
    assert_as_if_made_anew(workspace, readings(workspace))
    tj.undo(workspace)
    tj.redo(workspace, 1)
    assert_as_if_made_anew(workspace, readings(workspace))


def test_erasing_leaves_no_words_also_of_a_trace_that_was_being_read(workspace):
    add(workspace, TEXTS)
    before = readings(workspace)
    list(split_texts(workspace, before))
    assert file_of(workspace).exists()
    tj.erase(workspace, Selection.of("main", id="0"), yes=True)
    assert not file_of(workspace).exists()
    (texts,) = split_texts(workspace, before)
    kept = file_of(workspace).read_bytes()
    assert texts[0].hashed.words not in kept
    assert texts[1].hashed.words in kept


def test_a_damaged_file_is_begun_again(workspace, split):
    add(workspace, TEXTS)
    list(split_texts(workspace, readings(workspace)))
    file_of(workspace).write_bytes(b"no database" * 100)
    for _ in range(2):
        assert_as_if_made_anew(workspace, readings(workspace))
    split.clear()
    list(split_texts(workspace, readings(workspace)))
    assert not split


def test_where_nothing_can_be_kept_the_work_goes_on(workspace):
    add(workspace, TEXTS)
    (workspace.artifacts / "index").write_text("in the folder's place")
    assert_as_if_made_anew(workspace, readings(workspace))


@pytest.mark.parametrize("most", [0, 300, 10**6])
def test_features_come_in_parts_by_size_whatever_fits_in_memory(workspace, monkeypatch, most):
    monkeypatch.setattr(word_cache, "_CHARACTERS_AT_ONCE", 250)
    monkeypatch.setattr(predictions, "_MOST_ENTRIES_KEPT", most)
    add(workspace, [*TEXTS, *(f"Number {n}. It goes on." for n in range(9))])
    question = workspace.rubric("refusal").rubric.questions["refused"]
    texts, keys = predictions.Texts(workspace, question), np.arange(1, 15)
    assert [len(part) for part in texts.features(keys)] == [3, 2, 3, 3, 3]
    every = joined(texts.features(keys))
    texts.keep(keys[1:])
    for places in (np.arange(14), np.arange(1, 14), np.array([2, 7, 13])):
        assert arrays(joined(texts.features(keys[places]))) == arrays(every.take(places))


def test_a_learned_judge_uses_the_kept_words_and_says_the_same_of_a_trace_alone(workspace, split):
    rng = np.random.default_rng(0)
    truth = rng.random(150) < 0.3
    study, texts = Labelled(workspace), wordy(rng, truth)
    study.traces(150, answer=texts.__getitem__, prompt="Task {}.".format)
    study.judge("strong", yes_no(truth))
    tj.learn(workspace, "refusal", "refused", reference="strong")
    split.clear()
    tj.judge_traces(workspace, "refusal", ["learned:refused"])
    assert not split

    tj.export_judge(workspace, "refusal", "learned:refused", workspace.path / "taken")
    alone = tj.load_judge(workspace.path / "taken")
    rater = workspace.store.raters.named("learned:refused")
    for trace in workspace.store.traces.read(range(1, 151, 10)):
        (label,) = (x for x in workspace.store.labels.history(trace.key) if x.rater == rater.key)
        said = alone({"prompt": trace.prompt, "answer": trace.answer})["refused"]
        assert said.probability == label.verdict.probability
