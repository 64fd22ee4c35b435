"""Converts columns of the types that have parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from wasmhost_buffers import Reader, Writer
from wasmhost_scalars import Column, MisfitError, misfit


def snapshots(column: Column, values: Iterable[Any]) -> list[Any]:
    return list(map(column.snapshot, values) if column.is_mutable else values)


class Options(Column):
    def __init__(self, value: Column) -> None:
        self.value, self.is_mutable = value, value.is_mutable
        self.description = {"option": value.description}

    def read(self, reader: Reader, count: int) -> list[Any]:
        if not (present := reader.data()):
            return self.value.read(reader, count)
        values = iter(self.value.read(reader, present.count(1)))
        return [next(values) if is_present else None for is_present in present]

    def snapshot(self, value: Any) -> Any:
        return None if value is None else self.value.snapshot(value)

    def write(self, writer: Writer, values: list[Any]) -> None:
        present = [value for value in values if value is not None]
        has_gaps = len(present) < len(values)
        writer.data.append(bytes([value is not None for value in values]) if has_gaps else b"")
        self.value.write(writer, present)


class Lists(Column):
    is_mutable = True

    def __init__(self, item: Column, make: Callable[[Iterable[Any]], Any]) -> None:
        self.item, self.make = item, make
        self.description = {"list": item.description}

    def read(self, reader: Reader, count: int) -> list[Any]:
        lengths, make = reader.numbers("I"), self.make
        items = iter(self.item.read(reader, sum(lengths)))
        return [make(islice(items, length)) for length in lengths]

    def snapshot(self, value: Any) -> list[Any]:
        if not isinstance(value, (list, tuple, set, frozenset)):
            raise misfit(type(value), "list")
        return snapshots(self.item, value)

    def write(self, writer: Writer, values: list[Any]) -> None:
        writer.numbers("I", map(len, values))
        self.item.write(writer, list(chain.from_iterable(values)))


class Maps(Column):
    is_mutable = True

    def __init__(self, key: Column, value: Column, make: Callable[[Any], Any]) -> None:
        self.key, self.value, self.make = key, value, make
        self.description = {"map": [key.description, value.description]}

    def read(self, reader: Reader, count: int) -> list[Any]:
        lengths, make = reader.numbers("I"), self.make
        keys = self.key.read(reader, sum(lengths))
        entries = zip(keys, self.value.read(reader, len(keys)), strict=True)
        return [make(islice(entries, length)) for length in lengths]

    def snapshot(self, value: Any) -> tuple[list[Any], list[Any]]:
        if not isinstance(value, (dict, Mapping)):
            raise misfit(type(value), "dict")
        return snapshots(self.key, value), snapshots(self.value, value.values())

    def write(self, writer: Writer, values: list[Any]) -> None:
        writer.numbers("I", [len(keys) for keys, _ in values])
        self.key.write(writer, [key for keys, _ in values for key in keys])
        self.value.write(writer, [item for _, items in values for item in items])


class Records(Column):
    """`make` takes a value for each field, and `split` gives those of a record."""

    is_mutable = True

    def __init__(
        self,
        fields: dict[str, Column],
        make: Callable[..., Any],
        split: Callable[[Any], Sequence[Any]],
    ) -> None:
        self.fields, self.make, self.split = fields, make, split
        self.description = {"record": [[name, it.description] for name, it in fields.items()]}
        self.has_mutable = any(field.is_mutable for field in fields.values())

    def read(self, reader: Reader, count: int) -> list[Any]:
        columns = [field.read(reader, count) for field in self.fields.values()]
        return list(map(self.make, *columns, strict=True))

    def snapshot(self, value: Any) -> Sequence[Any]:
        if not self.has_mutable:
            return self.split(value)
        parts = []
        for (name, field), part in zip(self.fields.items(), self.split(value), strict=True):
            try:
                parts.append(field.snapshot(part) if field.is_mutable else part)
            except MisfitError as error:
                raise MisfitError(f"{error}, in `{name}`") from None
        return parts

    def write(self, writer: Writer, values: list[Any]) -> None:
        columns = zip(*values, strict=True) if values else [()] * len(self.fields)
        for (name, field), column in zip(self.fields.items(), columns, strict=True):
            try:
                field.write(writer, list(column))
            except MisfitError as error:
                raise MisfitError(f"{error}, in `{name}`") from None
