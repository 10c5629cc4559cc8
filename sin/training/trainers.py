"""Training each kind of model from a plan. `sin.models.kinds` names these functions."""

import numpy as np

from sin.data.benchmarks import sample_of
from sin.data.splits import split_labels
from sin.device import pick_device
from sin.encoders import load_encoder
from sin.folder import Config
from sin.model import Model
from sin.models.mgimn.model import MatchingModel
from sin.models.mgimn.training import check_single_label, train_matcher
from sin.progress import Track
from sin.training.corpus import trainable
from sin.training.general.pipeline import train_general
from sin.training.pipeline import check_enough, metatrain
from sin.training.plan import TrainingPlan


def train_sin(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    split, recipe, seed = plan.split, plan.recipe, plan.seed
    if (general := plan.general) and (store := plan.store):
        data = {x: sample_of(x, store, general.items, test_items=False) for x in general.domains}
        return train_general(data, load_encoder(source, pick_device(device)), general, seed, track)
    past = [plan.domains[0].with_labels(split.past)] if split else plan.domains
    return metatrain(
        past, split=split, recipe=recipe, encoder=source, seed=seed, device=device, track=track
    )


def train_mgimn(plan: TrainingPlan, method: str, source: str, device: str, track: Track) -> Model:
    encoder = load_encoder(source, pick_device(device), compiled=False)
    domains = plan.domains
    if plan.recipe.domains:  # of data with several labels an item, the items that have one
        domains = [x.with_items(np.flatnonzero(x.truth.sum(1) == 1)) for x in domains]
    for domain in domains:
        check_single_label(domain, plan.name)
    domains = [trainable(domain, encoder) for domain in domains]
    if plan.split:
        parts = [(plan.split.past, plan.split.validation)]
    else:
        check_enough(domains)
        splits = [split_labels(plan.name, domain, plan.seed) for domain in domains]
        parts = [(split.past + split.new, split.validation) for split in splits]
    past, validation = (
        [domain.with_labels(names) for domain, names in zip(domains, side, strict=True)]
        for side in zip(*parts, strict=True)
    )
    matcher = train_matcher(method, encoder, past, validation, plan.regimen, plan.seed, track)
    served = plan.split.past if plan.split else domains[0].labels
    config = Config.model_validate(
        {
            "method": method,
            "encoder": encoder.source,
            "encoder_digest": encoder.digest,
            "features": None,
            "past_labels": served if plan.recipe.serve_past else [],
            "split": plan.split,
            "trained_on": plan.recipe.domains,
        }
    )
    return MatchingModel.of(config, matcher, encoder, domains, plan.seed)
