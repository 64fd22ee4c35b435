"""Values as wasmhost writes them in CSV and JSON."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from wasmhost.job.spec import End, chosen, csv_dialect, flag, quoted

# As `is_formula` in host/formats/src/csv/write.rs.
FORMULA = r"(?s)^\s*(=|[+-](?![\d ().,/%-]*$|\d*\.?\d*[eE][+-]?\d+$)|@.*[(|!=+&])"


def notation(end: End, format: str) -> dict[str, str]:
    options = chosen(end, "dateformat", "timestampformat", "ignorenullfields", "nullvalue")
    return options | (csv_dialect(end) | {"emptyValue": ""} if format == "csv" else {})


def printable(end: End, format: str, partitions: list[str]) -> list[Column]:
    """The columns, with those as text that Spark would print in another way than wasmhost."""
    defuses = format == "csv" and end["connector"] == "csv" and flag(end, "escapeformulas", True)
    columns = []
    for name, of in end["columns"]:
        column = F.col(quoted(name))
        match of if format in ("csv", "json") and name not in partitions else None:
            case "TIMESTAMP" if "timestampformat" not in end["options"]:
                micros = F.date_format(column, "yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'")
                column = F.regexp_replace(micros, "000Z$", "Z")
            case "BINARY" if format == "csv":
                column = F.regexp_replace(F.base64(column), r"\s", "")
            case "STRING" if defuses:
                column = F.when(column.rlike(FORMULA), F.concat(F.lit("'"), column)).otherwise(
                    column
                )
        columns.append(column.alias(name))
    return columns
