"""Jobs on a Delta table in the scratch folder."""

import json

from deltalake import DeltaTable
from harness import Case


class DeltaCase(Case):
    def setUp(self):
        super().setUp()
        self.table = self.dir / "t"

    def writing(self, columns, options="", query="SELECT * FROM s", key=""):
        """Has the job write `in` to the table."""
        key = key and f"(PRIMARY KEY ({key}))"
        self.job(f"""
            CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in');
            CREATE SINK o {key} USING delta OPTIONS (path = 't' {options and "," + options});
            INSERT INTO o {query}""")

    def reading(self, options="", columns="", query="SELECT * FROM s"):
        """Has the job print the table."""
        source = f"CREATE SOURCE s {columns and f'({columns})'} USING delta"
        options = f"OPTIONS (path = 't' {options and ',' + options})"
        self.job(f"{source} {options}; {query}")

    def rows(self, **filters):
        """As `deltalake` reads them."""
        return DeltaTable(self.table).to_pyarrow_table(**filters).to_pylist()

    def actions(self, kind, version=None):
        version = DeltaTable(self.table).version() if version is None else version
        lines = (self.table / f"_delta_log/{version:020}.json").read_text().splitlines()
        return [action[kind] for action in map(json.loads, lines) if kind in action]
