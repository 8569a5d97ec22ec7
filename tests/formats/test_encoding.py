import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracejury import InputError
from tracejury.formats import files
from tracejury.formats.files import decoded, open_bytes

WORDS = [
    *("Yes", "café", "It’s “fine” — ok…", "€5", "✓", "±3°", "a→b ≤ c ∑ x²", "🙂", "└──┘", "漢字"),
    *("Привет", "مرحبا", "\x1b[31mred\x1b[0m", "a\x00b", '<meta charset="windows-1252">'),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "file.csv"

    def read(content):
        path.write_bytes(content)
        with open_bytes(path) as stream:
            return decoded(path, stream).read()

    return read


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@given(words=st.lists(st.sampled_from(WORDS), max_size=3), times=st.sampled_from([1, 2, 300]))
def test_unicode_reads_exactly_however_odd_it_looks(read, saved_as, words, times):
    text = "id,answer\r\n" + "".join(f"{n},{word}\r\n" for n, word in enumerate(words * times))
    assert read(text.encode(saved_as)) == text


@pytest.mark.parametrize("gibberish", ["é", "\u200b", "\x7f", "\ue000", "ǅ漢ж⊕ݐ한"])
@pytest.mark.parametrize("times", [30, 31, 5000])
def test_a_steered_models_gibberish_is_still_utf8(read, gibberish, times):
    text = f'{{"prompt": "{gibberish * times}"}}\n'
    assert read(text.encode()) == text


@pytest.mark.parametrize("cell", ["€5", "£", "é", "don’t"])
@pytest.mark.parametrize("rows", [1, 2, 3, 10])
def test_a_small_windows_file_is_not_taken_for_utf16(read, cell, rows):
    text = "id,answer\n" + "".join(f"{n},{cell}\n" for n in range(rows))
    assert read(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("2,the café’s".encode("cp1252"), "2,the café’s"),
        ("2,café".encode("mac-roman"), "2,cafŽ"),
        ("2,café\n".encode() + "3,café".encode("cp1252"), "2,cafÃ©"),
        (f"2,{'long ' * 99}café".encode("cp1252"), f"g {'long ' * 7}café"),
    ],
    ids=["right", "Mac Roman", "mixed", "far into the line"],
)
def test_anything_but_unicode_warns_with_a_line_as_it_was_read(read, caplog, content, shown):
    assert shown in read(b"id,answer\n1,plain\n" + content)
    (warning,) = caplog.messages
    assert "read as Windows-1252" in warning
    assert f'line 3 is not meant to read "{shown}"' in warning


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16"])
def test_the_sample_of_a_large_file_cuts_no_character(read, monkeypatch, caplog, saved_as):
    text = "id,answer\n" + "1,é漢🙂🙂 a\n" * 50
    for size in range(200, 280, 4):
        monkeypatch.setattr(files, "_SAMPLE", size)
        assert read(text.encode(saved_as)) == text
    assert caplog.messages == []


def test_another_encoding_after_the_sample_is_refused_with_its_line(read, monkeypatch):
    monkeypatch.setattr(files, "_SAMPLE", 200)
    with pytest.raises(InputError, match="line 101: the encoding"):
        read("1,café\n".encode() * 100 + "2,café\n".encode("cp1252"))
