"""A tokenizer's reading of texts, at a cost that follows the part that a model reads."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain

from tokenizers import Tokenizer, normalizers, pre_tokenizers

from sin.encoders.words import WordCache

_CHARS_A_TOKEN = 2  # at the first try, and then twice as many each time
_SETTLED = 200  # tokens before a cut, beyond which cutting a word changes none
_JUDGED_CHARS = 2000
_UNKNOWN = ("[UNK]", "<unk>")


def token_ids(tokenizer: Tokenizer, texts: Sequence[str], most: int) -> list[list[int]]:
    """Of a text with more than `most` tokens, somewhat more than that many."""
    found: dict[int, list[int]] = {}
    rows, chars = list(range(len(texts))), 2 * _CHARS_A_TOKEN * most
    while rows:
        starts = [texts[row][:chars] for row in rows]
        encoded = tokenizer.encode_batch_fast(starts, add_special_tokens=False)
        found.update((row, x.ids[: most + _SETTLED]) for row, x in zip(rows, encoded, strict=True))
        rows = [x for x in rows if len(texts[x]) > chars and len(found[x]) < most + _SETTLED]
        chars *= 2
    return list(found.values())


def quick_token_ids(tokenizer: Tokenizer, most: int) -> Callable[[Sequence[str]], list[list[int]]]:
    """As `token_ids`. BERT's tokenizer reads each word alone, so a word is read only once."""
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
    """For each id, whether it is a word or a piece of one, and not a letter or a marker."""
    tokens = (tokenizer.id_to_token(x) or "" for x in range(tokenizer.get_vocab_size()))
    return [len(x.lstrip("#▁")) > 1 and x[0] not in "[<" for x in tokens]


def mostly_known(tokenizer: Tokenizer, text: str) -> bool:
    """By its characters. Unknown emoji do not count against a text that has known words."""
    if (text := text[:_JUDGED_CHARS]).isascii():
        return True
    unknown = unknown_ids(tokenizer)
    encoded = tokenizer.encode(text, add_special_tokens=False)
    spans = (span for x, span in zip(encoded.ids, encoded.offsets, strict=True) if x in unknown)
    if not (lost := "".join(text[start:end] for start, end in spans)):
        return True
    return sum(map(str.isalnum, lost)) < sum(map(str.isalnum, text)) / 2
