"""A topic in Avro, Protobuf or JSON to a sum, beside Spark: WASMHOST."""

import json
import os
import statistics
import struct
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from confluent_kafka import Producer
from harness import HERE, Command, row, run, sql, table
from kafka import PARTITIONS, Broker, free_port, running

RUNS, MESSAGES, WARM_UP_MESSAGES = 3, 5_000_000, 200_000
FIELDS = {"id": "long", "shop": "string", "page": "string", "cents": "long", "price": "double"}
AVRO = {
    "type": "record",
    "name": "Click",
    "fields": [{"name": name, "type": of} for name, of in FIELDS.items()],
}
PROTO = """syntax = "proto3";
message Click { sint64 id = 1; string shop = 2; string page = 3; sint64 cents = 4; double price = 5; }"""
JOB = """
CREATE SOURCE clicks (id BIGINT, shop STRING, page STRING, cents BIGINT, price DOUBLE) USING kafka
  OPTIONS (kafka.bootstrap.servers = '${KAFKA}', subscribe = '${DATA}', format = '${FORMAT}', schemaRegistryUrl = '${REGISTRY}');
CREATE SINK totals USING json OPTIONS (path = '${OUT}');
INSERT INTO totals SELECT shop, sum(cents) AS cents FROM clicks GROUP BY shop"""

Click = tuple[int, str, str, int, float]


def long(number: int) -> bytes:
    number, encoded = number * 2, bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def avro(click: Click) -> bytes:
    id, shop, page, cents, price = click
    texts = long(len(shop)) + shop.encode() + long(len(page)) + page.encode()
    return long(id) + texts + long(cents) + struct.pack("<d", price)


def protobuf(click: Click) -> bytes:
    id, shop, page, cents, price = click
    texts = b"\x12%c%s\x1a%c%s" % (len(shop), shop.encode(), len(page), page.encode())
    return b"\0\x08" + long(id) + texts + b"\x20" + long(cents) + struct.pack("<Bd", 0x29, price)


def as_json(click: Click) -> bytes:
    return '{{"id":{},"shop":"{}","page":"{}","cents":{},"price":{}}}'.format(*click).encode()


def register(kind: str, schema: str) -> int:
    body = json.dumps({"schemaType": kind, "schema": schema}).encode()
    url = f"{os.environ['REGISTRY']}/subjects/{kind}/versions"
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    for _ in range(600):
        try:
            return int(json.load(urllib.request.urlopen(request))["id"])
        except OSError:
            time.sleep(0.2)
    raise TimeoutError(url)


def fill(broker: Broker, count: int, id: int, encode: Callable[[Click], bytes]) -> Path:
    topic, producer = broker.topic(), Producer({**broker.settings, "linger.ms": 50})
    for n in range(count):
        click = n, f"s{n % 997}", f"/items/{n * 7919 % 100_003}?from=search", n % 9973, n % 89 / 4
        producer.produce(topic, struct.pack(">bI", 0, id) + encode(click), partition=n % PARTITIONS)
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()
    return Path(topic)


def total(out: Path) -> str:
    return sql(f"SELECT sum(cents) FROM read_json('{out}/*.json')")


def race(binary: Path, broker: Broker, job: Path) -> None:
    avro_id, protobuf_id = register("AVRO", json.dumps(AVRO)), register("PROTOBUF", PROTO)
    os.environ.update(
        SCHEMA=json.dumps(AVRO), WARM_UP=str(fill(broker, WARM_UP_MESSAGES, avro_id, avro))
    )
    in_avro = fill(broker, MESSAGES, avro_id, avro)
    ours: Command = [binary, "run", job, "--once", "--checkpoint", "ckpt"]
    entrants: dict[str, tuple[Command, str, Path]] = {
        "Avro": (ours, "avro", in_avro),
        "Protobuf": (ours, "protobuf", fill(broker, MESSAGES, protobuf_id, protobuf)),
        "JSON": (ours, "json", fill(broker, MESSAGES, 0, as_json)),
        "Avro on Spark": ([sys.executable, "-B", HERE / "schemas_spark.py"], "", in_avro),
    }
    runs, expected = [], f"[({sum(n % 9973 for n in range(MESSAGES))},)]"
    for _ in range(RUNS):
        for name, (command, os.environ["FORMAT"], topic) in entrants.items():
            runs.append((name, run(command, topic, total)))
            if runs[-1][1].digest.strip() != expected:
                sys.exit(f"{name} gave a wrong result")
    table("A topic to a sum", "Records a second", "Peak MiB")
    for name, (command, _, _) in entrants.items():
        own = [done for of, done in runs if of == name]
        peak = f"{max(it.peak_mib for it in own):.0f}" if command == ours else ""
        row(name, f"{MESSAGES / statistics.median(it.seconds for it in own):,.0f}", peak)


def main(binary: Path) -> None:
    port, registry_port, scripts = free_port(), free_port(), HERE.parent / "tests/kafka"
    os.environ["KAFKA"] = f"127.0.0.1:{port}"
    os.environ["REGISTRY"] = f"http://127.0.0.1:{registry_port}/apis/ccompat/v6"
    with (
        running([str(scripts / "broker"), "data", port, free_port()], {}),
        running([str(scripts / "registry"), "data", registry_port], {}),
        tempfile.TemporaryDirectory() as work,
    ):
        Path(work, "job.sql").write_text(JOB)
        race(binary, Broker(os.environ["KAFKA"]), Path(work, "job.sql"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
