from tests import world

TOKEN = "a-secret-of-enough-length"


def test_a_backfill_outlives_its_worker_and_runs_beside_live_items(site):
    features = [world.vector(subject) for subject in ("comet", "apple")]
    items = [{"id": f"i{n}", "features": features[n % 2]} for n in range(20_000)]
    for partition in range(4):  # before the group starts, so that only a backfill tags them
        own = items[partition::4]
        site.send("items", *(own[n : n + 5] for n in range(0, len(own), 5)), partition=partition)
    workers = [site.worker(False, start="latest", web_token=TOKEN) for _ in range(2)]
    for worker in workers:
        site.until(worker.health)
    site.send("annotations", *world.examples("comet"))
    site.expect("comet", "live", 5)
    site.until(lambda: sorted(map(len, site.assignments("backfiller"))) == [0, 1])

    def call(worker, body=None, authorization=f"Bearer {TOKEN}"):
        headers = {"Authorization": authorization, "Host": "sin.example"}
        return worker.api("backfills", body, headers=headers)

    for wrong in ("", f"Bearer {TOKEN}x", TOKEN):
        assert call(workers[0], {"offset": 0}, wrong)[0] == 401
    # Backfills wait while another model has a label that this one lacks.
    foreign = site.read("heads")[-1] | {"model": "other", "label_id": "violin"}
    site.send("heads", foreign, key=f"other/violin/{foreign['offset']}".encode())
    _, started = call(workers[0], {"labels": ["comet"], "offset": 0})
    _, unwanted = call(workers[0], {"since": "1h"})
    assert site.cli("backfill", "cancel", unwanted["id"], "--json").rows[0]["state"] == "cancelled"

    def progress():
        return [task for task in site.read("tasks") if task.get("id") == started["id"]][-1]["items"]

    assert not site.records("predictions")
    site.send("annotations", *world.examples("violin"))
    site.until(lambda: site.records("predictions"))
    site.send("items", world.item("live", "comet"))
    site.until(lambda: any(record.key == b"live" for record in site.records("predictions")))
    site.stop(*workers)
    assert not any(TOKEN in worker.log.read_text() for worker in workers)
    assert 0 < progress() < len(items)

    worker = site.worker(web_token=TOKEN)
    site.until(lambda: [x["state"] for x in call(worker)[1]] == ["cancelled", "done"])
    marked = [p for p in site.read("predictions") if "backfill" in p]
    assert {p["backfill"]["id"] for p in marked} == {started["id"]}
    assert sorted(p["id"] for p in marked) == sorted(item["id"] for item in items)
    assert {p["id"] for p in marked if p["tags"]} == {item["id"] for item in items[::2]}
