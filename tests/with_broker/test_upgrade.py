"""Rolling to another model and back, while items flow."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sin.calibration import calibrate
from tests import world
from tests.with_broker.site import scores_of


def one_of_each(subjects):
    """For `flowing`. The list may grow."""
    return lambda n: [world.item(f"{x}/{n}", x, seed=0) for x in subjects]


@contextmanager
def flowing(site, items_of, every=0.05):
    """Sends `items_of(n)` for n = 0, 1, and so on."""
    stop, sent = threading.Event(), []

    def send():
        for n in itertools.count():
            site.send("items", items := items_of(n), partition=n % 4)
            sent.extend(item["id"] for item in items)
            if stop.wait(every):
                return

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield sent
        finally:
            stop.set()
    sending.result()


def test_no_label_is_missing_during_an_upgrade_or_its_rollback(site, feature_model, tmp_path):
    model = calibrate(feature_model, (content for content, _ in world.training_rows(300)))
    model.save(tmp_path / "next")
    old, new, subjects = feature_model.fingerprint, model.fingerprint, ["comet", "apple"]

    def tagging(fingerprint, since):
        return any(p["model"] == fingerprint for p in site.read("predictions")[since:])

    def models():
        return {x.pop("model"): x for x in site.cli("models", "list", "--json").rows[0]}

    first = site.worker()
    site.send("annotations", *world.examples("comet"), *world.examples("glacier"))
    site.expect("comet", "live", 5)
    site.expect("glacier", "live", 5)
    assert site.cli("labels", "set", "comet", "--threshold", 0.2).status == 0
    with flowing(site, one_of_each(subjects)) as sent:
        varied = [world.item(f"{x}/v{n}", x) for n in range(30) for x in subjects]
        site.send("items", *varied)
        sent += [x["id"] for x in site.predictions([item["id"] for item in varied])]
        second = site.worker(model=tmp_path / "next")
        site.until(lambda: tagging(new, 0))
        assert "Carrying the threshold of 'comet' over" in second.log.read_text()
        (carried,) = (x["thresholds"]["comet"][1] for x in site.read("heads") if "thresholds" in x)
        heads = (x for x in site.read("heads") if (x["model"], x.get("label_id")) == (new, "comet"))
        assert {x["head"]["threshold"] for x in heads} == {carried}  # from its first head on
        assert site.receipt("comet")["threshold"] == 0.2  # while the old model tags
        assert site.cli("models", "prune", old).refused("stop its workers")
        first.stop()

        # The old model misses all this, and must catch up before it tags again.
        site.send("annotations", *world.examples("violin"), *world.examples("comet", 1, 5))
        assert site.cli("labels", "retire", "glacier").status == 0
        site.expect("violin", "live", 5)
        subjects += ["violin", "glacier"]
        assert models()[old] == {"running": False, "labels": 2, "behind": 3, "unusable": 0}
        seen = len(site.read("predictions"))
        site.worker()
        site.until(lambda: tagging(old, seen))
        second.stop()

    for prediction in site.predictions(sent):
        subject = prediction["id"].partition("/")[0]
        assert (subject in scores_of(prediction)) == (subject != "glacier"), prediction
    assert sorted(p["id"] for p in site.read("predictions")) == sorted(sent)  # and none twice
    assert site.cli("models", "prune", new, "--json").rows[0]["deleted"] >= 3
    assert models() == {old: {"running": True, "labels": 2, "behind": 0, "unusable": 0}}

    # A model for text can read none of the examples. It says so, and they are kept.
    site.stop(site.workers[-1])
    worker = site.worker(model="builtin")
    site.until(lambda: site.receipt("comet").get("unusable") == 6)
    assert site.receipt("comet")["state"] == "collecting"
    site.until(lambda: "'comet' has 6 examples" in worker.log.read_text())
    assert len(worker.ask("label", label="comet")["positives"]) == 6
