import random

from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import Histogram

from streamer import metrics
from streamer.kafka.group_consumer import BatchLimit
from streamer.kafka.publisher import choose_partitions


@given(st.integers().map(random.Random), st.integers(1, 40), st.integers(1, 1000))
def test_keys_go_where_kafkas_own_client_sends_them(rng, length, count):
    keys = [rng.randbytes(rng.choice([0, length, length, length + 1])) for _ in range(70)]
    expected = [DefaultPartitioner()(key, range(count), None) for key in keys]
    *chosen, keyless = choose_partitions([*keys, None], count)
    assert chosen == expected and keyless in range(count)


def test_a_batch_grows_to_half_a_second_of_work_and_shrinks_at_once():
    limit, sizes = BatchLimit(), []
    for seconds_a_record in [0.001] * 4 + [0.005, 10] + [1e-9] * 5:
        limit.took(limit.records, limit.records * seconds_a_record)
        sizes.append(limit.records)
    assert sizes == [128, 500, 500, 500, 100, 32, 128, 512, 2048, 4096, 4096]
    limit.took(4096, 0.5 * 4096 / 1100)
    assert limit.records == 1024
    limit.took(1, 0.02)
    limit.took(0, 5)
    assert limit.records == 1024


def test_many_delays_at_once_are_counted_as_one_at_a_time():
    kinds = Histogram, type(metrics.item_delay)
    single, bulk = (kind("delay", "", buckets=(0.5, 1, 2), registry=None) for kind in kinds)
    for amount in (amounts := [3, 0, 0.5, 1, 0.75, 0.5, 9]):
        single.observe(amount)
    bulk.observe_all(amounts)
    assert bulk.collect()[0].samples[:-1] == single.collect()[0].samples[:-1]
