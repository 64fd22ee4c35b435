"""Converts columns of the types that have parts."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from typing import Any

from wasmhost_buffers import Reader, Writer
from wasmhost_scalars import Column, MisfitError, require


class Options(Column):
    def __init__(self, value: Column) -> None:
        self.value, self.is_mutable = value, value.is_mutable
        self.description = {"option": value.description}

    def read(self, reader: Reader, count: int) -> list[Any]:
        if not (present := reader.data()):
            return self.value.read(reader, count)
        values = iter(self.value.read(reader, present.count(1)))
        return [next(values) if is_present else None for is_present in present]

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

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "list", list, tuple, set, frozenset)
        writer.note_identities(values)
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

    def write(self, writer: Writer, values: list[Any]) -> None:
        require(values, "dict", Mapping)
        writer.note_identities(values)
        writer.numbers("I", map(len, values))
        self.key.write(writer, list(chain.from_iterable(values)))
        self.value.write(writer, [value for entries in values for value in entries.values()])


class Records(Column):
    """`make` takes a value for each field, and `split` gives each field's column."""

    is_mutable = True

    def __init__(
        self,
        fields: dict[str, Column],
        make: Callable[..., Any],
        split: Callable[[list[Any]], Iterable[list[Any]]],
    ) -> None:
        self.fields, self.make, self.split = fields, make, split
        self.description = {"record": [[name, it.description] for name, it in fields.items()]}

    def read(self, reader: Reader, count: int) -> list[Any]:
        columns = [field.read(reader, count) for field in self.fields.values()]
        return list(map(self.make, *columns, strict=True))

    def write(self, writer: Writer, values: list[Any]) -> None:
        writer.note_identities(values)
        for (name, field), column in zip(self.fields.items(), self.split(values), strict=True):
            try:
                field.write(writer, column)
            except MisfitError as misfit:
                raise MisfitError(f"{misfit}, in `{name}`") from None
