"""Stops an idle worker while a forked child has its sockets, and sees if a new job is taken."""

import multiprocessing
import os
import threading
import time
import warnings
from dataclasses import dataclass

import redis

import rillwork

# From 3.12 on, any fork of a process with threads warns.
warnings.simplefilter("ignore", DeprecationWarning)


@rillwork.job
@dataclass
class Late:
    pass


client, plain = rillwork.Client(), redis.Redis.from_url(os.environ["REDIS_URL"])
# A read blocks for only a second, so one round could miss it on a slow machine.
for _ in range(3):
    worker = rillwork.Worker("workers").register(Late, lambda job, ctx: None)
    running = threading.Thread(target=worker.run)
    running.start()
    deadline = time.monotonic() + 30
    while not any("b" in it["flags"] for it in plain.client_list()):
        assert time.monotonic() < deadline, "the worker makes no blocking read"
        time.sleep(0.01)

    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,), daemon=True)
    child.start()
    worker.stop()
    running.join()
    client.enqueue(Late())
    print(client.stats("Late", "workers").running, "taken")
    child.kill()
    child.join()
