"""Flink as every benchmark runs it: one JVM on loopback, with a task for each core."""

import os
import sysconfig
from collections.abc import Callable

from py4j.java_gateway import JavaGateway

ADDRESSES = [
    "rest.address",
    "rest.bind-address",
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "taskmanager.host",
    "taskmanager.bind-host",
]


def start(settings: dict[str, str]) -> Callable[[str], float]:
    """Gives what runs a statement, and says how many seconds its job has taken, if it has one."""
    jvm = JavaGateway.launch_gateway(
        classpath=f"{sysconfig.get_path('purelib')}/pyflink/lib/*",
        javaopts=["-Xmx10g", "-XX:+UseParallelGC"],
        die_on_exit=True,
    ).jvm
    usual = dict.fromkeys(ADDRESSES, "127.0.0.1") | {
        "rest.bind-port": "0",
        "parallelism.default": str(os.cpu_count()),
        "pipeline.object-reuse": "true",
    }
    configuration = jvm.org.apache.flink.configuration.Configuration()
    for key, value in (usual | settings).items():
        configuration.setString(key, value)
    api = jvm.org.apache.flink.table.api
    builder = api.EnvironmentSettings.newInstance().withConfiguration(configuration)
    tables = api.TableEnvironment.create(builder.inStreamingMode().build())

    def execute(statement: str) -> float:
        job = tables.executeSql(statement).getJobClient()
        if not job.isPresent():
            return 0
        return float(job.get().getJobExecutionResult().get().getNetRuntime()) / 1000

    return execute
