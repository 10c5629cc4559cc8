"""Pins a release: `python -m tests.released.pin CHECKOUT` has its code write a folder here.

It needs Java. Models that the folder holds already are kept.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from transformers import BertConfig, BertModel

import sin
from sin.calibration import calibrate
from sin.data.splits import LabelSplit
from sin.progress import untracked
from sin.training.pipeline import metatrain
from sin.training.plan import TrainingPlan
from streamer.broker.kafka import run_kafka
from streamer.settings import load_settings
from tests import world
from tests.released import names, surface
from tests.released.recording import ITEMS, record
from tests.released.stored import STREAMS, Release, outcome
from tests.with_broker.site import Site


def write(path, entries):
    """An entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_encoder(folder):
    """A BERT with random weights, which knows the words of the test world."""
    words = re.findall(r"\w+|[?,]", " ".join(world.FORMS + world.PAST + world.NEW).lower())
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(words))]
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 32}
    config = BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, num_attention_heads=2)
    config.update(sizes)
    torch.manual_seed(0)
    BertModel(config, add_pooling_layer=False).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")


def write_models(folder):
    if not (encoder := folder / "encoder").exists():
        write_encoder(encoder)
    past, texts = world.PAST[:16], [row["text"] for row in world.text_rows()]
    split = LabelSplit(data="toy", seed=0, past=past[:12], validation=past[12:], new=world.NEW)
    plan = TrainingPlan("toy", [world.text_data(past)], split, world.QUICK, 0, world.BRIEF)
    domains = [world.text_data(world.PAST[:12]), world.text_data(world.PAST[12:])]
    recipe = replace(world.QUICK, serve_past=False, domains=("one", "two"))

    def by(method):
        return lambda: plan.train(method, str(encoder), "cpu", untracked)

    def any_domain():
        return metatrain(domains, recipe=recipe, encoder=str(encoder), device="cpu")

    trainers = {"features": world.train, "text": by("sin"), "any-domain": any_domain}
    trainers |= {"calibrated": lambda: calibrate(any_domain(), texts[::3])}
    trainers |= {method: by(method) for method in ("mgimn", "mgimn-frozen")}
    for name, train in trainers.items():
        if not (config := folder / "models" / name / "config.json").exists():
            train().save(config.parent)
            config.write_text(config.read_text().replace(str(encoder), encoder.name))


def write_scores(release, scratch):
    taught = {}
    for kind, item in ITEMS.items():
        lessons = {x: [[item(x, n) for n in range(3)], []] for x in ("violin", "glacier")}
        lessons["comet"] = [[item("comet", n) for n in range(5)], [item("violin", 5)]]
        lessons["apple"] = [[item("apple", 0)], [item("comet", 5)]]  # a past label
        items = [item(x, 9) for x in ("comet", "violin", "apple", "bridge", "pepper")]
        taught[kind] = {"lessons": lessons, "items": items}
    write(release.folder / "taught.json", taught)
    models = [x.name for x in sorted((release.folder / "models").iterdir())]
    cases = [(name, False) for name in (*models, "builtin", "builtin-multilingual")]
    cases += [(name, True) for name in ("features", "text", "calibrated", "builtin")]
    scores = {
        name + " exclusive" * exclusive: outcome(
            release.model(name, scratch), exclusive, **taught.get(name, taught["text"])
        )
        for name, exclusive in cases
    }
    write(release.folder / "scores.json", scores)


def pin(release, scratch):
    release.folder.mkdir(exist_ok=True)
    found = surface.outside_python() | names.look_up(names.defined())
    write(release.folder / "surface.json", found)
    write_models(release.folder)
    write_scores(release, scratch)
    with run_kafka(load_settings().home, scratch / "kafka") as kafka:
        for stream in STREAMS:
            (folder := release.folder / stream).mkdir(exist_ok=True)
            with ExitStack() as stack:
                model, logs = release.model(stream, scratch), Path(tempfile.mkdtemp(dir=scratch))
                site = Site(stack, kafka.address, f"{release}-{stream}", logs, model)
                write(folder / "seen.json", record(site, release, stream))


def main(checkout):
    here = Path(__file__).resolve()
    if Path(sin.__file__).resolve().parents[1] != checkout:
        # The product and the tests' world are then the checkout's, here and in the workers.
        paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(here.parents[2])])}
        command = [sys.executable, here, checkout]
        sys.exit(subprocess.run(command, cwd=checkout, env=os.environ | paths).returncode)
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=checkout)
    with tempfile.TemporaryDirectory() as scratch:
        pin(Release(here.with_name(commit.decode().strip())), Path(scratch))


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    if not (checkout / "sin").is_dir():
        sys.exit(f"{checkout} is not a checkout of sin-streamer")
    main(checkout)
