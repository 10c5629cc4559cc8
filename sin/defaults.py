"""The encoders that are used unless the user names another. Importing this costs nothing."""

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"  # which MGIMN fine-tunes

STATIC = "static:"  # before an encoder's name: its vectors of single tokens, added up
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Each one's commit on the model hub, and its digest there.
PINNED_ENCODERS = {
    DEFAULT_ENCODER: (
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "8a865cd655e02224600f691bddc88bd5fa73429999cb4abcbd3e1c4afcee1077",
    ),
    BERT_TINY: (
        "30b0a37ccaaa32f332884b96992754e246e48c5f",
        "cde6e6120471c9df61a515145321f06d7d34d3cc45199297b0a548119fe40a5e",
    ),
    _MULTILINGUAL: (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        "a6ec3820f0408bb4d39e8a4af81630fafcc6d1410844cce344dd77b85613f8b3",
    ),
}

# The models in the package, each with its encoder.
BUILTIN_ENCODERS = {
    "builtin": DEFAULT_ENCODER,
    "builtin-fast": STATIC + DEFAULT_ENCODER,
    "builtin-multilingual": _MULTILINGUAL,
}
