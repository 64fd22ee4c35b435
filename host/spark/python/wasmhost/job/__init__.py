"""Runs a job on Spark Structured Streaming, for `wasmhost run --master`. It is no API.

The binary has parsed and checked the job, and sends a `spec` with one statement of SQL for each
query. The `checkpoint` is claimed, the `session` started, and `sources` and `rejections` supply the
names that the SQL uses. Each of the `queries` then takes its batches to one of the `sinks`.
`events` go back to the binary's log.
"""
