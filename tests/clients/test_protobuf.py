"""Protobuf in topics, against Confluent's client and Google's library."""

import importlib
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import grpc_tools
import values
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from harness import SOME_REJECTED, UNUSABLE
from kafka_case import RegistryCase

HERE = Path(__file__).parent
WELL_KNOWN = Path(grpc_tools.__file__).parent / "_proto"


def compiled(folder, *files):
    """The module of the last file."""
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{folder}", f"-I{WELL_KNOWN}", f"--python_out={out}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *files], check=True)
        sys.path.insert(0, out)
        try:
            return importlib.import_module(files[-1].replace("/", ".").replace(".proto", "_pb2"))
        finally:
            sys.path.remove(out)


Order = compiled(HERE, "shop/item.proto", "shop/order.proto").Order


def order(r):
    def item():
        return {"name": values.text(r), "sizes": values.several(r, lambda: values.whole(r, 32))}

    fields = {
        name: values.whole(r, int(name[-2:]))
        for name in ["i32", "i64", "s32", "s64", "sf32", "sf64"]
    }
    fields |= {
        name: values.whole(r, int(name[-2:]), False) for name in ["u32", "u64", "f32", "f64"]
    }
    fields |= {"single": values.single(r), "wide": values.double(r), "flag": True}
    fields |= {"text": values.text(r), "blob": values.binary(r), "state": r.choice([0, 1, -1])}
    fields |= {"maybe": r.choice([0, 1]), **r.choice([{"card": ""}, {"account": 0}])}
    fields |= {"items": values.several(r, item), "notes": values.several(r, lambda: values.text(r))}
    fields |= {"packed": values.several(r, lambda: values.double(r))}
    fields |= {"by_number": dict(values.several(r, lambda: (values.whole(r, 32), item())))}
    fields |= {"states": dict(values.several(r, lambda: (values.text(r), r.choice([0, -1]))))}
    fields |= {"at": values.instant(r), "took": values.instant(r) - values.EPOCH}
    fields |= {"wrapped": {"value": values.whole(r, 64)}, "label": {"value": values.text(r)}}
    fields |= {"extra": {"a": [1.5, None, {"b": "c"}]}, "nothing": {}, "mask": {"paths": ["a.b"]}}
    fields |= {"detail": {"type_url": "x/y.Z", "value": b"\x08\x01"}}
    fields |= {"earlier": {"i64": 2**62, "earlier": {"text": "deep"}}}
    return Order(**{name: value for name, value in fields.items() if r.random() < 0.7})


class Topics(RegistryCase):
    def framed(self, *messages, part="value"):
        write = ProtobufSerializer(type(messages[0]), self.registry)
        return [write(message, SerializationContext(self.source, part)) for message in messages]

    def written(self, of, part="value"):
        read, context = ProtobufDeserializer(of), SerializationContext(self.sink, part)
        return [read(getattr(message, part)(), context) for message in self.consume()]

    def registered(self, part="value"):
        """The class that a consumer gets from the sink's latest schema."""
        self.registry.clear_latest_caches()
        name = f"m{random.getrandbits(64)}"
        text = self.registry.get_latest_version(f"{self.sink}-{part}").schema.schema_str
        (self.dir / f"{name}.proto").write_text(text.replace(";", f"; package {name};", 1))
        return getattr(compiled(self.dir, f"{name}.proto"), part.title())

    def test_every_type_comes_back_by_its_own_schema(self):
        rand = random.Random(3)
        orders = [order(rand) for _ in range(300)]
        shutil.copytree(HERE / "shop", self.dir / "protos/shop")
        for options in ["schemaFile = 'protos/shop/order.proto'", "useLatestVersion = true"]:
            self.produce(*self.framed(*orders))
            self.declare(options="format = 'protobuf'", sink=f"format = 'protobuf', {options}")
            self.once()
        self.assertEqual(self.written(Order), orders * 2)
        self.source = self.sink
        self.declare(options="format = 'protobuf'", query="SELECT sum(size(items)) AS n FROM s")
        shutil.rmtree(self.dir / "ckpt")
        self.assertEqual(self.once()[-1], {"n": 2 * sum(len(it.items) for it in orders)})

    def test_a_zero_is_a_value_and_only_what_can_be_absent_is_null(self):
        self.produce(*self.framed(Order(), Order(u64=2**64 - 1, wrapped={}, took={"seconds": 2})))
        query = "SELECT i32, u64, text, state, maybe, card, notes, wrapped, took FROM s"
        self.declare(options="format = 'protobuf'", query=query)
        zeros = {"i32": 0, "u64": 0, "text": "", "state": "NEW", "notes": []}
        self.assertEqual(
            self.once(), [zeros, zeros | {"u64": 2**64 - 1, "wrapped": 0, "took": "2s"}]
        )

    def test_a_message_within_another_is_found_and_a_damaged_one_is_alone(self):
        first, last = self.framed(Order.Line(number=1), Order.Line(number=300))
        self.produce(first, last[:-1], first[:5] + b"\x02\x12", first[:5], last)
        self.declare(options="format = 'protobuf', messageName = 'Line'")
        self.assertEqual(self.once(code=SOME_REJECTED), [{"number": 1}, {"number": 300}])
        self.assertEqual(len(self.rejected()), 3)

    def test_a_field_is_known_by_its_number_in_older_schemas(self):
        def produce(fields, message):
            decimal = 'import "confluent/type/decimal.proto"; import "google/type/date.proto";'
            text = f'syntax = "proto3"; {decimal} message M {{ {fields} }}'
            id = self.registry.register_schema(f"{self.source}-value", Schema(text, "PROTOBUF"))
            self.produce(struct.pack(">bIb", 0, id, 0) + message)

        produce("string title = 1; bool gone = 2;", b"\x0a\x03tea\x10\x01")
        added = "int32 n = 3; confluent.type.Decimal price = 4; google.type.Date day = 5;"
        produce(
            f"string name = 1; {added}",
            b"\x18\x05\x22\x05\x0a\x01\x85\x18\x01\x2a\x06\x08\x63\x10\x02\x18\x01",
        )
        self.declare("name STRING, n BIGINT, price DECIMAL(5,2), day DATE", "format = 'protobuf'")
        new = {"name": "", "n": 5, "price": -12.3, "day": "0099-02-01"}
        self.assertEqual(self.once(), [{"name": "tea", "n": 0}, new])

    def test_fields_are_found_when_their_package_and_their_message_are_renamed(self):
        old = "package v1; message M { A a = 1; double d = 2; message A { string city = 1; } }"
        text = 'syntax = "proto3"; ' + old
        id = self.registry.register_schema(f"{self.source}-value", Schema(text, "PROTOBUF"))
        self.produce(
            struct.pack(">bIb", 0, id, 0) + b"\x0a\x03\x0a\x01x\x11" + struct.pack("<d", -0.0)
        )
        new = "package v2; message M { B b = 1; double d = 2; message B { string town = 1; } }"
        (self.dir / "new.proto").write_text('syntax = "proto3"; ' + new)
        self.declare(
            options="format = 'protobuf', schemaFile = 'new.proto'",
            query="SELECT b.town, STRING(d) AS d FROM s",
        )
        self.assertEqual(self.once(), [{"town": "x", "d": "-0.0"}])

    def test_a_message_of_another_type_with_none_of_the_columns_is_rejected(self):
        self.produce(*self.framed(Order.Line(number=1)))
        self.declare(options="format = 'protobuf'")
        self.assertEqual(self.once(code=SOME_REJECTED, says="it is a `Line`"), [])

    def test_a_sink_keeps_the_numbers_of_its_fields_when_its_columns_change(self):
        sink = "format = 'protobuf', keyFormat = 'protobuf'"
        nested = "struct(at, notes) AS inner, map('k', struct(i32)) AS m"
        for columns in [f"text, maybe, {nested}, flag", f"i64, {nested}, text", "u64, text, i64"]:
            self.produce(
                *self.framed(Order(text="a", i64=5, u64=7, notes=["n"], at={"seconds": 9}))
            )
            self.declare(
                "", "format = 'protobuf'", sink, query=f"SELECT 4 AS key, {columns} FROM s"
            )
            self.once()
            if "maybe" in columns:
                (first,) = self.written(self.registered())
                self.assertEqual(
                    (first.inner.at.seconds, first.inner.notes, first.m["k"].i32), (9, ["n"], 0)
                )
                self.assertEqual((first.HasField("maybe"), first.HasField("flag")), (False, True))
        rows = [(it.text, it.i64, it.u64) for it in self.written(self.registered())]
        self.assertEqual(rows, [("a", 0, ""), ("a", 5, ""), ("a", 5, "7")])
        self.assertEqual([it.key for it in self.written(self.registered("key"), "key")], [4] * 3)

    def test_messages_without_framing_go_by_a_file(self):
        self.produce(Order(i32=-1, card="x").SerializeToString(), Order(i32=2).SerializeToString())
        both = f"{self.kafka}, format = 'protobuf', schemaFile = '{HERE}/shop/order.proto'"
        self.job(f"""CREATE SOURCE s USING kafka OPTIONS ({both}, subscribe = '{self.source}');
            CREATE SINK o USING kafka OPTIONS ({both}, topic = '{self.sink}');
            INSERT INTO o SELECT i32 AS u32, card FROM s""")
        self.once(code=SOME_REJECTED, says="-1 is out of range")
        self.assertEqual([Order.FromString(it.value()) for it in self.consume()], [Order(u32=2)])

    def test_a_file_that_does_not_compile_is_named_with_its_line(self):
        (self.dir / "bad.proto").write_text('syntax = "proto3";\nmessage M { Lost a = 1; }')
        self.declare(options="format = 'protobuf', schemaFile = 'bad.proto'")
        self.call("check", "job.sql", code=UNUSABLE, says="bad.proto:2")
