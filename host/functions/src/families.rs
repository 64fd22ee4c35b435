//! Lists every built-in function. The planner's catalog and the function reference are made of this.

use crate::builtins::Builtin;
use crate::{aggregates, scalars};

/// The functions, under the headings of the reference.
pub const FAMILIES: &[(&str, &[Builtin])] = &[
    ("Conditions", scalars::conditionals::ALL),
    ("Conversions", scalars::conversions::ALL),
    ("Numbers", scalars::numbers::ALL),
    ("Text", scalars::strings::ALL),
    ("Formatting", scalars::formatting::ALL),
    ("Patterns", scalars::patterns::ALL),
    ("Encodings", scalars::encodings::ALL),
    ("URLs", scalars::urls::ALL),
    ("Hashes", scalars::hashes::ALL),
    ("Dates and times", scalars::dates::ALL),
    ("Converting dates and times", scalars::times::ALL),
    ("Windows", scalars::windows::ALL),
    ("Arrays", scalars::arrays::ALL),
    ("Comparing the items of arrays", scalars::sets::ALL),
    ("Structs and maps", scalars::maps::ALL),
    ("Lambdas", scalars::lambdas::ALL),
    ("JSON", scalars::json::ALL),
    ("CSV", scalars::csv::ALL),
    ("Avro and Protobuf", scalars::serialized::ALL),
    ("Generators", scalars::generators::ALL),
    ("Aggregates", aggregates::ALL),
];

impl Builtin {
    /// Every function of every [family](FAMILIES).
    pub fn all() -> impl Iterator<Item = &'static Self> {
        FAMILIES.iter().flat_map(|(_, functions)| *functions)
    }

    /// The function that has `name` as its own name or as an alias. `name` must be in lower case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|it| it.names().any(|own| own == name))
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
    use arrow::compute::take;
    use arrow::datatypes::DataType;
    use wasmhost_core::{Error, Failures, Result};

    use super::*;
    use crate::builtins::Kind;
    use crate::cast::convert;
    use crate::expr::{Argument, Callee, Environment, Expr, Frame, Moment};
    use crate::per_row::{Date, Micros, Months, Timestamp, constant};
    use crate::print::literal_text;
    use crate::{operator, structure};

    struct NoPlugins;

    impl Environment for NoPlugins {
        fn call(
            &mut self,
            _: &Callee,
            _: &[&[Argument]],
            _: usize,
            _: &mut Failures,
        ) -> Result<Vec<ArrayRef>> {
            unreachable!()
        }

        fn moment(&self) -> Moment {
            Moment::now(0)
        }

        fn watermark(&self) -> i64 {
            0
        }
    }

    fn call(name: &str, arguments: Vec<Expr>) -> Expr {
        match Builtin::named(name).map(|it| it.kind) {
            Some(Kind::Scalar(function)) => function(arguments).unwrap(),
            _ => panic!("{name}"),
        }
    }

    fn awkward_values() -> Vec<Expr> {
        let texts = [
            "",
            "é",
            "aé😀b",
            "-1",
            "%",
            "\\",
            "$9",
            "(é)?",
            "$[0].a",
            "[{\"a\":1e999}]",
            "a INT",
            "%5.1f%s",
            "yyyy[SSS]",
            "hour",
            "1 hour",
            "month",
            "UTC",
            "S$9,099.9PR",
            "a://é?#",
        ];
        let mut all: Vec<Expr> = texts.map(constant).into();
        all.extend([0, 1, -1, 3, i32::MIN, i32::MAX].map(constant));
        all.extend([i64::MIN, i64::MAX].map(constant));
        all.extend([0.5, -0.0, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE].map(constant));
        all.extend(
            [i32::MIN, 0, i32::MAX]
                .into_iter()
                .flat_map(|n| [constant(Date(n)), constant(Months(n))]),
        );
        all.extend(
            [i64::MIN, -1, i64::MAX]
                .into_iter()
                .flat_map(|n| [constant(Timestamp(n)), constant(Micros(n))]),
        );
        all.extend([constant(true), constant(vec![0xFF_u8]), Expr::null(&DataType::Null)]);
        all.push(
            convert(constant(Timestamp(i64::MAX)), &wasmhost_core::types::TIMESTAMP_NTZ).unwrap(),
        );
        all.push(call("make_interval", [0, i32::MIN, 0, i32::MAX, i32::MIN].map(constant).into()));
        for (text, scale) in [("-99999999999999999999999999999999999999", 0), ("0.5", 38)] {
            all.push(convert(constant(text), &DataType::Decimal128(38, scale)).unwrap());
        }
        let pair = structure([("a", constant("k")), ("b", constant(0.5))]).unwrap();
        let map = call("map", vec![constant("k"), constant(1)]);
        for item in
            [constant(1), constant("é"), Expr::null(&DataType::Null), pair.clone(), map.clone()]
        {
            let array = call("array", vec![item, Expr::null(&DataType::Null)]);
            all.extend([call("array", vec![array.clone()]), array]);
        }
        [all, vec![pair, map, call("array", Vec::new())]].concat()
    }

    #[test]
    fn whatever_a_function_accepts_it_computes_or_rejects() {
        let (values, mut random) = (awkward_values(), fastrand::Rng::with_seed(1));
        let rows = UInt32Array::from(vec![Some(0), None, Some(0)]);
        let columns = values
            .iter()
            .map(|it| ("", take(it.as_constant().unwrap(), &rows, None).unwrap().slice(1, 2)));
        let frame = Frame::new(&RecordBatch::try_from_iter(columns).unwrap());

        let spelled = |slot: &usize| literal_text(values[*slot].as_constant().unwrap(), 0);
        let mut unsound = Vec::new();
        let named = Builtin::all().filter_map(|it| match it.kind {
            Kind::Scalar(function) | Kind::Generator(function) | Kind::Window(function) => {
                Some((it.usage, function))
            }
            _ => None,
        });
        let symbols = ["+", "-", "*", "/", "%", "DIV", "&", "<", "IN", "LIKE", "[]"];
        for (usage, function) in named.chain(symbols.map(|it| (it, operator(it).unwrap()))) {
            let most = usage.matches(',').count() + 2;
            for _ in 0..250 * most {
                let picks: Vec<_> =
                    (0..random.usize(1..=most)).map(|_| random.usize(..values.len())).collect();
                let argument = |slot: &usize| match random.bool() {
                    true => values[*slot].clone(),
                    false => Expr::column(*slot, values[*slot].data_type.clone()),
                };
                let arguments = picks.iter().map(argument).collect();
                let is_sound = || {
                    let Ok(expr) = function(arguments) else { return true };
                    match expr.evaluate(&frame, &mut NoPlugins, &mut Failures::default()) {
                        Ok(result) => (result.len(), result.data_type()) == (2, &expr.data_type),
                        Err(error) => matches!(error, Error::TooLarge),
                    }
                };
                if !catch_unwind(AssertUnwindSafe(is_sound)).unwrap_or(false) {
                    unsound.push(format!(
                        "{usage} on {:?}",
                        picks.iter().map(spelled).collect::<Vec<_>>()
                    ));
                    break;
                }
            }
        }
        assert!(unsound.is_empty(), "{}", unsound.join("\n"));
    }
}
