import json
import re

from hypothesis import given
from hypothesis import strategies as st

from trainables.data.texts import Vocabulary
from trainables.upgrade import bundles

LENGTH = 8
TEXTS = st.text("\u03a3\u0391\u03b1\u0130\u4e2d\u0301\u00df\u00b2\U0001f600\x1c\xa0Aa1_.' \n", max_size=20)


def words_of(text):
    return re.findall(r"\w+|\S", text.lower())


@given(TEXTS, TEXTS)
def test_a_list_of_words_gives_the_tokens_that_it_gave(known, other):
    words = list(dict.fromkeys(["\ud83d", *words_of(known)]))
    (content,) = bundles.upgrade_vocabulary({"tokenizer/words.json": json.dumps(words).encode()}.get).values()
    expected = [words.index(word) + 2 if word in words else 1 for word in words_of(known + other)]
    assert Vocabulary(content.decode(), LENGTH)([known + other]).tolist() == [(expected + [0] * LENGTH)[:LENGTH]]
