"""Avro in topics and in files, against Confluent's client and fastavro."""

import io
import json
import random
import struct
import uuid

import fastavro
import values
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext
from harness import SOME_REJECTED, UNUSABLE, Case
from kafka_case import RegistryCase


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def record(*fields, name="Row"):
    fields = [{"name": field, "type": of, **dict(*more)} for field, of, *more in fields]
    return {"type": "record", "name": name, "namespace": "shop", "fields": fields}


# Each field that any schema for its column gives back as it was.
PLAIN = {
    "flag": ("boolean", lambda r: r.random() < 0.5),
    "i": ("int", lambda r: values.whole(r, 32)),
    "l": (["null", "long"], lambda r: r.choice([None, values.whole(r, 64)])),
    "f": ("float", values.single),
    "d": (["double", "null"], lambda r: r.choice([None, values.double(r)])),
    "s": ("string", values.text),
    "b": ("bytes", values.binary),
    "fixed": ({"type": "fixed", "name": "Three", "size": 3}, lambda r: r.randbytes(3)),
    "e": ({"type": "enum", "name": "Size", "symbols": ["S", "M"]}, lambda r: r.choice("SM")),
    "price": (
        logical("bytes", "decimal", precision=38, scale=9),
        lambda r: values.number(r, 38, 9),
    ),
    "cents": (
        logical("fixed", "decimal", precision=9, scale=2, size=6) | {"name": "Cents"},
        lambda r: values.number(r, 9, 2),
    ),
    "day": (logical("int", "date"), lambda r: values.instant(r).date()),
    "millis": (logical("long", "timestamp-millis"), lambda r: values.instant(r, 1000)),
    "micros": (logical("long", "timestamp-micros"), values.instant),
    "clock": (
        logical("long", "local-timestamp-micros"),
        lambda r: values.instant(r).replace(tzinfo=None),
    ),
    "nanos": (logical("long", "timestamp-nanos"), lambda r: values.whole(r, 64)),
    "lists": (
        {"type": "array", "items": {"type": "array", "items": ["null", "Size"]}},
        lambda r: values.several(r, lambda: values.several(r, lambda: r.choice([None, "M"]))),
    ),
    "maps": (
        {"type": "map", "values": ["null", record(("n", "long"), name="Inner")]},
        lambda r: dict(values.several(r, lambda: (values.text(r), r.choice([None, {"n": 7}])))),
    ),
}
# Those that need their own schema for that.
SPECIAL = {
    "id": (logical("string", "uuid"), lambda r: uuid.UUID(int=r.getrandbits(128))),
    "time": (logical("int", "time-millis"), lambda r: values.instant(r, 1000).time()),
    "fine": (logical("long", "time-micros"), lambda r: values.instant(r).time()),
    "any": (["null", "string", "long", "Inner"], lambda r: r.choice([None, "", 5, {"n": 1}])),
}


def sample(fields, seed, count=200):
    rand = random.Random(seed)
    rows = [{name: make(rand) for name, (_, make) in fields.items()} for _ in range(count)]
    return record(*[(name, of) for name, (of, _) in fields.items()]), rows


def bare(schema, row):
    written = io.BytesIO()
    fastavro.schemaless_writer(written, schema, row)
    return written.getvalue()


class Topics(RegistryCase):
    def framed(self, schema, *rows, part="value"):
        write = AvroSerializer(self.registry, json.dumps(schema))
        return [write(row, SerializationContext(self.source, part)) for row in rows]

    def written(self, part="value"):
        read, context = AvroDeserializer(self.registry), SerializationContext(self.sink, part)
        return [read(getattr(message, part)(), context) for message in self.consume()]

    def test_every_type_comes_back_by_a_schema_that_the_sink_makes(self):
        schema, rows = sample(PLAIN, 1)
        self.produce(*self.framed(schema, *rows))
        self.declare(options="format = 'avro'", sink="format = 'avro'")
        self.once()
        self.assertEqual(self.written(), rows)

    def test_every_type_comes_back_by_a_file_and_by_the_subject(self):
        schema, rows = sample(PLAIN | SPECIAL, 2)
        (self.dir / "row.avsc").write_text(json.dumps(schema))
        for options in ["schemaFile = 'row.avsc'", "useLatestVersion = true"]:
            self.produce(*self.framed(schema, *rows))
            self.declare(options="format = 'avro'", sink=f"format = 'avro', {options}")
            self.once()
        self.assertEqual(self.written(), rows * 2)

    def test_logical_types_and_unions_are_read_as_they_are_declared(self):
        schema = record(
            ("nanos", logical("long", "timestamp-nanos")),
            ("time", logical("int", "time-millis")),
            ("span", logical("fixed", "duration", size=12) | {"name": "Span"}),
            ("id", logical("fixed", "uuid", size=16) | {"name": "Id"}),
            ("big", logical("bytes", "big-decimal")),
            ("either", ["int", "string"]),
            ("at", "string"),
        )
        plain = {"nanos": "long", "time": "int", "big": "bytes", "either": ["int", "string"]}
        row = {"nanos": 1_500_000_999, "time": 45_296_250, "span": struct.pack("<3I", 1, 2, 3004)}
        row |= {"id": bytes(range(16)), "big": b"\x04\xcf\xc7\x04", "either": 7, "at": "2024-02-29"}
        fields = [(it["name"], plain.get(it["name"], it["type"])) for it in schema["fields"]]
        datum = bare(json.loads(json.dumps(record(*fields)).replace("logicalType", "doc")), row)
        (self.dir / "row.avsc").write_text(json.dumps(schema))
        self.produce(datum)
        columns = "nanos TIMESTAMP, time STRING, span STRING, id STRING, big DECIMAL(9,3), either STRING, at DATE"
        self.job(f"""CREATE SOURCE s ({columns}) USING kafka OPTIONS ({self.kafka},
            subscribe = '{self.source}', format = 'avro', schemaFile = 'row.avsc'); SELECT * FROM s""")
        expected = {
            "nanos": "1970-01-01T00:00:01.500Z",
            "time": "12:34:56.250",
            "span": "P1M2DT3.004S",
        }
        expected |= {"id": str(uuid.UUID(bytes=row["id"])), "big": -123.45, "either": "7"}
        self.assertEqual(self.once(), [expected | {"at": "2024-02-29"}])

    def test_records_of_older_and_newer_schemas_are_read(self):
        old = record(("id", "int"), ("title", "string"), ("gone", "double"), ("u", "string"))
        renamed = ("name", "string", {"aliases": ["title"]})
        union = ("u", ["null", "long", "string"])
        current = record(
            ("id", "long"),
            renamed,
            ("tags", {"type": "array", "items": "int"}, {"default": [1]}),
            union,
        )
        new = record(
            ("extra", "bytes"), ("name", "string"), ("id", "long"), ("u", ["string", "long"])
        )
        self.produce(*self.framed(old, {"id": 1, "title": "tea", "gone": 0, "u": "x"}))
        self.produce(*self.framed(current, {"id": 2, "name": "jam", "tags": [], "u": 5}))
        self.declare(options="format = 'avro'")
        self.start()
        self.wait_until_read(2)
        self.produce(*self.framed(new, {"extra": b"", "name": "rye", "id": 2**40, "u": 6}), None)
        self.wait_until_read(4)
        self.assertEqual(
            [json.loads(line) for line in self.log().splitlines() if line.startswith("{")],
            [
                {"id": 1, "name": "tea", "tags": [1], "u": {"member1": "x"}},
                {"id": 2, "name": "jam", "tags": [], "u": {"member0": 5}},
                {"id": 2**40, "name": "rye", "tags": [1], "u": {"member0": 6}},
                {},
            ],
        )

    def test_a_member_of_a_union_is_found_by_its_full_name_an_alias_or_a_promotion(self):
        a, b = record(("x", "int"), name="a.E"), record(("y", "int"), name="b.E")
        old = record(("u", ["int", "long", a, b, record(("z", "int"), name="Old")]), ("at", "long"))
        renamed = record(("z", "int"), name="New") | {"aliases": ["Old"]}
        new = record(("u", [b, a, "long", renamed]), ("at", logical("long", "timestamp-millis")))
        members = [1, 2**40, {"x": 2}, {"y": 3}, {"z": 4}]
        self.produce(*self.framed(old, *({"u": it, "at": 1000} for it in members)))
        (self.dir / "new.avsc").write_text(json.dumps(new))
        self.declare(options="format = 'avro', schemaFile = 'new.avsc'")
        self.assertEqual(
            self.once(),
            [
                {"u": {f"member{number}": it}, "at": "1970-01-01T00:00:01.000Z"}
                for number, it in zip([2, 2, 1, 0, 3], members, strict=True)
            ],
        )

    def test_a_value_goes_to_a_member_that_can_hold_it(self):
        schema = record(("s", [{"type": "enum", "name": "E", "symbols": ["A"]}, "string"]))
        rows = [{"s": "A"}, {"s": "other"}]
        self.produce(*self.framed(record(("s", "string")), *rows))
        (self.dir / "o.avsc").write_text(json.dumps(schema))
        self.declare("", "format = 'avro'", "format = 'avro', schemaFile = 'o.avsc'")
        self.once()
        self.assertEqual(self.written(), rows)

    def test_the_id_of_a_key_may_be_in_a_header_beside_a_value_in_json(self):
        (key,) = self.framed(record(("id", "long"), name="Key"), {"id": 7}, part="key")
        self.produce(b'{"n": 1}', keys=[key[5:]], headers={"__key_schema_id": key[:5]})
        self.declare("n INT", "format = 'json', keyFormat = 'avro'")
        self.assertEqual(self.once(), [{"n": 1, "key": {"id": 7}}])

    def test_a_schema_may_refer_to_others(self):
        def register(name, schema, *uses):
            references = [SchemaReference(f"shop.{it}", self.source + it, 1) for it in uses]
            subject = self.source + name
            return self.registry.register_schema(
                subject, Schema(json.dumps(schema), "AVRO", references)
            )

        register("City", record(("name", "string"), name="City"))
        register("Shop", record(("city", "shop.City"), name="Shop"), "City")
        id = register("-value", record(("shop", "Shop"), ("to", "City")), "Shop", "City")
        self.produce(struct.pack(">bI", 0, id) + b"\x08Oslo\x08Lima")
        self.declare(options="format = 'avro'", query="SELECT shop.city.name, `to` FROM s")
        self.assertEqual(self.once(), [{"name": "Oslo", "to": {"name": "Lima"}}])

    def test_a_damaged_message_is_rejected_alone_and_can_be_retried(self):
        schema = record(("n", "long"), ("s", "string"))
        first, large, last = self.framed(schema, *({"n": n, "s": "ab"} for n in (1, 2**40, 3)))
        unknown = struct.pack(">bI", 0, 2**30) + first[5:]
        bad = [
            first[:-1],
            first + b"\0",
            first[:-1] + b"\xff",
            b"{}",
            b"",
            unknown,
            b"\0\xff\xff\xff\xff",
            b"\1 and then what is taken for a GUID",
            large,
        ]
        self.produce(first, *bad, last)
        self.declare(
            "n INT, s STRING",
            "format = 'avro'",
            "format = 'avro'",
            query="SELECT BIGINT(n) AS n FROM s",
        )
        self.once(code=SOME_REJECTED)
        causes = [
            "cut short",
            "more bytes",
            "UTF-8",
            "the id",
            "the id",
            "not have",
            "not have",
            "not have",
            "INT",
        ]
        for cause, rejection in zip(causes, self.rejected(), strict=True):
            self.assertIn(cause, rejection["reason"])
        self.declare(
            "n BIGINT, s STRING", "format = 'avro'", "format = 'avro'", query="SELECT n FROM s"
        )
        self.call("retry", "job.sql", "--checkpoint", "ckpt", code=SOME_REJECTED)
        self.assertEqual(self.written(), [{"n": 1}, {"n": 3}, {"n": 2**40}])

    def test_keys_go_both_ways_and_a_tombstone_keeps_its_own(self):
        keys = self.framed(record(("id", "long"), name="Key"), {"id": 1}, {"id": 2}, part="key")
        self.produce(*self.framed(record(("s", "string")), {"s": "a"}), None, keys=keys)
        both = "format = 'avro', keyFormat = 'avro'"
        self.declare(options=both, sink=both, query="SELECT key.id * 10 AS key, s FROM s")
        self.once()
        self.assertEqual(
            (self.written("key"), self.written()), ([10, 20], [{"s": "a"}, {"s": None}])
        )

    def test_a_group_that_is_gone_is_a_tombstone_under_its_key(self):
        schema = record(("shop", "string"), ("day", "int"))
        query = "SELECT shop, day, count(*) AS n FROM s GROUP BY shop, day HAVING count(*) < 2"
        (self.dir / "o.avsc").write_text(
            json.dumps(record(("n", "long"), ("day", "int"), ("shop", "string")))
        )
        for _ in range(2):
            self.produce(*self.framed(schema, {"shop": "a", "day": 1}))
            self.declare(
                "",
                "format = 'avro'",
                "format = 'avro', keyFormat = 'avro', schemaFile = 'o.avsc'",
                query=query,
            )
            self.once()
        self.assertEqual(self.written("key"), [{"shop": "a", "day": 1}] * 2)
        self.assertEqual(self.written(), [{"shop": "a", "day": 1, "n": 1}, None])

    def test_columns_that_a_schema_cannot_take_are_named_at_the_start(self):
        (self.dir / "o.avsc").write_text(json.dumps(record(("n", "int"), ("m", "int"))))
        file = ", schemaFile = 'o.avsc'"
        for options, columns, says in [
            ("", "n + 1", "rename it with AS"),
            ("", "map(1, n) AS m", "no type for MAP<INT, INT>"),
            (file, "n", "`m` is missing"),
            (file, "n, 'a' AS m", "STRING cannot be written as Avro's `int`"),
            (file, "n, n AS m, n AS o", "no field `o`"),
            (", keyFormat = 'avro'", "n", "needs the columns of a key"),
        ]:
            self.declare(
                "n INT",
                "format = 'avro'",
                f"format = 'avro'{options}",
                query=f"SELECT {columns} FROM s",
            )
            self.call("check", "job.sql", code=UNUSABLE, says=says)
        self.declare(options="format = 'avro'")
        self.once(code=UNUSABLE, says=f"no subject `{self.source}-value`")

    def test_debezium_events_keep_totals_right(self):
        def named(kind, name):
            return {"type": kind, "connect.name": f"io.debezium.time.{name}"}

        price = logical("bytes", "decimal", precision=10, scale=2)
        row = record(
            ("id", "int"),
            ("price", ["null", price]),
            ("day", named("int", "Date")),
            ("at", named("long", "MicroTimestamp")),
            name="Value",
        )
        source = record(("connector", "string"), ("lsn", ["null", "long"]), name="Source")
        envelope = record(
            ("before", ["null", row]),
            ("after", ["null", "Value"]),
            ("source", source),
            ("op", "string"),
        )

        def event(lsn, op, id, price):
            after = {
                "id": id,
                "price": values.decimal.Decimal(price),
                "day": 19_782,
                "at": 1_500_000,
            }
            return {
                "before": None,
                "after": after,
                "source": {"connector": "postgresql", "lsn": lsn},
                "op": op,
            }

        events = [
            event(1, "c", 1, "1.50"),
            event(2, "c", 2, "7.00"),
            event(3, "c", 3, "0.25"),
            event(4, "u", 1, "-2.25"),
        ]
        keys = self.framed(
            record(("id", "int"), name="Key"),
            *({"id": id} for id in (1, 2, 3, 1, 1, 2)),
            part="key",
        )
        self.produce(*self.framed(envelope, *events, events[0]), None, keys=keys)
        columns = "id INT, price DECIMAL(10,2), day DATE, at TIMESTAMP, PRIMARY KEY (id)"
        self.declare(
            columns,
            "format = 'debezium-avro'",
            query="SELECT day, at, sum(price) AS total FROM s GROUP BY ALL",
        )
        self.assertEqual(
            self.once()[-1], {"day": "2024-02-29", "at": "1970-01-01T00:00:01.500Z", "total": -2}
        )


class Files(Case):
    def put(self, name, schema, rows, **settings):
        written = io.BytesIO()
        fastavro.writer(written, schema, rows, **settings)
        self.put_bytes(name, written.getvalue())
        return written.getvalue()

    def put_bytes(self, name, content):
        (self.dir / "in" / name).write_bytes(content)
        self.settle(self.dir / "in" / name)

    def copying(self, columns="", options=""):
        self.job(f"""CREATE SOURCE s {columns} USING avro OPTIONS (path = 'in');
            CREATE SINK o USING avro OPTIONS (path = 'out' {options}); INSERT INTO o SELECT * FROM s""")

    def written(self):
        files = sorted((self.dir / "out").glob("part-*.avro"))
        return [row for file in files for row in fastavro.reader(io.BytesIO(file.read_bytes()))]

    def test_every_type_comes_back_under_every_codec_and_through_crashes(self):
        expected = []
        for seed, codec in enumerate(["null", "deflate", "snappy", "zstandard"]):
            schema, rows = sample(PLAIN, seed, 1500)
            self.put(
                f"{seed}.avro", schema, rows, codec=codec, sync_interval=[1, 9999, 10**6, 500][seed]
            )
            self.copying(options=f", compression = '{codec}'")
            self.crash(["written", "committed", "renamed", "published"][seed])
            self.once()
            expected += rows
        self.assertEqual(self.written(), expected)

    def test_a_file_that_grows_by_blocks_is_read_on(self):
        schema, settings = record(("n", "long")), {"sync_marker": bytes(16), "sync_interval": 1}
        self.copying("(n BIGINT)")
        for count in (2, 5):
            self.put("a.avro", schema, [{"n": n} for n in range(count)], **settings)
            self.once()
        self.assertEqual(self.written(), [{"n": n} for n in range(5)])

    def test_a_record_that_does_not_fit_is_kept_with_its_schema(self):
        self.put("a.avro", record(("N", "long")), [{"N": 1}, {"N": 2**40}])
        self.job("CREATE SOURCE s (n INT) USING avro OPTIONS (path = 'in'); SELECT * FROM s")
        self.assertEqual(self.once(code=SOME_REJECTED, says="a.avro:2"), [{"n": 1}])
        (self.dir / "in/a.avro").unlink()
        self.job("CREATE SOURCE s (n BIGINT) USING avro OPTIONS (path = 'in'); SELECT * FROM s")
        self.assertEqual(
            json.loads(self.call("retry", "job.sql", "--checkpoint", "ckpt")), {"n": 2**40}
        )

    def test_a_file_that_cannot_be_read_is_named_and_gives_no_row(self):
        schema, rows = record(("n", "long")), [{"n": n} for n in range(99)]
        whole = self.put("good.avro", schema, rows, codec="snappy")
        self.put("bzip2.avro", schema, rows, codec="bzip2")
        self.put("other.avro", record(("m", "long")), [{"m": 1}])
        self.put_bytes("short.avro", whole[:-20])
        self.put_bytes("flipped.avro", whole[:-30] + b"\x01" + whole[-29:])
        self.put_bytes("text.avro", b"n\n1\n")
        self.copying("(n BIGINT)")
        self.once(code=SOME_REJECTED)
        self.assertEqual(self.written(), rows)
        for cause in ["`bzip2`", "no `n`", "cut short", "checksum", "not an Avro"]:
            self.assertIn(cause, self.said)
