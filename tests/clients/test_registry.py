"""Reaching a real registry, through a proxy that asks for a login, speaks TLS, or is down."""

import base64
import json
import struct
import urllib.error
import urllib.request
import uuid

import servers
from confluent_kafka.schema_registry import Schema
from harness import SOME_REJECTED, UNUSABLE
from kafka_case import RegistryCase


def forward(request, body):
    url, headers = servers.registry() + request.path, {"Content-Type": "application/json"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return 200, direct.open(urllib.request.Request(url, body or None, headers)).read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


class Registry(RegistryCase):
    def register(self, *names):
        """The framing of a record of `n`, with other fields that take no bytes."""
        fields = [{"name": "n", "type": "int"}, *({"name": it, "type": "null"} for it in names)]
        schema = Schema(json.dumps({"type": "record", "name": "R", "fields": fields}), "AVRO")
        return struct.pack(">bI", 0, self.registry.register_schema(f"{self.source}-value", schema))

    def test_a_login_and_a_certificate_are_checked_and_no_password_is_shown(self):
        def guarded(request, body):
            expected = "Basic " + base64.b64encode(b"ada:s3cr@t").decode()
            return (
                forward(request, body)
                if request.headers["Authorization"] == expected
                else (401, b"")
            )

        self.produce(self.register() + b"\x02")
        self.url = url = servers.serve(self, guarded, self.dir / "ca.pem")
        trusting = "format = 'avro', schemaRegistryCaFile = 'ca.pem'"
        self.declare("n INT", "format = 'avro'")
        self.once(code=UNUSABLE, says="certificate")
        self.declare(
            "n INT", f"{trusting}, schemaRegistryUser = 'ada', schemaRegistryPassword = 'hunter2'"
        )
        self.once(code=UNUSABLE, says="401")
        self.assertNotIn("hunter2", self.said)
        self.url = url.replace("//", "//ada:s3cr%40t@")
        self.declare("", trusting, "format = 'avro', schemaRegistryCaFile = 'ca.pem'")
        self.once(says="wrote 1 row")
        self.assertNotIn("s3cr", self.call("check", "job.sql") + self.said)

    def test_a_url_that_is_not_of_the_api_rejects_nothing(self):
        self.produce(self.register() + b"\x02")
        self.url = self.url.removesuffix("/v6")
        self.declare("n INT", "format = 'avro'")
        self.once(code=UNUSABLE, says="Confluent's API")

    def test_an_outage_is_waited_for_and_a_signal_is_heard(self):
        answers = []
        self.url = servers.serve(self, lambda *it: answers[0] if answers else forward(*it))
        self.produce(self.register() + b"\x02")
        self.declare("n INT", "format = 'avro'")
        job = self.start()
        self.wait_until_read(1)
        for count, answer in enumerate([(503, b""), (404, b"no backend"), (200, b"<html>")], 1):
            answers[:] = [answer]
            self.produce(self.register(f"x{count}") + b"\x04")
            self.wait(lambda: self.log().count("waiting for the schema registry") == count)  # noqa: B023
            if count == 3:
                job.terminate()
                self.assertEqual(job.wait(), 0)
            answers.clear()
            if count < 3:
                self.wait_until_read(count + 1)
        self.assertEqual((self.once(), self.rejected()), ([{"n": 2}], []))

    def test_a_schema_that_comes_late_serves_a_retry(self):
        framing, is_hidden = self.register(), True
        absent = 404, b'{"error_code": 40403}'
        self.url = servers.serve(self, lambda *it: absent if is_hidden else forward(*it))
        self.produce(framing + b"\x02")
        self.declare("n INT", "format = 'avro'")
        self.once(code=SOME_REJECTED)
        is_hidden = False
        self.assertEqual(
            json.loads(self.call("retry", "job.sql", "--checkpoint", "ckpt")), {"n": 1}
        )

    def test_a_header_may_name_the_schema(self):
        # Apicurio has no GUIDs, so the proxy gives the schema one.
        def with_guid(request, body):
            request.path = request.path.replace(f"guids/{guid}", f"ids/{id}")
            return forward(request, body)

        guid, id = uuid.uuid4(), int.from_bytes(self.register())
        self.url = servers.serve(self, with_guid)
        self.produce(b"\x02", headers={"__value_schema_id": b"\x01" + guid.bytes})
        self.declare("n INT", "format = 'avro'")
        self.assertEqual(self.once(), [{"n": 1}])

    def test_json_is_read_with_its_framing_and_without(self):
        framing = b"\0\0\0\0\n"
        self.produce(
            framing + b'{"n":1}',
            b'{"n":2}',
            framing + b'[{"n":3},{"n":4}]',
            keys=[framing + b'{"k":7}', None, b"{}"],
        )
        self.declare(
            "n INT, key STRUCT<k: INT>",
            "format = 'json', keyFormat = 'json'",
            query="SELECT n, key.k FROM s",
        )
        self.assertEqual(self.once(), [{"n": 1, "k": 7}, {"n": 2}, {"n": 3}, {"n": 4}])
