"""The folder that holds a checkpoint of Spark's for each query, and what ties them to their job."""

import hashlib
import json
import secrets
from pathlib import Path

from wasmhost.job import disk
from wasmhost.job.events import Unusable
from wasmhost.job.spec import QuerySpec, Spec

FORMAT = 1
# The binary refuses a folder that has the first, as we do one that has the second.
OURS, NATIVE = "spark.json", "checkpoint.db"


class Checkpoint:
    """Claims `folder`, or says why it cannot."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder = folder.absolute()
        self.staged = self.folder / "staged"
        _claim(folder)
        if spec["start_over"] and not spec["appends"]:
            _refuse_old_rows(spec)
        stored = _read(folder / OURS)
        if spec["start_over"] or stored is None:
            disk.remove(self.folder / "queries")
            stored = secrets.token_hex(8), {}
        self.id, identities = stored
        for query in spec["queries"]:
            name, identity = query["sink"]["name"].lower(), _identity(query, spec)
            if self.last_batch(query, "offsets") is None:
                disk.remove(self.place(query))
            elif identities.get(name) != identity:
                raise Unusable(
                    f"the query of `{name}` no longer fits checkpoint {folder}: on Spark its "
                    "sources and its sink's kind must stay, and if it keeps a state, its text too",
                    "change it back, or pass --start-over to read all input again",
                )
            identities[name] = identity
        content = {"format": FORMAT, "id": self.id, "queries": identities}
        disk.replace(folder / OURS, [json.dumps(content).encode()])

    def place(self, query: QuerySpec) -> Path:
        """Spark's checkpoint of one query, under a name that is safe whatever its sink's."""
        name = hashlib.sha256(query["sink"]["name"].lower().encode()).hexdigest()
        return self.folder / "queries" / name[:16]

    def last_batch(self, query: QuerySpec, log: str) -> int | None:
        """The last that Spark has begun, as its `offsets` show, or ended, as its `commits` do."""
        batches = (self.place(query) / log).glob("[0-9]*")
        return max((int(it.name) for it in batches if it.name.isdigit()), default=None)


def _refuse_old_rows(spec: Spec) -> None:
    """Starting over would write them a second time."""
    for query in spec["queries"]:
        sink = query["sink"]
        if sink["path"] and query["mode"] != "complete":
            files = (it.relative_to(sink["path"]) for it in Path(sink["path"]).rglob("part-*"))
            has_rows = any(not it.parts[0].startswith(".") for it in files)
        else:
            has_rows = sink["connector"] == "kafka"
        if has_rows:
            raise Unusable(
                f"starting over would write the rows of sink `{sink['name']}` again",
                "write elsewhere, or pass --start-over=append to add to it",
            )


def _claim(folder: Path) -> None:
    names = {it.name for it in folder.iterdir()} if folder.is_dir() else set()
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
    if OURS not in names:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    if not disk.claim(folder / "lock"):
        raise Unusable(
            f"checkpoint {folder} is in use by another process",
            "stop that job first, or give this one another --checkpoint",
        )


def _read(path: Path) -> tuple[str, dict[str, str]] | None:
    """The checkpoint's id, and the identity of each query."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise Unusable(
                f"the checkpoint has format {stored['format']}, which only a newer wasmhost can "
                f"open; this one knows {FORMAT}",
                "upgrade wasmhost",
            )
        return stored["id"], dict(stored["queries"])
    except FileNotFoundError:
        return None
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
