"""Topic to jsonparse to topic, beside Spark and Flink on the same broker: throughput, then delay."""

import argparse
import itertools
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from harness import HERE, row, table

PARTITIONS = os.cpu_count() or 1
RATE, WARM_SECONDS, TIMED_SECONDS = 1000, 15, 30


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@contextmanager
def running(command: list[str], settings: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    """Runs a command in a folder of its own, and leaves none of its processes behind."""
    with tempfile.TemporaryDirectory() as work, open(f"{work}/log", "w") as log:
        process = subprocess.Popen(
            command,
            cwd=work,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
        try:
            yield process
        except BaseException:
            print(Path(log.name).read_text()[-2000:], file=sys.stderr)
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Broker:
    def __init__(self, address: str) -> None:
        self.address = address
        self.settings = {"bootstrap.servers": address, "log_level": "0"}

    def topic(self) -> str:
        name, admin = uuid.uuid4().hex, AdminClient({**self.settings})
        admin.list_topics(timeout=120)
        admin.create_topics([NewTopic(name, PARTITIONS)])[name].result()
        return name

    def produce(self, topic: str, numbers: Iterator[int]) -> None:
        producer = Producer({**self.settings, "linger.ms": 0, "enable.idempotence": True})
        for index, number in enumerate(numbers):
            line = (
                f'{{"NAME":"fruit{index % 1000}", "NUM":"{number}", "DESC":"a rather green thing"}}'
            )
            producer.produce(topic, line.encode(), partition=index % PARTITIONS)
            if index % 50_000 == 49_999:
                producer.flush()
        producer.flush()

    def numbers(self, topic: str) -> Iterator[int]:
        """The values of a topic's committed messages, as they come."""
        consumer = Consumer({**self.settings, "group.id": "bench", "fetch.queue.backoff.ms": 5})
        consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in range(PARTITIONS)])
        while message := consumer.poll(120):
            yield int(message.value() or b"")
        raise TimeoutError(f"{topic} has gone quiet")


def throughput(broker: Broker, command: list[str], source: str, rows: int) -> tuple[float, float]:
    """Records a second, and the peak MiB of the process, which leaves out a peer's JVM."""
    settings = {"KAFKA": broker.address, "FROM": source, "TO": broker.topic()}
    began = time.perf_counter()
    with running([*command, "--once"], settings) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status != 0 or process.stdout is None:
            raise RuntimeError(f"{command} failed")
        if command[0] == sys.executable:
            seconds = float(process.stdout.read().split()[-1])
    results = broker.numbers(settings["TO"])
    if sum(next(results) for _ in range(rows)) != sum(range(rows)):
        raise RuntimeError(f"{command} gave a wrong result")
    return rows / seconds, usage.ru_maxrss / 1024


def ticks(count: int) -> Iterator[int]:
    """The clock in nanoseconds, RATE times a second."""
    began = time.monotonic()
    for tick in range(count):
        time.sleep(max(0, began + tick / RATE - time.monotonic()))
        yield time.monotonic_ns()


def delays_ms(broker: Broker, command: list[str]) -> list[float]:
    """From the sending of each record to the reading of its result, once the engine is warm."""
    settings = {"KAFKA": broker.address, "FROM": broker.topic(), "TO": broker.topic()}
    count, results = RATE * (WARM_SECONDS + TIMED_SECONDS), broker.numbers(settings["TO"])
    with running(command, settings):
        broker.produce(settings["FROM"], ticks(1))
        next(results)
        threading.Thread(target=broker.produce, args=(settings["FROM"], ticks(count))).start()
        delays = [(time.monotonic_ns() - sent) / 1e6 for sent in itertools.islice(results, count)]
    return delays[RATE * WARM_SECONDS :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    job = ["run", str(HERE / "kafka.sql"), "--checkpoint", "ckpt"]
    spark, flink = ([sys.executable, str(HERE / f"kafka_{peer}.py")] for peer in ["spark", "flink"])
    engines = {
        "wasmhost, exactly once": [str(options.binary.resolve()), *job],
        "Flink, exactly once": [*flink, "exactly-once"],
        "Flink, at least once": [*flink, "at-least-once"],
        "Spark, at least once": spark,
    }
    # It cannot stop at the end of its input, so it has no rate.
    real_time = {"Spark's real-time mode, at least once": [*spark, "--real-time"]}
    port = free_port()
    with running([str(HERE.parent / "tests/kafka/broker"), "data", port, free_port()], {}):
        broker = Broker(f"127.0.0.1:{port}")
        source = broker.topic()
        broker.produce(source, iter(range(options.rows)))
        # This warms the broker up.
        throughput(broker, next(iter(engines.values())), source, options.rows)
        rounds = [
            {name: throughput(broker, it, source, options.rows) for name, it in engines.items()}
            for _ in range(options.runs)
        ]
        table("Engine", "Records a second", "Peak MiB", "Median delay, ms", "99th percentile, ms")
        for engine, command in (engines | real_time).items():
            runs = [round_[engine] for round_ in rounds if engine in round_]
            rate = f"{statistics.median(rate for rate, _ in runs):,.0f}" if runs else ""
            peak = "" if command[0] == sys.executable else f"{max(peak for _, peak in runs):.0f}"
            cuts = statistics.quantiles(delays_ms(broker, command), n=100)
            row(engine, rate, peak, f"{cuts[49]:.0f}", f"{cuts[98]:.0f}")


if __name__ == "__main__":
    main()
