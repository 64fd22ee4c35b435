"""Makes typed functions of a job's `CREATE FUNCTION … LANGUAGE PYTHON` statements.

It runs in the guest. `host/engine/src/python_functions.rs` describes the statements to it.
"""

import ast
import dataclasses
import functools
import json
import textwrap
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from types import GenericAlias, SimpleNamespace
from typing import Any, NamedTuple, TypedDict

Function = Callable[..., Any]
Convert = Callable[[Any], Any]

SCALARS = {it.__name__: it for it in (bool, int, float, str, bytes, date, datetime)}


class Row(SimpleNamespace):
    """A STRUCT. Its fields may have names that those of a dataclass may not, such as `from`."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Form(NamedTuple):
    """How values of a SQL type cross over: under which hint, and with what done on each way."""

    hint: Any
    inward: Convert
    outward: Convert


def same(value: Any) -> Any:
    return value


def form_of(described: Any) -> Form:
    """Any value may be NULL. A result of the wrong type is left for its hint to refuse."""
    hint, inward, outward = form_of_value(described)
    if inward is same:
        return Form(hint | None, same, same)
    return Form(hint | None, unless_none(inward), unless_none(outward))


def unless_none(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def form_of_value(described: Any) -> Form:
    match described:
        case {"list": item}:
            return list_form(form_of(item))
        case {"map": [key, value]}:
            return map_form(form_of_value(key), form_of(value))
        case {"struct": fields}:
            return struct_form({name: form_of(field) for name, field in fields})
        case "Decimal":
            # As text, since a plugin's DECIMAL(38,18) cannot hold every other DECIMAL.
            return Form(str, Decimal, decimal_text)
    return Form(SCALARS[described], same, same)


def decimal_text(value: Any) -> Any:
    return str(value) if isinstance(value, Decimal | int | float) else value


def list_form(item: Form) -> Form:
    def outward(items: Any) -> Any:
        return list(map(item.outward, items)) if isinstance(items, list | tuple | set) else items

    hint = GenericAlias(list, item.hint)
    if item.inward is same:
        return Form(hint, same, same)
    return Form(hint, lambda items: list(map(item.inward, items)), outward)


def map_form(key: Form, value: Form) -> Form:
    def inward(entries: dict[Any, Any]) -> Any:
        return {key.inward(k): value.inward(v) for k, v in entries.items()}

    def outward(entries: Any) -> Any:
        if not isinstance(entries, Mapping):
            return entries
        return {key.outward(k): value.outward(v) for k, v in entries.items()}

    hint = GenericAlias(dict, (key.hint, value.hint))
    if key.inward is same and value.inward is same:
        return Form(hint, same, same)
    return Form(hint, inward, outward)


def struct_form(fields: dict[str, Form]) -> Form:
    def inward(values: dict[str, Any]) -> Row:
        return Row(**{name: field.inward(values[name]) for name, field in fields.items()})

    def outward(result: Any) -> Any:
        values = named_values(result, list(fields))
        if not isinstance(values, Mapping):
            return result
        return {
            name: fields[name].outward(it) if name in fields else it for name, it in values.items()
        }

    typed_dict: Function = TypedDict  # type: ignore[assignment]
    return Form(
        typed_dict("STRUCT", {name: it.hint for name, it in fields.items()}), inward, outward
    )


def named_values(result: Any, names: list[str]) -> Any:
    """The fields of what is returned as a STRUCT. Only a plain tuple goes by position."""
    if isinstance(result, SimpleNamespace):
        return vars(result)
    if dataclasses.is_dataclass(result):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, tuple) and len(own := getattr(result, "_fields", names)) == len(result):
        return dict(zip(own, result, strict=True))
    return result


def parse(code: str, file: str, line: int) -> list[ast.stmt]:
    """The statements of a body that begins on `line`, with the line numbers of the job."""

    def block(text: str) -> list[ast.stmt]:
        return ast.parse("\n" * (line - 1) + text, file).body

    code = code.replace("\r\n", "\n")
    first, _, rest = code.partition("\n")
    if first.partition("#")[0].strip():
        # Text right after `$$` has no indentation to go by. It may open a block for all the rest.
        try:
            return block(code.lstrip())
        except IndentationError:
            return block(f"{first.lstrip()}\n{textwrap.dedent(rest)}")
    rest = textwrap.dedent(rest)
    lines = (it for it in rest.splitlines() if it.partition("#")[0].strip())
    # A comment or the inside of a string may stand further left than the statements.
    return block(f"if True:\n{rest}" if next(lines, "")[:1].isspace() else f"\n{rest}")


def compiled(name: str, parameters: list[str], code: str, file: str, line: int) -> Function:
    body, place = parse(code, file, line), (file, line, 1, "")
    nodes = (node for statement in body for node in ast.walk(statement))
    if not any(isinstance(node, ast.Return | ast.Raise) for node in nodes):
        raise SyntaxError("the body has no `return`", place)
    module = ast.parse("\n" * (line - 1) + "def function(): pass")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.body = body
    definition.args.posonlyargs = [ast.arg(parameter) for parameter in parameters]
    # A module that is missing is thus found at the start, and not by every record.
    imports: list[ast.stmt] = [it for it in body if isinstance(it, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), file, "exec"), {})  # noqa: S102
    scope: dict[str, Any] = {"__name__": __name__}
    exec(compile(ast.fix_missing_locations(module), file, "exec"), scope)  # noqa: S102
    function: Function = scope.pop("function")
    function.__name__ = function.__qualname__ = name
    return function


def define(declared: dict[str, Any], file: str) -> Function:
    parameters = {name: form_of(of) for name, of in declared["parameters"]}
    result = form_of(declared["returns"])
    function = compiled(
        declared["name"], list(parameters), declared["code"], file, declared["line"]
    )
    function.__annotations__ = {name: it.hint for name, it in parameters.items()}
    function.__annotations__["return"] = result.hint
    if all(it.inward is same for it in [*parameters.values(), result]):
        return function

    @functools.wraps(function)
    def converting(*arguments: Any) -> Any:
        pairs = zip(parameters.values(), arguments, strict=True)
        return result.outward(function(*[form.inward(it) for form, it in pairs]))

    return converting


def exports(description: str) -> tuple[list[str], Callable[[str], Function]]:
    """A module's `__all__` and `__getattr__`. Each function is made alone, and so fails alone."""
    job = json.loads(description)
    declared = {it["name"]: it for it in reversed(job["functions"])}

    def find(name: str) -> Function:
        if name not in declared:
            raise AttributeError(name)
        # Reasons give the lines of files in this folder.
        return define(declared[name], f"/plugin/{job['file']}")

    return list(declared), find
