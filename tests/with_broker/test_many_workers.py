import pytest

from tests import world


def test_a_second_worker_that_joins_later_tags_alike(site):
    site.worker()
    site.send("annotations", *world.examples("comet"))
    site.expect("comet", "live", 5)
    item = world.item("x", "comet", "apple")
    (first,) = site.tags(item)
    assert set(first) == {"comet", "apple"}

    site.worker()
    site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    for partition in range(4):
        assert site.tags(item, partition=partition) == [pytest.approx(first, abs=1e-4)]

    site.send("items", [world.item(f"v{i}", "violin") for i in range(12)])
    site.send("annotations", *({"item_id": f"v{i}", "labels": ["violin"]} for i in range(12)))
    site.expect("violin", "live", 12)
    scores = [site.tags(world.item("y", "violin"), partition=n)[0]["violin"] for n in range(4)]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-4)


def test_the_adapter_in_a_process_of_its_own(site):
    site.worker(roles="tagger,joiner,collector")
    site.send("annotations", *world.examples("comet"))
    site.until(lambda: site.receipt("comet").get("adapting"))
    assert site.receipt("comet")["state"] == "collecting"
    assert "comet" not in site.tags(world.item("x", "comet"))[0]

    site.worker(roles="adapter")
    site.expect("comet", "live", 5)
    assert "comet" in site.tags(world.item("x", "comet"))[0]
    assert len(site.assignments("tagger")) == 1
