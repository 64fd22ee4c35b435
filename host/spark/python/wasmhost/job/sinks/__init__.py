"""Where each batch's rows go."""

from wasmhost.job.checkpoint import Checkpoint
from wasmhost.job.sinks.delta import Table
from wasmhost.job.sinks.folder import Folder
from wasmhost.job.sinks.screen import Screen
from wasmhost.job.sinks.sink import Sink
from wasmhost.job.sinks.topic import Topic
from wasmhost.job.spec import QuerySpec, Spec


def open_sink(query: QuerySpec, checkpoint: Checkpoint, job: Spec) -> Sink:
    match query["sink"]["connector"]:
        case "kafka":
            return Topic(query["sink"])
        case "delta":
            return Table(query, checkpoint, job)
        case "console" | "stdout":
            return Screen(query)
    return Folder(query, checkpoint, job)
