"""The matchers of one label split, each trained when it is first asked for, and then kept."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from sin.data.splits import LabelSplit
from sin.defaults import BERT_TINY, DEFAULT_ENCODER
from sin.encoders import load_encoder
from sin.evaluation.methods.choosing import Matched, Retrieved, by_encoder, by_words
from sin.evaluation.methods.names import RTC
from sin.evaluation.model_cache import cache_key
from sin.evaluation.pool import Pool
from sin.evaluation.protocols import arrivals
from sin.evaluation.scores import Method
from sin.folder import check_writable, stored
from sin.model import Model
from sin.models.mgimn.matcher import BACKGROUND, FROZEN, Matcher
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.training import Regimen, train_matcher
from sin.progress import Track

log = logging.getLogger(__name__)

_TRAINING_CODE = ("encoders/*.py", "models/mgimn/*.py")


@dataclass
class Matchers:
    """`model`, if it is a matcher, is used in place of training its method."""

    pool: Pool
    split: LabelSplit
    encoder: str | None
    device: torch.device
    model: Model | None
    cache: Path
    regimen: Regimen
    track: Track
    _trained: dict[str, Matcher] = field(default_factory=dict)

    def method(self, name: str) -> Method:
        matcher, contents = self._matcher("mgimn" if name in RTC else name), self.pool.data.contents
        if name not in (*RTC, FROZEN):
            return Matched(matcher, contents)
        if isinstance(self.model, MatchingModel) and matcher is self.model.matcher:
            background = self.model.tensors["background"]
        else:
            sample = [contents[row] for row in arrivals(self.pool, self.split.seed)[:BACKGROUND]]
            background = matcher.embed_texts(sample)
        if name == "rtc-encoder":
            untuned = load_encoder(matcher.encoder.source, self.device, compiled=False)
            return Retrieved(matcher, contents, background, by_encoder(Matcher("proto", untuned)))
        return Retrieved(matcher, contents, background, by_words if name == "rtc-bm25" else None)

    def _matcher(self, method: str) -> Matcher:
        if isinstance(self.model, MatchingModel) and self.model.config.method == method:
            return self.model.matcher
        if method not in self._trained:
            self._trained[method] = self._load_or_train(method)
        return self._trained[method]

    def _load_or_train(self, method: str) -> Matcher:
        source = self.encoder or (DEFAULT_ENCODER if method == FROZEN else BERT_TINY)
        encoder, split = load_encoder(source, self.device, compiled=False), self.split
        train = self.pool.data.with_items(self.pool.teachers)
        facts = method, split, self.regimen, encoder.digest
        path = self.cache / f"{method}-{cache_key(train, facts, _TRAINING_CODE)}.safetensors"
        if path.exists():
            log.info("Split %d: using %s", split.seed, path)
        else:
            check_writable(self.cache / method)
            past, validation = ([train.with_labels(x)] for x in (split.past, split.validation))
            trained = train_matcher(
                method, encoder, past, validation, self.regimen, split.seed, self.track
            )
            save_file(stored(trained.state_dict()), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
        matcher = Matcher(method, encoder)
        matcher.load_state_dict(load_file(path))
        return matcher.requires_grad_(False)
