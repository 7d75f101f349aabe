"""Enqueues a rillwork job from Python: `python enqueue.py ada@example.com`."""

import argparse
import json
import os
import sys

import redis


def enqueue(client: redis.Redis, queue: str, kind: str, payload: object) -> None:
    """Adds a job, whose payload must fit the Rust type of that kind."""
    # Python would write NaN, which is not JSON.
    text = json.dumps(payload, allow_nan=False)
    client.xadd(f"rill:{{{queue}}}:stream", {"kind": kind, "payload": text})


def main() -> None:
    parser = argparse.ArgumentParser(description="Enqueue a `welcome` job.")
    parser.add_argument("to", help="the address to welcome")
    to = parser.parse_args().to
    url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
    try:
        client = redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5)
        enqueue(client, queue="welcome", kind="welcome", payload={"to": to})
    except (redis.RedisError, ValueError) as error:
        sys.exit(f"cannot enqueue the job: {error}")
    print(f"enqueued a welcome for {to}")


if __name__ == "__main__":
    main()
