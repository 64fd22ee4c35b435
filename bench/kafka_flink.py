"""kafka.sql on Flink, with its built-in JSON function: exactly-once|at-least-once [--once].

With --once it prints the seconds of its job, which leaves out the start of the JVM.
"""

import os
import sys

from flink_session import start


def main(guarantee: str, is_once: bool) -> None:
    # Its results become visible only at a checkpoint, if they are exactly once.
    interval = "100 ms" if guarantee == "exactly-once" and not is_once else "1 s"
    execute = start(
        {
            "execution.checkpointing.interval": interval,
            "execution.checkpointing.dir": f"file://{os.getcwd()}/ckpt",
            "execution.buffer-timeout.interval": "1 ms",
        }
    )
    kafka = f"'connector' = 'kafka', 'properties.bootstrap.servers' = '{os.environ['KAFKA']}'"
    end = ", 'scan.bounded.mode' = 'latest-offset'" if is_once else ""
    execute(f"""
        CREATE TABLE lines (line STRING) WITH ({kafka}, 'topic' = '{os.environ["FROM"]}',
            'format' = 'raw', 'scan.startup.mode' = 'earliest-offset'{end})""")
    execute(f"""
        CREATE TABLE results (name STRING, num STRING) WITH ({kafka}, 'topic' = '{os.environ["TO"]}',
            'key.format' = 'raw', 'key.fields' = 'name',
            'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY',
            'sink.delivery-guarantee' = '{guarantee}',
            'sink.transactional-id-prefix' = '{os.environ["TO"]}',
            'properties.transaction.timeout.ms' = '60000')""")
    selected = "JSON_VALUE(line, '$.NAME'), JSON_VALUE(line, '$.NUM')"
    print(execute(f"INSERT INTO results SELECT {selected} FROM lines"))


if __name__ == "__main__":
    main(sys.argv[1], "--once" in sys.argv)
