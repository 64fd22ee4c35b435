"""The package by itself. `./dev test` runs this where nothing else is installed."""

import json
import random
import tempfile
import unittest
from decimal import Decimal

import pyarrow as pa
import wasmhost


class Loading(unittest.TestCase):
    def test_a_file_that_is_cut_short_or_too_large_is_refused(self):
        whole = wasmhost.Plugin("strlen.wasm").wasm
        with self.assertRaisesRegex(wasmhost.LoadError, "damaged or unsupported"):
            wasmhost.Plugin("cut.wasm", wasm=whole[: len(whole) // 2])
        with self.assertRaisesRegex(wasmhost.LoadError, "over the limit of 256 MiB"):
            wasmhost.Plugin("/dev/zero")


class Calls(unittest.TestCase):
    plugin = wasmhost.Plugin("jsonparse.wasm")

    def test_a_refused_row_costs_only_itself(self):
        documents = pa.array([b'{"a": 1}', b"{", None, b'{"a": "\xff"}', b'{"a": "x"}'])
        values, reasons = self.plugin.call("jsonparse", documents.view(pa.string()), "a")
        self.assertEqual(values.to_pylist(), ["1", None, None, None, "x"])
        self.assertEqual(reasons.is_valid().to_pylist(), [False, True, False, True, False])
        self.assertIn("jsonparse: argument `json`", reasons[3].as_py())

    def test_arrays_of_any_length_and_offset_agree_with_python(self):
        seeded = random.Random(1)
        for rows in [0, 1, 2, 40_000]:
            objects = [
                {"a": str(seeded.random()), "b": "é" * seeded.randrange(9)} for _ in range(rows)
            ]
            paths = [seeded.choice("abc") for _ in range(rows)]
            texts = pa.chunked_array([["skipped", *map(json.dumps, objects)], []]).slice(1)
            values, _ = self.plugin.call("jsonparse", texts, pa.array(paths, pa.string()))
            self.assertEqual(values.to_pylist(), list(map(dict.get, objects, paths)))

    def test_it_has_the_fast_path_and_nested_results(self):
        self.assertTrue(self.plugin.functions["json_fields"].has_fast_path)
        values, _ = self.plugin.call("json_fields", '{"a": null}')
        self.assertEqual(values.to_pylist(), [[{"name": "a", "value": None}]])

    def test_a_source_is_built_and_takes_maps_and_decimals(self):
        with tempfile.NamedTemporaryFile("w", suffix=".py") as source:
            source.write("from decimal import Decimal\n")
            source.write("def total(of: dict[str, Decimal]) -> Decimal: return sum(of.values())\n")
            source.flush()
            plugin = wasmhost.Plugin(source.name)
        prices = [{"tea": Decimal("1.25"), "jam": Decimal(2)}, None]
        values, _ = plugin.call(
            "total", pa.array(prices, pa.map_(pa.string(), pa.decimal128(5, 2)))
        )
        self.assertEqual(values.to_pylist(), [Decimal("3.25"), None])

    def test_the_memory_limit_holds(self):
        plugin = wasmhost.Plugin("strlen.wasm", memory_bytes=4 << 20)
        values, reasons = plugin.call("strlen", pa.array(["a" * (8 << 20), "abc"]))
        self.assertEqual(values.to_pylist(), [None, 3])
        self.assertIn("memory", reasons[0].as_py())

    def test_mistakes_are_named(self):
        for error, words, attempt in [
            (wasmhost.LoadError, "not a WebAssembly file", lambda: wasmhost.Plugin("/dev/null")),
            (FileNotFoundError, "absent.wasm", lambda: wasmhost.Plugin("absent.wasm")),
            (TypeError, "no function `strlen`", lambda: self.plugin.call("strlen", "a")),
            (ValueError, "length", lambda: self.plugin.call("jsonparse", pa.array(["{}"]), rows=2)),
        ]:
            with self.assertRaisesRegex(error, words):
                attempt()
