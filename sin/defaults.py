"""The encoders that are used unless the user names another. Importing this costs nothing."""

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BERT_TINY = "google/bert_uncased_L-2_H-128_A-2"  # which MGIMN fine-tunes

_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# The models in the package. A numbered one keeps its fingerprint and its scores for good.
BUILTIN_ENCODERS = {
    "builtin": DEFAULT_ENCODER,
    "builtin-multilingual": _MULTILINGUAL,
    "builtin-1": DEFAULT_ENCODER,
    "builtin-multilingual-1": _MULTILINGUAL,
}
SAME_MODEL = {"builtin-multilingual": "builtin-multilingual-1"}
