"""The jobs that are raced on files, each with the input that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import sql

DAYS, CUSTOMERS = 10, 100_000
PLACES = "['VT', 'IL', 'CA', 'NJ', 'NY', 'TX', 'WA']"


@dataclass
class Workload:
    job: str
    # What is selected for each number `n`, and the options with which it is saved.
    columns: str
    options: str = ""

    def generate(self, data: Path, rows: int, files: int = 40) -> Path:
        data.mkdir()
        script = f"""
            COPY (SELECT n AS customer_id, 'customer ' || n AS customer_name,
                         {PLACES}[n % 7 + 1] AS customer_location
                  FROM range({CUSTOMERS}) t(n)) TO '{data}/customers.csv';"""
        for part in range(files):
            date = f"2024-06-{part % DAYS + 1:02}"
            name = f"orders/date={date}/{part}.csv" if self.is_join else f"lines/{part}.json"
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            numbers = f"range({rows * part // files}, {rows * (part + 1) // files}) t(n)"
            columns = self.columns.replace("$DATE", date)
            script += f"COPY (SELECT {columns} FROM {numbers}) TO '{data / name}' {self.options};"
        sql(script)
        return data

    @property
    def is_join(self) -> bool:
        return self.job in ("join", "wide")

    @property
    def digest(self) -> Callable[[Path], str]:
        """Sums up the rows in a folder, in whatever order and files they are."""
        joined = "customer_id, pid, pname, customer_name, customer_location, CAST(date AS VARCHAR)"
        columns = joined if self.is_join else "name, CAST(total AS DOUBLE)"
        rows = "read_ndjson('{}/**/*.json')"
        return lambda out: sql(f"SELECT count(*), sum(hash({columns})) FROM {rows.format(out)}")


def order(name: str = "'product '") -> str:
    """One order in 21 has no customer."""
    return f"""
        hash(n) % {CUSTOMERS * 21 // 20} AS customer_id, printf('%04d', hash(-n) % 5000) AS pid,
        {name} || hash(-n) % 5000 AS pname, '$DATE' AS date"""


def line(names: int) -> str:
    return f"""
        'fruit' || hash(n) % {names} AS NAME, CAST(hash(-n) % 200 AS VARCHAR) AS NUM,
        'a rather green thing ' || n % 250000 AS "DESC" """


NOTES = ", ".join(f"'note ' || hash(n + {k}) % {10 ** (k % 5 + 1)} AS c{k}" for k in range(16))
NESTED = """
    n AS id, {'NAME': 'fruit' || hash(n) % 1000, 'tags': ['green', 'lot ' || n % 97]} AS item,
    {'NUM': hash(-n) % 200, 'paid': n % 3 = 0, 'by': {'till': n % 12, 'note': 'said "hi"'}} AS sale"""
# One product in 50 has a quote and a line break in its name, and all have a comma.
AWKWARD = """if(n % 50 = 0, '12" tray,' || chr(10), 'product, boxed ')"""

WORKLOADS = {
    "join": Workload("join", order()),
    "sum": Workload("sum", line(1000)),
    "join, 20 columns": Workload("wide", f"{order()}, {NOTES}"),
    "join, quoted fields": Workload("join", order(AWKWARD), "(FORCE_QUOTE *)"),
    "sum, nested JSON": Workload("nested", NESTED),
    "sum, a million keys": Workload("sum", line(1_000_000)),
}
