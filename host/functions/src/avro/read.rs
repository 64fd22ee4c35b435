//! Datums to columns.

use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Float32Array, Float64Array,
    Int32Array, Int64Array, StringArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use chrono::NaiveTime;
use wasmhost_core::lists::entries;
use wasmhost_core::{Failures, Result, types};

use super::datum::{array, bytes, choice, each_item, fixed, long, text};
use super::schema::{Kind, Logical, Schema, Type};
use super::types::{member_number, timestamp};
use crate::wire::{Names, conform, decimals, lists, misfit, structs};

/// For each row that has a value, the bytes from that value on.
type Values<'a> = [Option<&'a [u8]>];
/// A branch of a union, with the values of the rows that take it.
type Branch<'a, 'v> = (Type<'a>, Vec<Option<&'v [u8]>>);

/// How values of one type are read. Fields are found by the names that the wanted type has.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    writer: Type<'a>,
    reader: Option<Type<'a>>,
    /// Whether a symbol must be one of the reader's, as the specification says.
    resolves_symbols: bool,
}

impl<'a> Reading<'a> {
    /// The `reader`'s schema gives defaults, aliases and the order of a union's members.
    pub fn new(writer: &'a Schema, reader: Option<&'a Schema>) -> Self {
        Self { writer: writer.root(), reader: reader.map(Schema::root), resolves_symbols: false }
    }

    pub(crate) fn resolving_symbols(self) -> Self {
        Self { resolves_symbols: true, ..self }
    }

    /// The fields of records that have been [taken](Schema::take). Any other datum is one column.
    pub fn columns(
        self,
        datums: &Values,
        columns: &Fields,
        failures: &mut Failures,
    ) -> Result<Vec<ArrayRef>> {
        let members = self.writer.members();
        if let ([only], [member]) = (&columns[..], &members[..])
            && !matches!(member.kind, Kind::Record(_))
        {
            return Ok(vec![self.column(datums, only.data_type(), failures)?]);
        }
        let rows = self.column(datums, &DataType::Struct(columns.clone()), failures)?;
        Ok(rows.as_struct().columns().into())
    }

    /// Such datums as values of the type `to`.
    pub fn column(
        self,
        values: &Values,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let has_members = |of: Type| of.members().len() > 1;
        if let DataType::Struct(fields) = to
            && fields.iter().all(|field| member_number(field).is_some())
            && (has_members(self.writer) || self.reader.is_some_and(has_members))
        {
            return self.members(values, fields, failures);
        }
        if !matches!(self.writer.kind, Kind::Union(_) | Kind::Null) {
            return self.branch(self.writer).single(values, to, failures);
        }
        self.merged(&Vec::from_iter(&self.branches(values)), values.len(), to, failures)
    }

    /// One column for the values of several branches.
    fn merged(
        self,
        branches: &[&Branch<'a, '_>],
        rows: usize,
        to: &DataType,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let parts = branches.iter().map(|(of, own)| self.branch(*of).single(own, to, failures));
        match &parts.collect::<Result<Vec<_>>>()?[..] {
            [] => Ok(new_null_array(to, rows)),
            [only] => Ok(only.clone()),
            parts => {
                let part = |row: usize| branches.iter().position(|(_, own)| own[row].is_some());
                let places = Vec::from_iter((0..rows).map(|row| (part(row).unwrap_or(0), row)));
                Ok(interleave(&Vec::from_iter(parts.iter().map(|it| &**it)), &places)?)
            }
        }
    }

    /// Each branch but `null` that some rows take.
    fn branches<'v>(self, values: &Values<'v>) -> Vec<Branch<'a, 'v>> {
        let Kind::Union(branches) = self.writer.kind() else {
            return self.writer.members().into_iter().map(|it| (it, values.to_vec())).collect();
        };
        let mut taken: Vec<(Type, Vec<_>)> = Vec::new();
        for (row, value) in values.iter().enumerate() {
            let Some(mut value) = *value else { continue };
            let Ok(id) = choice(&mut value, branches) else { continue };
            if matches!(self.writer.at(*id).kind, Kind::Null) {
                continue;
            }
            let place = taken.iter().position(|(of, _)| of.id == *id).unwrap_or_else(|| {
                taken.push((self.writer.at(*id), vec![None; values.len()]));
                taken.len() - 1
            });
            taken[place].1[row] = Some(value);
        }
        taken
    }

    /// The reading of one of the writer's branches.
    fn branch(self, writer: Type<'a>) -> Self {
        let members = self.reader.map(Type::members).unwrap_or_default();
        let reader = match members[..] {
            [only] => Some(only),
            _ => counterpart(writer, &members).map(|at| members[at]),
        };
        Self { writer, reader, ..self }
    }

    /// A union as a struct with a field for each member.
    fn members(
        self,
        values: &Values,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let known =
            self.reader.filter(|it| it.members().len() > 1).unwrap_or(self.writer).members();
        let (branches, mut present) = (self.branches(values), vec![None; values.len()]);
        let numbers = Vec::from_iter(branches.iter().map(|(of, _)| counterpart(*of, &known)));
        for ((of, own), number) in branches.iter().zip(&numbers) {
            for row in (0..own.len()).filter(|row| own[*row].is_some()) {
                present[row] = Some(());
                if number.is_none() {
                    failures.push(row, format!("it is a `{}`, which has no member", of.name));
                }
            }
        }
        structs(&present, fields, failures, |_, field, failures| {
            let own = branches.iter().zip(&numbers).filter(|(_, it)| **it == member_number(field));
            let own = Vec::from_iter(own.map(|(branch, _)| branch));
            self.merged(&own, values.len(), field.data_type(), failures)
        })
    }

    /// Values that are no unions.
    fn single(self, values: &Values, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
        let inner = |writer| {
            let reader = self.reader.and_then(|reader| match reader.kind() {
                Kind::Array(inner) | Kind::Map(inner) => Some(reader.at(*inner)),
                _ => None,
            });
            Self { writer: self.writer.at(writer), reader, ..self }
        };
        match (self.writer.kind(), to) {
            (Kind::Record(_), DataType::Struct(fields)) => self.records(values, fields, failures),
            (Kind::Array(item), DataType::List(wanted)) => {
                let unpack = |mut input, items: &mut Vec<_>| {
                    Ok(each_item(&mut input, |input| {
                        items.push(Some(*input));
                        self.writer.at(*item).skip(input)
                    })?)
                };
                let column = |items: &Values, own: &mut _| {
                    inner(*item).column(items, wanted.data_type(), own)
                };
                lists(values, to, failures, unpack, column)
            }
            (Kind::Map(value), _) if let Some((key_type, value_type)) = types::map_parts(to) => {
                let unpack = |mut input, pairs: &mut Vec<_>| {
                    Ok(each_item(&mut input, |input| {
                        pairs.push((text(input)?, Some(*input)));
                        self.writer.at(*value).skip(input)
                    })?)
                };
                lists(values, to, failures, unpack, |pairs: &[(&str, Option<&[u8]>)], own| {
                    let keys = StringArray::from_iter_values(pairs.iter().map(|(key, _)| key));
                    let values = Vec::from_iter(pairs.iter().map(|(_, value)| *value));
                    let keys = conform(Arc::new(keys), key_type, own)?;
                    entries(keys, inner(*value).column(&values, value_type, own)?)
                })
            }
            (Kind::Record(_) | Kind::Array(_) | Kind::Map(_), DataType::Utf8) => {
                let texts: StringArray = each(values, failures, |input| {
                    let mut json = Vec::new();
                    self.writer.print(input, &mut json)?;
                    String::from_utf8(json).or(Err("it is not UTF-8"))
                });
                Ok(Arc::new(texts))
            }
            (Kind::Record(_) | Kind::Array(_) | Kind::Map(_), _) => {
                let what = format!("Avro's `{}`", self.writer.name);
                Ok(misfit(values.iter().map(Option::is_some), &what, to, failures))
            }
            _ => {
                let plain = self.plain(values, to, failures)?;
                conform(plain, to, failures)
            }
        }
    }

    fn records(
        self,
        values: &Values,
        fields: &Fields,
        failures: &mut Failures,
    ) -> Result<ArrayRef> {
        let (written, known) = (self.writer.fields(), self.reader.map_or(&[][..], Type::fields));
        let [written_names, known_names] =
            [written, known].map(|all| Names::new(all.iter().map(|it| it.name.as_str())));
        let find = |field: &Field| {
            let known = known_names.find(field.name()).map(|at| &known[at]);
            let mut names =
                [field.name()].into_iter().chain(known.iter().flat_map(|it| &it.aliases));
            (names.find_map(|name| written_names.find(name)), known)
        };
        let sources = Vec::from_iter(fields.iter().map(|field| find(field)));
        // The values of each written field, up to the last that is wanted.
        let mut starts =
            vec![None; sources.iter().filter_map(|it| Some(it.0? + 1)).max().unwrap_or(0)];
        sources
            .iter()
            .filter_map(|it| it.0)
            .for_each(|at| starts[at] = Some(vec![None; values.len()]));
        for (row, value) in values.iter().enumerate() {
            let Some(mut input) = *value else { continue };
            for (field, start) in written.iter().zip(&mut starts) {
                start.iter_mut().for_each(|start| start[row] = Some(input));
                _ = self.writer.at(field.of).skip(&mut input);
            }
        }
        structs(values, fields, failures, |place, field, failures| {
            let ((at, known), to) = (sources[place], field.data_type());
            let known = self.reader.zip(known);
            let reader = known.map(|(record, field)| record.at(field.of));
            if let Some(at) = at {
                let (writer, own) = (self.writer.at(written[at].of), starts[at].as_deref());
                return Self { writer, reader, ..self }.column(own.unwrap_or(&[]), to, failures);
            }
            match reader.zip(known.and_then(|(record, field)| record.default_of(field))) {
                Some((writer, default)) => {
                    let own = Vec::from_iter(values.iter().map(|it| it.and(Some(&default[..]))));
                    Self { writer, reader, ..self }.column(&own, to, failures)
                }
                None => Ok(new_null_array(to, values.len())),
            }
        })
    }

    /// Values with no others within them. A logical type counts only if `to` is not the plain one.
    fn plain(self, values: &Values, to: &DataType, failures: &mut Failures) -> Result<ArrayRef> {
        let kind = self.writer.kind();
        let contents = |failures: &mut Failures| {
            each::<_, Vec<_>>(values, failures, |input| match kind {
                Kind::Fixed(size) => fixed(input, *size),
                _ => bytes(input),
            })
        };
        let is_plain = match kind {
            Kind::Int | Kind::Long => to.is_numeric(),
            _ => *to == DataType::Binary,
        };
        Ok(match (self.logical().filter(|_| !is_plain), kind) {
            (Some(Logical::Decimal { scale, .. }), _) => {
                let numbers = contents(failures).into_iter().map(|it| Some((it?, scale.into())));
                decimals::column(numbers, to, failures)?
            }
            (Some(Logical::BigDecimal), _) => {
                let numbers: Vec<_> =
                    each(&contents(failures), failures, |it| Ok((bytes(it)?, long(it)?)));
                decimals::column(numbers, to, failures)?
            }
            (Some(Logical::Date), _) => Arc::new(each::<_, Date32Array>(values, failures, int)),
            (Some(Logical::Timestamp { unit, is_local }), _) => {
                let times: TimestampMicrosecondArray =
                    each(values, failures, |it| micros(it, unit));
                Arc::new(times.with_data_type(timestamp(is_local)))
            }
            (Some(Logical::Time(unit)), _) => {
                texts(values, failures, |it| clock(micros(it, unit)?))
            }
            (Some(Logical::Uuid), _) => {
                texts(values, failures, |it| Ok(uuid::Uuid::from_bytes(array(it)?).to_string()))
            }
            (Some(Logical::Duration), _) => texts(values, failures, duration),
            (None, Kind::Boolean) => {
                Arc::new(each::<_, BooleanArray>(values, failures, |it| Ok(array(it)? != [0])))
            }
            (None, Kind::Int) => Arc::new(each::<_, Int32Array>(values, failures, int)),
            (None, Kind::Long) => Arc::new(each::<_, Int64Array>(values, failures, long)),
            (None, Kind::Float) => {
                let read = |input: &mut &[u8]| array(input).map(f32::from_le_bytes);
                Arc::new(each::<_, Float32Array>(values, failures, read))
            }
            (None, Kind::Double) => {
                let read = |input: &mut &[u8]| array(input).map(f64::from_le_bytes);
                Arc::new(each::<_, Float64Array>(values, failures, read))
            }
            (None, Kind::String) => texts(values, failures, text),
            (None, Kind::Enum(symbols)) => {
                texts(values, failures, |it| self.symbol(choice(it, symbols)?))
            }
            (None, _) => Arc::new(BinaryArray::from(contents(failures))),
        })
    }

    /// The reader may give a meaning to values that were written without one.
    fn logical(self) -> Option<Logical> {
        let is_alike = |reader: &Type| match (self.writer.kind(), reader.kind()) {
            (Kind::Fixed(written), Kind::Fixed(known)) => written == known,
            kinds => matches!(
                kinds,
                (Kind::Int | Kind::Long, Kind::Int | Kind::Long) | (Kind::Bytes, Kind::Bytes)
            ),
        };
        self.writer.logical.or_else(|| self.reader.filter(is_alike)?.logical)
    }

    fn symbol(self, written: &'a String) -> Result<&'a String, &'static str> {
        let reader = self.reader.filter(|_| self.resolves_symbols);
        let Some((reader, Kind::Enum(known))) = reader.map(|it| (it, it.kind())) else {
            return Ok(written);
        };
        let default = reader.attributes.get("default").and_then(|it| it.as_str());
        let find = |symbol: &str| known.iter().find(|it| *it == symbol);
        find(written).or_else(|| find(default?)).ok_or("the reader's schema lacks its symbol")
    }
}

/// The place of the one of a reader's `members` that takes a writer's.
fn counterpart(writer: Type, members: &[Type]) -> Option<usize> {
    use Kind::{Bytes, Double, Float, Int, Long, String};
    let is_alike = |it: &Type| discriminant(it.kind()) == discriminant(writer.kind());
    let is_namesake = |it: &Type| is_alike(it) && it.name == writer.name;
    let is_same = |it: &Type| is_namesake(it) && it.namespace == writer.namespace;
    let is_renamed = |it: &Type| {
        let aliases = it.attributes.get("aliases").and_then(|all| all.as_array());
        let mut names =
            aliases.into_iter().flatten().filter_map(|it| it.as_str()?.rsplit('.').next());
        is_alike(it) && names.any(|name| name == writer.name)
    };
    let is_promoted = |it: &Type| {
        matches!(
            (writer.kind(), it.kind()),
            (Int, Long)
                | (Int | Long, Float)
                | (Int | Long | Float, Double)
                | (String, Bytes)
                | (Bytes, String)
        )
    };
    let rules: [&dyn Fn(&Type) -> bool; 4] = [&is_same, &is_namesake, &is_renamed, &is_promoted];
    rules.into_iter().find_map(|is_fit| members.iter().position(is_fit))
}

fn each<'v, T, Output: FromIterator<Option<T>>>(
    values: &Values<'v>,
    failures: &mut Failures,
    read: impl Fn(&mut &'v [u8]) -> Result<T, &'static str>,
) -> Output {
    failures.map(values.iter().copied(), |mut input| Ok(read(&mut input)?))
}

fn texts<'v, T: AsRef<str>>(
    values: &Values<'v>,
    failures: &mut Failures,
    read: impl Fn(&mut &'v [u8]) -> Result<T, &'static str>,
) -> ArrayRef {
    Arc::new(each::<_, StringArray>(values, failures, read))
}

fn int(input: &mut &[u8]) -> Result<i32, &'static str> {
    long(input)?.try_into().or(Err("it is out of range for an int"))
}

fn micros(input: &mut &[u8], unit: TimeUnit) -> Result<i64, &'static str> {
    let count = long(input)?;
    match unit {
        TimeUnit::Millisecond => count.checked_mul(1000).ok_or("it is out of range for TIMESTAMP"),
        TimeUnit::Nanosecond => Ok(count.div_euclid(1000)),
        _ => Ok(count),
    }
}

/// Such as `13:45:30.250`.
fn clock(micros: i64) -> Result<String, &'static str> {
    let seconds = u32::try_from(micros.div_euclid(1_000_000)).ok();
    let nanos = micros.rem_euclid(1_000_000) as u32 * 1000;
    let time = seconds.and_then(|it| NaiveTime::from_num_seconds_from_midnight_opt(it, nanos));
    time.map(|it| it.to_string()).ok_or("it is not a time of day")
}

/// As ISO 8601 has it.
fn duration(input: &mut &[u8]) -> Result<String, &'static str> {
    let mut next = || array(input).map(u32::from_le_bytes);
    let (months, days, millis) = (next()?, next()?, next()?);
    Ok(format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000))
}
