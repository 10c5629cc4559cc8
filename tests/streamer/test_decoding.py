import base64
import json
from types import SimpleNamespace

from streamer.agents.intake import read_annotations
from streamer.agents.joiner.window import Joiner
from streamer.agents.tagger.items import Arrival, read_items
from streamer.ledger.ledger import Ledger
from tests import world
from topics import limits
from topics.messages import Prediction, ScoredLabel
from topics.records import JoinBatch, pack_for_join


def records(*values):
    def raw(value):
        return json.dumps(value, ensure_ascii=False).encode()

    return [
        SimpleNamespace(
            topic="t",
            partition=0,
            offset=offset,
            timestamp=1000 + offset,
            headers=[],
            key=None,
            value=value if value is None or isinstance(value, bytes) else raw(value),
        )
        for offset, value in enumerate(values)
    ]


def packed(arrivals, notes, partitions):
    encoded = ((item_id, entry.encode()) for item_id, entry in notes)
    sides = {"items": map(Arrival.for_join, arrivals), "annotations": encoded}
    return [
        (partition, JoinBatch.decode(record))
        for side, entries in sides.items()
        for partition, record in pack_for_join(side, entries, partitions, 0)
    ]


def test_a_flood_of_bad_elements_shares_dead_letters_and_harms_no_good_one(feature_model):
    flood = [*[{"id": "no content"}, 0] * 300, world.item("good")]
    arrivals, dead = read_items(records(flood), feature_model)
    assert ([x.item.id for x in arrivals], len(dead)) == (["good"], 201)
    assert json.loads(base64.b64decode(dead[-1].payload_b64)) == flood[200:-1]


def test_an_item_is_read_alike_whatever_its_neighbours_are(feature_model):
    deep = b'"ignored": ' + b"[" * 300 + b"]" * 300
    item = json.dumps(world.item(7) | {"meta": [1], "ignored": 0}).encode()
    for good in item, item.replace(b'"ignored": 0', deep):
        (alone,), _ = read_items(records(good), feature_model)
        (beside,), (letter,) = read_items(records(b"[%b, [%b]]" % (good, item)), feature_model)
        assert (beside, letter.index) == (alone, 1)


def test_a_bad_element_harms_only_itself(feature_model):
    short = {"id": "short", "features": [1]}
    batch = records([world.item("a"), short, world.item("b")], None, b"junk", world.item("c"))
    arrivals, dead = read_items(batch, feature_model)
    assert [(a.item.id, a.ts) for a in arrivals] == [("a", 1000), ("b", 1000), ("c", 1003)]
    assert [(letter.offset, letter.index) for letter in dead] == [(0, 1), (2, None)]
    assert dead[0].reason == f"features: expected {world.WIDTH} values, got 1"
    assert json.loads(base64.b64decode(dead[0].payload_b64)) == short


def test_each_model_reads_its_own_part_of_an_item_with_both(feature_model, text_model):
    batch = records(world.item("a") | {"text": "hello"})
    assert [len(read_items(batch, m)[0]) for m in (feature_model, text_model)] == [1, 1]


def test_an_annotation_takes_its_own_time_or_else_the_records(feature_model):
    plain = {"item_id": "a", "labels": ["x"]}
    batch = records(plain, plain | {"ts": 0}, None, plain | {"item": {"text": "no"}})
    entries, (dead,) = read_annotations(batch, feature_model)
    assert [entry.ts for _, entry in entries] == [1000, 0]
    assert dead.reason.startswith("item.text: this model reads")


def test_the_largest_input_leaves_room_for_every_record_derived_from_it(text_model):
    wide = "\U0001f35e"
    item = {
        "id": wide * limits.MAX_ID_CHARS,
        "text": wide * limits.MAX_TEXT_CHARS,
        "meta": "x" * (limits.MAX_META_BYTES - 2),
    }
    labels = [f"{n:03}" + wide * 107 for n in range(limits.MAX_LABELS_IN_ANNOTATION)]
    many = {"item_id": item["id"], "labels": labels}
    padded = b'{"item_id":"a","labels":["x"]}'.ljust(limits.MAX_ANNOTATION_BYTES, b"\n")
    arrivals, dead_items = read_items(records(item, item, item), text_model)
    entries, dead_notes = read_annotations(records(many, padded, padded), text_model)
    assert not dead_items + dead_notes

    batches = [batch for _, batch in packed(arrivals, entries, 1)]
    ledger = Ledger()
    joiner = Joiner(ledger)
    (statement,) = [s for n, b in enumerate(batches) for s in joiner.add(n, 0, b).statements]
    tags = [ScoredLabel(label=wide * limits.MAX_LABEL_CHARS, score=0.123456)] * limits.MAX_TAGS
    prediction = Prediction(id=item["id"], tags=tags, model="12345678", meta=item["meta"])
    assert max(len(record.encode()) for record in [*batches, statement, prediction]) < 1_000_000


def test_an_id_always_goes_to_the_same_partition(feature_model):
    ids = [f"i{n}" for n in range(40)]
    arrivals, _ = read_items(records(*map(world.item, ids)), feature_model)
    notes, _ = read_annotations(records(*({"item_id": i, "retract": ["x"]} for i in ids)), None)
    items, annotations = dict(packed(arrivals, [], 4)), dict(packed([], notes, 4))
    assert len(items) == 4
    for partition, batch in annotations.items():
        annotated = [json.loads(entry.payload)["item_id"] for entry in batch.annotations]
        assert annotated == [entry.id for entry in items[partition].items]
