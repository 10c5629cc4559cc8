"""Tokenising no more of a text than a model reads, and telling what a vocabulary covers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

from tokenizers import Tokenizer, normalizers, pre_tokenizers

from sin.encoders.words import WordCache

_CHARS_PER_TOKEN = 2  # at the first try, and then twice as many each time
_CUT_MARGIN = 200  # cutting a text within a word changes no token this far before the cut
_JUDGED_CHARS = 2000
_UNKNOWN = ("[UNK]", "<unk>")


def token_ids(tokenizer: Tokenizer, texts: Sequence[str], most: int) -> list[list[int]]:
    """Tokenise the texts, and stop a little after `most` tokens of each."""
    found: dict[int, list[int]] = {}
    rows, chars = list(range(len(texts))), 2 * _CHARS_PER_TOKEN * most
    while rows:
        starts = [texts[row][:chars] for row in rows]
        encoded = tokenizer.encode_batch_fast(starts, add_special_tokens=False)
        found.update(
            (row, x.ids[: most + _CUT_MARGIN]) for row, x in zip(rows, encoded, strict=True)
        )
        rows = [x for x in rows if len(texts[x]) > chars and len(found[x]) < most + _CUT_MARGIN]
        chars *= 2
    return list(found.values())


def cached_token_ids(tokenizer: Tokenizer, most: int) -> Callable[[Sequence[str]], list[list[int]]]:
    """Return a `token_ids` function that tokenises each word only once, if it can.

    That works for BERT's tokenizer, which reads each word alone.
    """
    whole = partial(token_ids, tokenizer, most=most)
    added = tokenizer.get_added_tokens_decoder().values()
    if not (
        isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and not any(" " in token.content for token in added)
    ):
        return whole
    of_word = WordCache(
        lambda word: tokenizer.encode(word, add_special_tokens=False).ids
    ).__getitem__

    def read(text: str) -> list[int]:
        if len(text) > most:
            return whole([text])[0]
        return [*chain.from_iterable(map(of_word, text.split(" ")))]

    return lambda texts: list(map(read, texts))


def unknown_ids(tokenizer: Tokenizer) -> set[int]:
    return {x for x in map(tokenizer.token_to_id, _UNKNOWN) if x is not None}


def word_flags(tokenizer: Tokenizer) -> list[bool]:
    """Tell for each token id whether it is a word or a piece of one, not a letter or marker."""
    tokens = (tokenizer.id_to_token(x) or "" for x in range(tokenizer.get_vocab_size()))
    return [len(x.lstrip("#▁")) > 1 and x[0] not in "[<" for x in tokens]


def mostly_known(tokenizer: Tokenizer, text: str) -> bool:
    """Tell whether most of a text's letters and digits are in the vocabulary.

    Unknown emoji do not count against a text that has known words.
    """
    if (text := text[:_JUDGED_CHARS]).isascii():
        return True
    unknown = unknown_ids(tokenizer)
    encoded = tokenizer.encode(text, add_special_tokens=False)
    spans = (span for x, span in zip(encoded.ids, encoded.offsets, strict=True) if x in unknown)
    if not (lost := "".join(text[start:end] for start, end in spans)):
        return True
    return sum(map(str.isalnum, lost)) < sum(map(str.isalnum, text)) / 2
