"""The folder that holds a checkpoint of Spark's for each query, and what ties them to their job."""

import hashlib
import json
import secrets

from wasmhost.job import s3
from wasmhost.job.events import Unusable
from wasmhost.job.places import Place
from wasmhost.job.spec import DistinctView, QuerySpec, Spec, query_name

FORMAT = 2
# The binary refuses a folder that has the first, as we do one that has the second.
OURS, NATIVE = "spark.json", "checkpoint.db"


class Checkpoint:
    """Claims `folder`, or says why it cannot."""

    def __init__(self, folder: Place, spec: Spec) -> None:
        self.folder = folder
        self.staged = self.folder / "staged"
        _claim(folder)
        if spec["start_over"] and not spec["appends"]:
            _refuse_old_rows(spec)
        stored = _read(folder / OURS)
        if spec["start_over"] or stored is None:
            (self.folder / "queries").remove()
            stored = secrets.token_hex(8), {}, set()
        self.id, identities, self.of_format_1 = stored
        for query in spec["queries"]:
            name, identity = query_name(query), _identity(query, spec)
            if self.last_batch(query, "offsets") is None:
                self.place(query).remove()
                self.of_format_1.discard(name)
            elif identities.get(name) != identity:
                raise Unusable(
                    f"the query of `{name}` no longer fits checkpoint {folder}: on Spark its "
                    "sources and its sink's kind must stay, and if it keeps a state, its text too",
                    "change it back, or pass --start-over to read all input again",
                )
            identities[name] = identity
        older = sorted(self.of_format_1)
        content = {"format": FORMAT, "id": self.id, "queries": identities, "of_format_1": older}
        (folder / OURS).write([json.dumps(content).encode()])

    def statement(self, query: QuerySpec) -> tuple[str, list[DistinctView]]:
        """The SQL that fits the query's state, and its views."""
        is_older = query_name(query) in self.of_format_1
        return query["of_format_1"] if is_older else (query["sql"], query["distinct"])

    def place(self, query: QuerySpec) -> Place:
        """Spark's checkpoint of one query, under a name that is safe whatever its sink's."""
        name = hashlib.sha256(query_name(query).encode()).hexdigest()
        return self.folder / "queries" / name[:16]

    def last_batch(self, query: QuerySpec, log: str) -> int | None:
        """The last that Spark has begun, as its `offsets` show, or ended, as its `commits` do."""
        names = (self.place(query) / log).names()
        return max((int(name) for name in names if name.isdigit()), default=None)


def _refuse_old_rows(spec: Spec) -> None:
    """Starting over would write them a second time."""
    for query in spec["queries"]:
        sink = query["sink"]
        if sink["path"] and query["mode"] != "complete":
            files = s3.place(sink["path"]).files()
            has_rows = any("/part-" in f"/{it}" and not it.startswith(".") for it in files)
        else:
            has_rows = sink["connector"] == "kafka"
        if has_rows:
            raise Unusable(
                f"starting over would write the rows of sink `{sink['name']}` again",
                "write elsewhere, or pass --start-over=append to add to it",
            )


def _claim(folder: Place) -> None:
    names = folder.names()
    if NATIVE in names:
        raise Unusable(
            f"{folder} is the checkpoint of a job that ran without --master",
            "Spark cannot go on from it; give another --checkpoint",
        )
    if OURS not in names and (others := names - {"lock", "lost+found", f".{OURS}.tmp"}):
        raise Unusable(
            f"{folder} is not a checkpoint: it holds `{min(others)}`",
            "give --checkpoint a new or empty folder",
        )
    if not folder.claim(is_private=OURS not in names):
        raise Unusable(
            f"checkpoint {folder} is in use by another process",
            "stop that job first, or give this one another --checkpoint",
        )


def _read(path: Place) -> tuple[str, dict[str, str], set[str]] | None:
    """The checkpoint's id, the identity of each query, and the queries that format 1 has begun."""
    if (content := path.read()) is None:
        return None
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise Unusable(
                f"the checkpoint has format {stored['format']}, which only a newer wasmhost can "
                f"open; this one knows {FORMAT}",
                "upgrade wasmhost",
            )
        older = stored["queries" if stored["format"] == 1 else "of_format_1"]
        return stored["id"], dict(stored["queries"]), set(older)
    except (ValueError, LookupError, TypeError):
        raise Unusable(
            f"the checkpoint is damaged: {path} cannot be read",
            "move it away, and pass --start-over to read all input again",
        ) from None


def _identity(query: QuerySpec, spec: Spec) -> str:
    """Spark knows sources and states only by their places, and files by their whole paths."""
    sources = [spec["sources"][place] for place in query["sources"]]
    read = [[source["name"].lower(), source["connector"], source["path"]] for source in sources]
    parts = [read, query["sink"]["connector"], query["mode"], query["state"]]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
