"""The inputs of a job. Each makes random changes, writes them as files, and knows its rows."""

import json
import os
from pathlib import Path

from relations import DOMAINS, Dice, Relation, Type, Value, literal

Row = dict[str, object]

COLUMNS = [
    Value("id", Type.INT),
    Value("k", Type.INT),
    Value("v", Type.INT),
    Value("s", Type.STRING),
    Value("ts", Type.TIMESTAMP),
    Value("price", Type.DECIMAL),
    Value("x", Type.DOUBLE),
]
SCHEMA = ", ".join(f"{column.sql} {column.type.value}" for column in COLUMNS)
IDS = range(8)
DEBEZIUM = ", format = 'debezium-json', decimalEncoding = 'string'"
# Files are read in the order of their dates, and files that are written at once may share one.
FIRST_FILE_DATE = 1_700_000_000


class Source:
    """Files of JSON, which only add rows."""

    statement, format, constraint, options = "SOURCE", "json", "", ""

    def __init__(self, dice: Dice, name: str) -> None:
        self.dice = dice
        self.name = name
        self.rows: list[Row] = []
        self.files = 0

    def relation(self) -> Relation:
        return Relation(self.name, COLUMNS, len(IDS))

    def declaration(self) -> str:
        return (
            f"CREATE {self.statement} {self.name} ({SCHEMA}{self.constraint})\n"
            f"  USING {self.format} OPTIONS (path = '{self.name}'{self.options});"
        )

    def duckdb_table(self) -> str:
        """Statements that give DuckDB the rows so far."""
        create = f"CREATE OR REPLACE TABLE {self.name} ({SCHEMA});"
        rows = (", ".join(literal(row[it.sql], it.type) for it in COLUMNS) for row in self.rows)
        insert = f"INSERT INTO {self.name} VALUES ({'), ('.join(rows)});"
        return create + insert if self.rows else create

    def feed(self, folder: Path) -> None:
        """Makes some changes, and writes them as a new file. The first call makes several."""
        count = self.dice.choice([0, 1, 1, 2, 3, 5]) if self.files else self.dice.randint(3, 7)
        records = [record for _ in range(count) for record in self.change()]
        if records:
            self.files += 1
            file = folder / self.name / f"{self.files:02}.{self.format}"
            file.parent.mkdir(exist_ok=True)
            file.write_text("".join(f"{line}\n" for line in self.lines(records)))
            os.utime(file, (FIRST_FILE_DATE + self.files,) * 2)

    def lines(self, records: list[Row]) -> list[str]:
        return [json.dumps(record) for record in records]

    def change(self) -> list[Row]:
        """Changes the rows, and returns the records that say so."""
        self.rows.append(self.new_row())
        return self.rows[-1:]

    def new_row(self) -> Row:
        if self.rows and self.dice.chance(0.15):
            return self.dice.choice(self.rows)
        return {"id": self.dice.choice(IDS)} | {it.sql: self.cell(it) for it in COLUMNS[1:]}

    def cell(self, column: Value) -> object:
        return None if self.dice.chance(0.15) else self.dice.choice(DOMAINS[column.type])

    def edited(self, row: Row) -> Row:
        return row | {it.sql: self.cell(it) for it in self.dice.some(COLUMNS[1:], 1, 5)}


class CsvSource(Source):
    format = "csv"

    def lines(self, records: list[Row]) -> list[str]:
        cells = [["" if cell is None else str(cell) for cell in it.values()] for it in records]
        return [",".join(line) for line in [list(records[0]), *cells]]


class Table(CsvSource):
    """One file, which never changes."""

    statement = "TABLE"

    def feed(self, folder: Path) -> None:
        if not self.files:
            super().feed(folder)


class Changelog(Source):
    """Debezium's events for a table without a key, each with the whole old row."""

    options = f"{DEBEZIUM}, replicaIdentity = 'full'"

    def __init__(self, dice: Dice, name: str) -> None:
        super().__init__(dice, name)
        self.log: list[Row] = []

    def change(self) -> list[Row]:
        if not self.rows or self.dice.chance(0.35 if self.files else 0.8):
            return self.insert()
        if self.dice.chance(0.04):
            return [event for _ in range(len(self.rows)) for event in self.delete(self.rows.pop())]
        old = self.rows.pop(self.dice.randrange(len(self.rows)))
        return self.update(old) if self.dice.chance(0.6) else self.delete(old)

    def insert(self) -> list[Row]:
        return self.event("c", None, self.new_row())

    def update(self, old: Row) -> list[Row]:
        return self.event("u", old, self.edited(old))

    def delete(self, old: Row) -> list[Row]:
        return self.event("d", old, None)

    def event(self, op: str, before: Row | None, after: Row | None) -> list[Row]:
        if after:
            self.rows.append(after)
        source = {"lsn": 100 + 8 * len(self.log)}
        self.log.append({"op": op, "before": before, "after": after, "source": source})
        return self.log[-1:]


class KeyedChangelog(Changelog):
    """Debezium's events for a table with a key. They may lack the old row, and may come again."""

    constraint, options = ", PRIMARY KEY (id)", DEBEZIUM

    def change(self) -> list[Row]:
        if self.log and self.dice.chance(0.12):
            start = self.dice.randrange(len(self.log))
            return self.log[start : start + self.dice.randint(1, 6)]
        return super().change()

    def insert(self) -> list[Row]:
        return self.event("c", None, self.new_row() | {"id": self.free_id()})

    def update(self, old: Row) -> list[Row]:
        new = self.edited(old)
        if self.dice.chance(0.2):
            return self.event("u", self.before(old), new | {"id": self.free_id()})
        return self.event("u", self.dice.choice([None, old]), new)

    def delete(self, old: Row) -> list[Row]:
        return self.event("d", self.before(old), None)

    def before(self, old: Row) -> Row:
        return self.dice.choice([old, dict.fromkeys(old) | {"id": old["id"]}])

    def free_id(self) -> int:
        taken = [row["id"] for row in self.rows]
        return self.dice.choice([it for it in range(len(taken) + 2) if it not in taken])


def stream(dice: Dice, name: str) -> Source:
    return dice.weighted({Source: 1, CsvSource: 1, Changelog: 2, KeyedChangelog: 4})(dice, name)
