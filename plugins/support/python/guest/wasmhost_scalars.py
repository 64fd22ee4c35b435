"""Converts columns of the types that have no parts."""

from abc import ABC, abstractmethod
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import batched, islice
from typing import Any

from wasmhost_buffers import Reader, Writer

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_DAY = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)
SCALE = 18
# It has digits enough for any value, so it rounds only where it is told to.
EXACT = Context(prec=80, rounding=ROUND_HALF_UP)
DECIMAL_LIMIT = Decimal(10) ** (38 - SCALE)


class MisfitError(Exception):
    """A result is not of the type that its hint says."""


class Column(ABC):
    """Converts many values of one type at once."""

    description: object
    # Whether a value may be changed after it has been returned.
    is_mutable = False

    @abstractmethod
    def read(self, reader: Reader, count: int) -> list[Any]: ...

    def snapshot(self, value: Any) -> Any:
        """A result as `write` takes it, which no later call can change."""
        return value

    @abstractmethod
    def write(self, writer: Writer, values: list[Any]) -> None: ...


def misfit(found: type, hint: str) -> MisfitError:
    name = "None" if found is type(None) else found.__name__
    return MisfitError(f"{name} where its type hint says {hint}")


def require(values: list[Any], hint: str, *accepted: type, but: type | tuple[()] = ()) -> None:
    for found in set(map(type, values)):
        if not issubclass(found, accepted) or issubclass(found, but):
            raise misfit(found, hint)


class Bools(Column):
    description = "bool"

    def read(self, reader: Reader, count: int) -> list[bool]:
        return list(map(bool, reader.data()))

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "bool", bool)
        writer.data.append(bytes(values))


class Ints(Column):
    description = "s64"

    def read(self, reader: Reader, count: int) -> list[int]:
        return reader.numbers("q")

    def write(self, writer: Writer, values: list[Any]) -> None:
        try:
            writer.numbers("q", values)
        except TypeError, OverflowError:
            require(values, "int", int)
            raise MisfitError("an int that is out of range for BIGINT") from None


class Floats(Column):
    description = "f64"

    def read(self, reader: Reader, count: int) -> list[float]:
        return reader.numbers("d")

    def write(self, writer: Writer, values: list[Any]) -> None:
        try:
            writer.numbers("d", values)
        except TypeError, OverflowError:
            require(values, "float", float, int)
            raise MisfitError("an int that is out of range for DOUBLE") from None


class Strings(Column):
    description: object = "string"

    def read(self, reader: Reader, count: int) -> list[Any]:
        # In this interpreter `rsplit` is a fifth faster than `split`.
        pieces, inner = reader.text().rsplit("\0"), reader.numbers("I")
        pieces.pop()
        if not inner:
            return pieces
        rest = iter(pieces)
        return ["\0".join(islice(rest, nuls + 1)) for nuls in inner]

    def write(self, writer: Writer, values: list[Any]) -> None:
        try:
            text = "\0".join([*values, ""])
            if not text.isascii():
                text.encode()
        except TypeError, UnicodeError:
            require(values, "str", str)
            raise MisfitError("a str with half a surrogate pair") from None
        has_nuls = text.count("\0") > len(values)
        writer.numbers("I", [value.count("\0") for value in values] if has_nuls else [])
        writer.text.append(text)


class Bytes(Column):
    description = "bytes"
    is_mutable = True

    def read(self, reader: Reader, count: int) -> list[bytes]:
        lengths, joined, end = reader.numbers("I"), reader.data(), 0
        return [joined[end : (end := end + length)] for length in lengths]

    def snapshot(self, value: Any) -> Any:
        return bytes(value) if isinstance(value, bytearray) else value

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "bytes", bytes)
        writer.numbers("I", map(len, values))
        writer.data.append(b"".join(values))


class Dates(Column):
    description = "date"

    def read(self, reader: Reader, count: int) -> list[date]:
        return [date.fromordinal(EPOCH_DAY + days) for days in reader.numbers("i")]

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "date", date, but=datetime)
        writer.numbers("i", [value.toordinal() - EPOCH_DAY for value in values])


class Timestamps(Column):
    """They arrive in UTC, and a result without a zone is taken to be in UTC, as in a job."""

    description = "timestamp"

    def read(self, reader: Reader, count: int) -> list[datetime]:
        return [EPOCH + MICROSECOND * micros for micros in reader.numbers("q")]

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "datetime", datetime)
        aware = [it.replace(tzinfo=UTC) if it.utcoffset() is None else it for it in values]
        writer.numbers("q", [(value - EPOCH) // MICROSECOND for value in aware])


class StoredTimestamps(Timestamps):
    """Those of a state. One without a zone would come back with one, and then not compare."""

    def write(self, writer: Writer, values: list[Any]) -> None:
        super().write(writer, values)
        if any(value.utcoffset() is None for value in values):
            raise MisfitError("a state with a datetime that has no time zone")


class Decimals(Column):
    description = "decimal"

    def read(self, reader: Reader, count: int) -> list[Decimal]:
        numbers = (
            int.from_bytes(it, "little", signed=True)
            for it in batched(reader.data(), 16, strict=True)
        )
        return [self.shortest(number) for number in numbers]

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "Decimal", Decimal, int)
        numbers = (self.unscaled(Decimal(value)) for value in values)
        writer.data.append(b"".join([it.to_bytes(16, "little", signed=True) for it in numbers]))

    @staticmethod
    def shortest(unscaled: int) -> Decimal:
        whole, fraction = divmod(unscaled, 10**SCALE)
        return EXACT.normalize(EXACT.scaleb(unscaled, -SCALE)) if fraction else Decimal(whole)

    @staticmethod
    def unscaled(value: Decimal) -> int:
        if not value.is_finite() or value.copy_abs() >= DECIMAL_LIMIT:
            raise MisfitError(f"{value:.6g}, which DECIMAL(38,18) cannot hold")
        return int(EXACT.to_integral_value(EXACT.scaleb(value, SCALE)))


class Choices(Strings):
    """An Enum, by the names of its members, or a Literal of strings."""

    def __init__(self, hint: str, by_name: dict[str, Any]) -> None:
        self.hint, self.by_name = hint, by_name
        self.names = {value: name for name, value in by_name.items()}
        self.description = {"enum": list(by_name)}

    def read(self, reader: Reader, count: int) -> list[Any]:
        return [self.by_name[name] for name in super().read(reader, count)]

    def write(self, writer: Writer, values: list[Any]) -> None:
        try:
            names = [self.names[value] for value in values]
        except KeyError, TypeError:
            raise MisfitError(f"a value that is not one of {self.hint}") from None
        super().write(writer, names)
