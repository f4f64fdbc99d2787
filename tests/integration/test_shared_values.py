"""Runs that share a cluster never get each other's model."""

import time
from concurrent.futures import ThreadPoolExecutor

from octdx.pipeline.observer import Observer
from octdx.pipeline.workers.cluster import Cluster


def test_each_task_gets_its_own_large_shared_value():
    def first_byte(shared, item):
        time.sleep(0.1)
        return shared[0]

    def run(number):
        with Cluster() as cluster:
            return cluster.map(first_byte, bytes([number]) * 500_000, range(4), Observer())

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(run, range(3))) == [[number] * 4 for number in range(3)]
