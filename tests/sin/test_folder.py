import json
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save_file

from sin import SinError, Tagger
from sin.defaults import DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders.hub import EncoderFiles
from sin.models.loading import load_model
from tests import world


@pytest.fixture
def folder(feature_folder, tmp_path):
    return shutil.copytree(feature_folder, tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(path, name, change):
    tensors = {key: value.clone() for key, value in load_file(path).items()}
    tensors[name] = change(tensors[name])
    save_file(tensors, path)


def test_a_folder_is_json_and_safetensors(folder):
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "weights.safetensors"]
    assert json.loads((folder / "config.json").read_text())["format"] == 4


@pytest.mark.parametrize(
    "name", ["background", "classifier.output.bias", "learner.fit.step.log_size"]
)
def test_the_fingerprint_covers_the_weights_and_the_background(folder, feature_model, name):
    edit_weights(folder / "weights.safetensors", name, lambda value: value * 0.5)
    assert load_model(folder).fingerprint != feature_model.fingerprint


def test_another_encoder_of_the_same_width_is_refused(folder, feature_model, tmp_path):
    encoder = shutil.copytree(EncoderFiles.find(DEFAULT_ENCODER).folder, tmp_path / "encoder")
    edit_config(folder, encoder=str(encoder))
    assert load_model(folder).fingerprint == feature_model.fingerprint

    edit_weights(encoder / "model.safetensors", "embeddings.LayerNorm.bias", lambda b: b + 0.1)
    with pytest.raises(SinError, match=r"have changed.*calibrate or train it again"):
        load_model(folder)


DAMAGE = {
    "no model in": lambda f: (f / "config.json").unlink(),
    "has format 6.*upgrade": lambda f: edit_config(f, format=6),
    "has format 2.*train the model again": lambda f: edit_config(f, format=2),
    "damaged .Expecting": lambda f: (f / "config.json").write_text("{"),
    "damaged": lambda f: (f / "weights.safetensors").write_bytes(b"\x80\x04pickle"),
    "not finite": lambda f: edit_weights(f / "weights.safetensors", "background", lambda b: b / 0),
    "do not fit": lambda f: edit_weights(
        f / "weights.safetensors", "extractor.past_bias", lambda b: b[:3]
    ),
    "do not fit the": lambda f: edit_config(f, features=7),
    "do not fit the network": lambda f: edit_config(f, past_labels=["one"]),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_bad_folder_is_refused_with_its_cause(folder, reason):
    DAMAGE[reason](folder)
    with pytest.raises(SinError, match=reason):
        load_model(folder)


def test_saving_does_not_overwrite_a_strangers_config(feature_model, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(SinError, match="not a model's"):
        feature_model.save(tmp_path)
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_saved_folder_is_private_and_keeps_the_modes_that_it_is_given(feature_model, tmp_path):
    def modes():
        return [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()]

    Tagger(feature_model).save(tmp_path)
    assert modes() == [0o600] * 3
    for path in tmp_path.iterdir():
        path.chmod(0o644)
    Tagger(feature_model).save(tmp_path)
    assert modes() == [0o644] * 3


@pytest.mark.parametrize("over_another", [False, True])
def test_an_interrupted_save_is_whole_or_refused(feature_model, tmp_path, over_another):
    old, new = Tagger(feature_model, past_labels=False), Tagger(feature_model, past_labels=False)
    old.teach("comet", world.vectors("comet", 3))
    new.teach("violin", world.vectors("violin", 3))
    replace = Path.replace

    def dying(path, target):
        """Stop renaming files for good after some, as a killed process does."""
        if next(renames, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    outcomes = []
    for count in range(5):
        folder, renames = tmp_path / str(count), iter(range(count))
        if over_another:
            old.save(folder)
        with mock.patch.object(Path, "replace", dying), suppress(KeyboardInterrupt):
            new.save(folder)
        try:
            outcomes += Tagger.load(folder).labels or ["no labels"]
        except SinError:
            outcomes.append("refused")
    whole = ["comet", *["refused"] * 3, "violin"]
    assert outcomes == (whole if over_another else [*["refused"] * 3, "violin", "violin"])


def test_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))  # a GPU that works
    assert [pick_device(d).type for d in ("auto", "cpu", "cuda")] == ["cuda", "cpu", "cuda"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(SinError, match="no GPU"):
        pick_device("cuda")
    with pytest.raises(SinError, match="unknown device"):
        pick_device("tpu")
