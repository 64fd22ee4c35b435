"""SASL OAUTHBEARER on a real broker, which checks the signature of each token."""

import base64
import hmac
import json
import time

import servers
from harness import UNUSABLE
from kafka_case import KafkaCase


def token(audience, seconds):
    def encoded(part):
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    now = int(time.time())
    claims = {"sub": "job", "iss": "loopback", "aud": audience, "iat": now, "exp": now + seconds}
    signed = b".".join(
        encoded(json.dumps(it).encode()) for it in [{"alg": "HS256", "kid": "1"}, claims]
    )
    return (signed + b"." + encoded(hmac.digest(b"k" * 48, signed, "sha256"))).decode()


class OAuth(KafkaCase):
    def declare(self, login, seconds=600):
        def issue(request, body):
            if (
                request.headers["Authorization"]
                != "Basic " + base64.b64encode(b"job:hunter2").decode()
            ):
                return 401, b'{"error": "invalid_client"}'
            self.assertIn(b"grant_type=client_credentials", body)
            audience = "kafka" if b"scope=topics" in body else "others"
            return 200, json.dumps({"access_token": token(audience, seconds)}).encode()

        broker = servers.broker()
        both = f"""kafka.bootstrap.servers = '127.0.0.1:{broker.ports[2]}', {login},
            kafka.security.protocol = 'SASL_SSL', kafka.sasl.mechanism = 'OAUTHBEARER',
            kafka.ssl.ca.location = '{broker.data}/certificate.pem',
            kafka.sasl.oauthbearer.token.endpoint.url = '{servers.serve(self, issue)}'"""
        self.job(f"""CREATE SOURCE s USING kafka OPTIONS ({both}, subscribe = '{self.source}');
            CREATE SINK o USING kafka OPTIONS ({both}, topic = '{self.sink}');
            INSERT INTO o SELECT value FROM s""")

    def credentials(self, secret="hunter2", scope="topics"):
        names = {"client.id": "job", "client.secret": secret, "scope": scope}
        return ", ".join(f"kafka.sasl.oauthbearer.{name} = '{it}'" for name, it in names.items())

    def test_a_job_outlives_its_tokens(self):
        self.produce(b"a")
        self.declare(self.credentials(), seconds=6)
        job = self.start()
        self.wait_until_read(1)
        time.sleep(8)
        self.produce(b"b")
        self.wait(lambda: [it.value() for it in self.consume()] == [b"a", b"b"])
        job.terminate()
        self.assertEqual(job.wait(), 0, self.log())

    def test_the_options_of_spark_serve_too(self):
        package = "org.apache.kafka.common.security.oauthbearer"
        module = f'{package}.OAuthBearerLoginModule required clientId="job" clientSecret="hunter2" scope="topics";'
        handler = (
            f"kafka.sasl.login.callback.handler.class = '{package}.OAuthBearerLoginCallbackHandler'"
        )
        self.produce(b"a")
        self.declare(f"kafka.sasl.jaas.config = '{module}', {handler}")
        self.once(says="wrote 1 row")

    def test_a_login_that_fails_is_named_at_the_start_without_its_secret(self):
        self.produce(b"a")
        for login in [self.credentials(secret="hunter3"), self.credentials(scope="other")]:
            self.declare(login)
            self.once(code=UNUSABLE, says="cannot log in")
            self.assertNotIn("hunter", self.said)
        self.declare("kafka.sasl.oauthbearer.client.id = 'job'")
        self.call(
            "check", "job.sql", code=UNUSABLE, says="needs kafka.sasl.oauthbearer.client.secret"
        )
