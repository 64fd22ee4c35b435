"""A real PostgreSQL as a sink and as a table."""

import base64
import contextlib
import decimal
import itertools
import json
import random
import shutil
import signal
import socket
import threading
import time
import uuid

import psycopg
import servers
import values
from harness import FAILED, SOME_REJECTED, UNUSABLE, Case, numbered

POINTS = ["written", "staged", "committed", "sent", "published", "recorded"]


class PostgresCase(Case):
    def setUp(self):
        super().setUp()
        self.server, self.database = servers.postgres(), "postgres"
        self.sql(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
        self.database = name
        self.url = f"postgresql://test@127.0.0.1:{self.server.ports[0]}/{name}"

    def sql(self, statement):
        place = {"host": "127.0.0.1", "port": self.server.ports[0], "dbname": self.database}
        with psycopg.connect(
            user="test", autocommit=True, client_encoding="utf8", **place
        ) as session:
            cursor = session.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def writing(self, columns, query="SELECT * FROM s", key="", options="table = 't'"):
        self.job(f"""CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in');
            CREATE SINK o {key and f"(PRIMARY KEY ({key}))"} USING postgres OPTIONS (url = '{self.url}', {options});
            INSERT INTO o {query}""")

    def has(self, count):
        return self.sql("SELECT to_regclass('t')") != [(None,)] and len(self.ids()) == count

    def ids(self):
        return [id for (id,) in self.sql("SELECT id FROM t ORDER BY id")]


class Rows(PostgresCase):
    def test_every_type_goes_to_a_new_table_and_comes_back_in_a_join(self):
        makers = {
            "b BOOLEAN": lambda r: r.random() < 0.5,
            "i8 TINYINT": lambda r: values.whole(r, 8),
            "i32 INT": lambda r: values.whole(r, 32),
            "i64 BIGINT": lambda r: values.whole(r, 64),
            "f FLOAT": lambda r: r.randint(-999, 999) / 8,
            "d DOUBLE": values.double,
            "n0 DECIMAL(38,0)": lambda r: values.number(r, 38, 0),
            "n5 DECIMAL(9,5)": lambda r: values.number(r, 9, 5),
            "n38 DECIMAL(38,38)": lambda r: values.number(r, 38, 38),
            "s STRING": values.text,
            "bytes BINARY": values.binary,
            "day DATE": lambda r: values.instant(r).date(),
            "at TIMESTAMP": values.instant,
            "clock TIMESTAMP_NTZ": lambda r: values.instant(r).replace(tzinfo=None),
            "texts ARRAY<STRING>": lambda r: values.several(
                r, lambda: r.choice([None, values.text(r)])
            ),
            "prices ARRAY<DECIMAL(5,2)>": lambda r: values.several(
                r, lambda: values.number(r, 5, 2)
            ),
            "nested STRUCT<a: ARRAY<INT>>": lambda r: {"a": values.several(r, lambda: 1)},
        }
        rand, names = random.Random(4), ["id", *(column.split()[0] for column in makers)]
        rows = [
            (id, *(rand.choice([None, *[make(rand)] * 5]) for make in makers.values()))
            for id in range(300)
        ]

        def plain(value):
            return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

        self.feed(
            *json.loads(
                json.dumps([dict(zip(names, row, strict=True)) for row in rows], default=plain)
            )
        )
        columns = ", ".join(["id INT", *makers])
        for table, key in [("t", ""), ("keyed", "id")]:
            self.writing(columns, key=key, options=f"table = '{table}'")
            self.once("--start-over")
            self.assertEqual(self.sql(f"SELECT * FROM {table} ORDER BY id"), rows)
        shutil.rmtree(self.dir / "ckpt")
        same = " AND ".join(f"s.{name} <=> t.{name}" for name in names[:-1])
        self.job(f"""CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in');
            CREATE TABLE t USING postgres OPTIONS (url = '{self.url}', table = 't');
            SELECT count_if({same} AND s.nested <=> from_json(t.nested, 'a ARRAY<INT>')) AS n FROM s JOIN t ON s.id = t.id""")
        self.assertEqual(self.once(), [{"n": len(rows)}])

    def test_values_are_converted_to_the_columns_of_a_table_and_a_bad_one_is_alone(self):
        self.sql("""CREATE TYPE mood AS ENUM ('up'); CREATE DOMAIN two AS varchar(2);
            CREATE DOMAIN short AS two;
            CREATE TABLE t ("ID" smallint, u uuid, j jsonb, m mood, s short, c char(3), n numeric(6, 2),
                serial int GENERATED ALWAYS AS IDENTITY, own text DEFAULT 'x')""")
        good = {
            "id": 1,
            "u": str(uuid.UUID(int=5)),
            "j": '{"a": 1}',
            "m": "up",
            "s": "ab",
            "c": "abc",
            "n": 7,
        }
        bad = [
            {"id": 2**15},
            {"u": "no"},
            {"j": "{"},
            {"m": "down"},
            {"s": "abc"},
            {"c": "abcd"},
            {"n": 10**4},
            {"s": "\0"},
        ]
        self.feed(*(good | it for it in bad[:4]), good, *(good | it for it in bad[4:]))
        self.writing("id BIGINT, u STRING, j STRING, m STRING, s STRING, c STRING, n INT")
        self.once(code=SOME_REJECTED, says="PostgreSQL refuses it")
        expected = (1, uuid.UUID(int=5), {"a": 1}, "up", "ab", "abc", decimal.Decimal(7), "x")
        self.assertEqual(self.sql('SELECT "ID", u, j, m, s, c, n, own FROM t'), [expected])
        self.assertEqual(
            [json.loads(it["record"]) for it in self.rejected()], [good | it for it in bad]
        )

    def test_each_kind_of_constraint_refuses_one_row_once_through_crashes(self):
        self.sql("""CREATE TABLE parents AS SELECT generate_series(0, 4999) AS id;
            ALTER TABLE parents ADD PRIMARY KEY (id);
            CREATE TABLE t (id int NOT NULL UNIQUE CHECK (id <> 7) REFERENCES parents DEFERRABLE INITIALLY DEFERRED)""")
        self.feed(*numbered(3000), {}, {"id": 5}, {"id": -1}, *numbered(3000, 5000))
        self.writing("id INT")
        for point in ["committed:2", "sent", "published"]:
            self.crash(point)
        self.once()
        self.assertEqual(self.ids(), [id for id in range(5000) if id != 7])
        self.assertEqual(
            [json.loads(it["record"]).get("id") for it in self.rejected()], [7, None, 5, -1]
        )

    def test_a_trigger_refuses_one_row_under_any_code(self):
        self.sql("""CREATE TABLE t (id int);
            CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                IF NEW.id = 1 THEN RAISE 'no' USING errcode = 'U0001'; END IF;
                IF NEW.id = 2 THEN RAISE insufficient_privilege; END IF;
                ASSERT NEW.id <> 3; RETURN NEW; END $$;
            CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()""")
        self.feed(*numbered(5))
        self.writing("id INT")
        self.once(code=SOME_REJECTED)
        self.assertEqual((self.ids(), len(self.rejected())), ([0, 4], 3))

    def test_the_marks_are_beside_a_table_that_the_search_path_finds(self):
        self.sql(f"""CREATE SCHEMA app; CREATE TABLE app.t (id int);
            ALTER DATABASE {self.database} SET search_path = public, app""")
        self.feed({"id": 0})
        self.writing("id INT")
        self.once()
        self.assertEqual(self.sql("SELECT table_name FROM app.wasmhost_commits"), [("t",)])

    def test_infinity_in_a_lookup_table_is_the_last_time(self):
        self.sql("""CREATE TABLE t (id int, until timestamptz, since date);
            INSERT INTO t VALUES (0, 'infinity', '-infinity'), (1, NULL, '2024-01-01')""")
        self.feed(*numbered(2))
        self.job(f"""CREATE SOURCE s (id INT) USING json OPTIONS (path = 'in');
            CREATE TABLE t USING postgres OPTIONS (url = '{self.url}', table = 't');
            SELECT year(until) AS a, year(since) AS b FROM s JOIN t USING (id)""")
        self.assertEqual(self.once(), [{"a": 9999, "b": 1}, {"b": 2024}])

    def test_names_stay_names(self):
        self.sql('CREATE SCHEMA "a.b"')
        self.feed({"id": 1})
        self.writing(
            "id INT",
            'SELECT id AS `x"); --`, id AS `select` FROM s',
            "`select`",
            'table = \'"a.b"."t""; DROP"\'',
        )
        self.once()
        self.assertEqual(self.sql('SELECT "x""); --", "select" FROM "a.b"."t""; DROP"'), [(1, 1)])

    def test_upserts_deletes_and_whole_tables_follow_a_query(self):
        rand, counts = random.Random(5), {}
        query = "SELECT k, j, count(*) AS n FROM s GROUP BY k, j HAVING count(*) % 3 <> 0"
        sinks = {"keyed": ("(PRIMARY KEY (j, k))", query), "whole": ("", query)}
        sinks["one"] = ("", "SELECT count(*) AS n FROM s")
        job = "CREATE SOURCE s (k INT, j STRING) USING json OPTIONS (path = 'in');"
        for name, (key, select) in sinks.items():
            mode = ", outputMode = 'update'" * (name == "one")
            job += f"CREATE SINK {name} {key} USING postgres OPTIONS (url = '{self.url}', table = '{name}' {mode});"
            job += f"INSERT INTO {name} {select};"
        self.job(job)
        for point in POINTS:
            keys = [(rand.randrange(9), rand.choice("ab")) for _ in range(30)]
            counts |= {key: counts.get(key, 0) + keys.count(key) for key in keys}
            self.feed(*({"k": k, "j": j} for k, j in keys))
            self.crash(point)
            self.once()
            expected = sorted((*key, n) for key, n in counts.items() if n % 3)
            for table in ["keyed", "whole"]:
                self.assertEqual(self.sql(f"SELECT * FROM {table} ORDER BY 1, 2"), expected, point)
            self.assertEqual(self.sql("SELECT * FROM one"), [(sum(counts.values()),)])

    def test_the_last_row_of_a_key_wins_and_null_is_no_key(self):
        self.sql(
            "CREATE TABLE t (id int UNIQUE, s text, own text); INSERT INTO t VALUES (1, 'old', 'kept')"
        )
        self.feed({"id": 1, "s": "a"}, {"s": "b"}, {"id": 1, "s": "c"})
        self.writing("id INT, s STRING", key="id")
        self.once(code=SOME_REJECTED, says="`id` is NULL")
        self.assertEqual(self.sql("SELECT * FROM t"), [(1, "c", "kept")])

    def test_a_whole_table_may_become_empty(self):
        self.writing("id INT", "SELECT id FROM s GROUP BY id HAVING count(*) = 1")
        for expected in [[0], []]:
            self.feed(*numbered(1))
            self.once()
            self.assertEqual(self.ids(), expected)

    def test_a_table_that_does_not_fit_is_named_at_the_start(self):
        self.feed({"id": 1})
        for columns, query, key, says in [
            ("ids int", "id FROM s", "", "no column `id`"),
            ("id date", "id FROM s", "", "`id` is INT, and is date"),
            ("id numeric(9, 1)", "id * 0.25 AS id FROM s", "", "CAST it to DECIMAL(9,1)"),
            ("id int, more int NOT NULL", "id FROM s", "", "lacks `more`"),
            ("id int GENERATED ALWAYS AS (1) STORED", "id FROM s", "", "generated"),
            (
                "id int, n int DEFAULT 0, PRIMARY KEY (id, n)",
                "id FROM s",
                "id",
                "CREATE UNIQUE INDEX",
            ),
            ("id int); INSERT INTO t VALUES (1", "max(id) AS id FROM s", "", "would be replaced"),
            (
                "id int UNIQUE); CREATE TABLE child (id int REFERENCES t (id)",
                "max(id) AS id FROM s",
                "",
                "a foreign key",
            ),
            (
                "id int UNIQUE, n int GENERATED ALWAYS AS IDENTITY",
                "id, 1 AS n FROM s",
                "id",
                "only be updated to DEFAULT",
            ),
        ]:
            self.sql(f"DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t ({columns})")
            self.writing("id INT", f"SELECT {query}", key)
            self.once(code=UNUSABLE, says=says)
        self.job((self.dir / "job.sql").read_text().replace("USING postgres", "USING jdbc"))
        self.call("check", "job.sql", code=UNUSABLE, says="write `USING postgres")

    def test_a_lookup_table_is_read_again_and_a_broken_one_is_not_taken(self):
        self.sql("CREATE TABLE names AS SELECT 0 AS id, 1 AS n")
        self.job(f"""CREATE SOURCE s (id INT) USING json OPTIONS (path = 'in');
            CREATE TABLE names (id INT, n TINYINT) USING postgres OPTIONS (url = '{self.url}', table = 'names', refreshInterval = '0s');
            SELECT n FROM s JOIN names USING (id)""")
        self.start()
        for count, n in enumerate([1, 2, 999], 1):
            self.sql(f"UPDATE names SET n = {n}")
            self.feed({"id": 0})
            self.wait_until_read(count)
        self.assertEqual(
            [json.loads(it)["n"] for it in self.log().splitlines() if it[0] == "{"], [1, 2, 2]
        )
        self.assertIn("TINYINT", self.log())


class Delivery(PostgresCase):
    def test_a_crash_at_each_point_leaves_each_row_once(self):
        self.writing("id INT")
        for count, point in enumerate(POINTS):
            self.feed(*numbered(count * 10, count * 10 + 10))
            self.crash(point)
            self.once()
        self.assertEqual(self.ids(), list(range(10 * len(POINTS))))

    def test_a_server_that_is_killed_is_waited_for(self):
        # It would lose the commits that it had not flushed.
        self.sql(f"ALTER DATABASE {self.database} SET synchronous_commit = off")
        self.writing("id INT")
        rand, job = random.Random(6), self.start()
        self.wait(lambda: self.has(0))
        for part in range(12):
            self.feed(*numbered(part * 5000, part * 5000 + 5000))
            time.sleep(rand.uniform(0, 0.1))
            if part % 3 == 2:
                self.server.kill()
                if part == 11:
                    self.feed({"id": 60_000})
                    self.wait(lambda: "waiting for PostgreSQL" in self.log())
                self.server.start()
        self.wait(lambda: self.has(60_001))
        self.assertEqual((self.ids(), job.poll(), self.rejected()), (list(range(60_001)), None, []))

    def test_a_commit_whose_answer_is_lost_is_not_repeated(self):
        def relay(source, sink, is_client):
            while data := source.recv(1 << 16):
                if not is_client and b"COMMIT" in data and next(losses):
                    break
                sink.sendall(data)
            for end in (source, sink):
                end.shutdown(socket.SHUT_RDWR)

        def accept():
            while True:
                ends = (
                    listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self.server.ports[0])),
                )
                for arguments in [(*ends, True), (*ends[::-1], False)]:
                    threading.Thread(target=quietly, args=[relay, *arguments], daemon=True).start()

        def quietly(work, *arguments):
            with contextlib.suppress(OSError):
                work(*arguments)

        listener, losses = (
            self.enterContext(socket.create_server(("127.0.0.1", 0))),
            itertools.cycle([True, False, True]),
        )
        threading.Thread(target=quietly, args=[accept], daemon=True).start()
        self.url = f"postgresql://test@127.0.0.1:{listener.getsockname()[1]}/{self.database}?sslmode=disable"
        self.writing("id INT")
        for id in range(4):
            self.feed({"id": id})
            self.once()
        self.assertEqual(self.ids(), list(range(4)))

    def test_a_second_copy_fences_the_first_and_a_stale_one_is_refused(self):
        self.writing("id INT")
        self.feed({"id": 0})
        self.once()
        for copy in ["second", "stale"]:
            shutil.copytree(self.dir / "ckpt", self.dir / copy)
        run = self.sql("SELECT run FROM wasmhost_commits")
        first = self.start()
        self.wait(lambda: self.sql("SELECT run FROM wasmhost_commits") != run)
        first.send_signal(signal.SIGSTOP)
        self.feed({"id": 1})
        self.call("run", "job.sql", "--once", "--checkpoint", "second")
        first.send_signal(signal.SIGCONT)
        self.assertEqual(first.wait(), FAILED)
        self.assertIn("fenced", self.log())
        self.call(
            "run", "job.sql", "--once", "--checkpoint", "stale", code=UNUSABLE, says="written twice"
        )
        self.assertEqual(self.ids(), [0, 1])

    def test_a_table_that_was_dropped_is_noticed(self):
        self.writing("id INT")
        self.feed({"id": 0})
        self.once()
        self.sql("DROP TABLE t")
        self.once(code=UNUSABLE, says="lacks the mark")
        self.once("--start-over")
        self.assertEqual(self.ids(), [0])

    def test_tls_and_a_password_are_checked_and_few_rights_are_enough(self):
        self.writing("id INT")
        self.once()
        user = self.database
        self.sql(f"""CREATE USER {user} PASSWORD 'hunter2@'; GRANT INSERT ON t TO {user};
            GRANT SELECT, INSERT, UPDATE ON wasmhost_commits TO {user};
            ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (id = 0)""")
        self.feed({"id": 0})
        shutil.copy(self.server.data / "certificate.pem", self.dir / "ca.pem")
        servers.self_signed(self.dir / "other.pem")
        for password, host, parameters, says in [
            ("hunter3", "127.0.0.1", "", "password authentication failed"),
            ("hunter2%40", "127.0.0.1", "sslmode=disable", "no encryption"),
            ("hunter2%40", "127.0.0.1", "sslmode=verify-ca", "certificate"),
            ("hunter2%40", "127.0.0.1", "sslrootcert=other.pem", "certificate"),
            ("hunter2%40", "localhost", "sslmode=verify-full&sslrootcert=ca.pem", "mismatch"),
            ("hunter2%40", "127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem", ""),
        ]:
            self.url = (
                f"postgres://{user}:{password}@{host}:{self.server.ports[0]}/{user}?{parameters}"
            )
            self.writing("id INT")
            self.once(code=UNUSABLE if says else 0, says=says)
            self.assertNotIn("hunter", self.said + self.call("check", "job.sql"))
        self.feed({"id": 1})
        self.once(code=SOME_REJECTED, says="row-level security")
        self.assertEqual(self.ids(), [0])
        self.sql(f"REVOKE INSERT ON t FROM {user}")
        self.once(code=UNUSABLE, says="permission denied")

    def test_a_password_that_is_not_escaped_is_not_shown(self):
        for password in ["a@hunter", "1?hunter"]:
            self.url = f"postgres://test:{password}@127.0.0.1/d?hostaddr=127.0.0.1&port={self.server.ports[0]}"
            self.writing("id INT")
            self.call("check", "job.sql", code=UNUSABLE, says="%40")
            self.assertNotIn("hunter", self.said)
