"""The first text bundles kept a list of words, which they found with Python's ``str.lower`` and ``re``."""

import json

from trainables.upgrade.stored import Read

_FINAL_SIGMA = r"\p{Cased}\p{Case_Ignorable}*\K\x{3A3}(?!\p{Case_Ignorable}*\p{Cased})"
_WORD_OR_MARK = r"[\p{L}\p{N}_]+|[^\s\x1c-\x1f]"


def upgrade_bundle(read: Read) -> dict[str, bytes]:
    """The same tokenizer, as a file of the ``tokenizers`` library."""
    if not (content := read("tokenizer/words.json")):
        return {}
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    words = ["[PAD]", "[UNK]", *json.loads(content)]
    # Half of a surrogate pair could be a word. Escaped, it keeps its number and matches nothing.
    numbers = {word.encode(errors="backslashreplace").decode(): number for number, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordLevel(numbers, "[UNK]"))
    final_sigma = normalizers.Replace(Regex(_FINAL_SIGMA), "\u03c2")
    tokenizer.normalizer = normalizers.Sequence([final_sigma, normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD_OR_MARK), "removed", invert=True)
    return {"tokenizer/vocabulary.json": tokenizer.to_str().encode()}
