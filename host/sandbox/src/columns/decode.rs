//! From the buffers that a guest returns to Arrow arrays, trusting nothing in them.

use arrow::array::{ArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use wasmtime::component::{ComponentType, Lift};

use crate::Settings;

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Answers {
    columns: Vec<Column>,
    failures: Vec<Failure>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Column {
    validity: Vec<u8>,
    offsets: Vec<i32>,
    data: Vec<u8>,
    text: String,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Failure {
    row: u32,
    reason: String,
}

impl Answers {
    /// Fails with the rule that the guest broke.
    pub(super) fn validate(
        self,
        data_type: &DataType,
        rows: usize,
        settings: &Settings,
    ) -> Result<crate::Answers, String> {
        let (mut columns, failures) = (self.columns.into_iter(), self.failures);
        let values = make_array(array(data_type, rows, &mut columns)?);
        require(columns.next().is_none(), "there are too many columns")?;

        require(failures.is_sorted_by(|a, b| a.row < b.row), "`failures` is out of order")?;
        let in_chunk = failures.last().is_none_or(|last| (last.row as usize) < rows);
        require(in_chunk, "`failures` names a row outside the chunk")?;
        let failures = failures
            .into_iter()
            .map(|Failure { row, reason }| {
                (row as usize, crate::Failure::refused(reason, settings))
            })
            .collect();
        Ok(crate::Answers { values, failures })
    }
}

/// Sizes are checked here; Arrow then checks that offsets ascend and keep characters whole.
fn array(
    data_type: &DataType,
    rows: usize,
    columns: &mut impl Iterator<Item = Column>,
) -> Result<ArrayData, String> {
    let Column { validity, offsets, data, text } =
        columns.next().ok_or("there are too few columns")?;
    let mut builder = ArrayData::builder(data_type.clone()).len(rows).align_buffers(true);
    if !validity.is_empty() {
        builder = builder.null_bit_buffer(Some(sized("validity", validity, rows.div_ceil(8))?));
    }
    builder = match data_type {
        DataType::Boolean => builder.add_buffer(sized("data", data, rows.div_ceil(8))?),
        DataType::Utf8 => {
            let text = sized("text", text.into_bytes(), span(&offsets, rows)?)?;
            builder.add_buffer(offsets.into()).add_buffer(text)
        }
        DataType::Binary => {
            let data = sized("data", data, span(&offsets, rows)?)?;
            builder.add_buffer(offsets.into()).add_buffer(data)
        }
        DataType::List(item) | DataType::Map(item, _) => {
            let items = array(item.data_type(), span(&offsets, rows)?, columns)?;
            builder.add_buffer(offsets.into()).add_child_data(items)
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| array(field.data_type(), rows, columns));
            builder.child_data(fields.collect::<Result<_, _>>()?)
        }
        number => {
            let width = number.primitive_width().unwrap_or_default();
            builder.add_buffer(sized("data", data, rows.saturating_mul(width))?)
        }
    };
    builder.build().map_err(|error| error.to_string())
}

fn sized(name: &str, bytes: Vec<u8>, expected: usize) -> Result<Buffer, String> {
    if bytes.len() != expected {
        return Err(format!("`{name}` has {} bytes instead of {expected}", bytes.len()));
    }
    Ok(Buffer::from_vec(bytes))
}

/// The length of what `offsets` point into.
fn span(offsets: &[i32], rows: usize) -> Result<usize, String> {
    require(offsets.len() == rows + 1, "`offsets` must have one entry more than there are rows")?;
    require(offsets[0] == 0, "`offsets` must start at 0")?;
    usize::try_from(offsets[rows]).map_err(|_| "`offsets` must not be negative".to_owned())
}

fn require(rule_holds: bool, complaint: &str) -> Result<(), String> {
    if rule_holds { Ok(()) } else { Err(complaint.to_owned()) }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Field;
    use arrow::util::display::array_value_to_string;
    use fastrand::Rng;

    use super::*;

    fn any_type(random: &mut Rng, depth: u8) -> DataType {
        let mut inner = || Field::new("inner", any_type(random, depth + 1), true);
        match (depth < 3).then(|| [inner(), inner()]).zip(random.choice([0, 1, 2, 3])) {
            Some(([item, _], 0)) => DataType::List(item.into()),
            Some((fields, 1)) => DataType::Struct(fields.to_vec().into()),
            _ => [DataType::Boolean, DataType::Utf8, DataType::Binary, DataType::Int64]
                [random.usize(..4)]
            .clone(),
        }
    }

    /// Adds the columns of `rows` random values, laid out as they should be.
    fn sound(data_type: &DataType, rows: usize, random: &mut Rng, columns: &mut Vec<Column>) {
        let lengths: Vec<i32> = (0..rows).map(|_| 2 * random.i32(0..3)).collect();
        let offsets: Vec<i32> = (0..=rows).map(|row| lengths[..row].iter().sum()).collect();
        let (span, has_nulls) = (offsets[rows] as usize, random.bool());
        let mut bytes = |length: usize| Vec::from_iter((0..length).map(|_| random.u8(..)));
        let (validity, text) =
            (bytes(usize::from(has_nulls) * rows.div_ceil(8)), "é".repeat(span / 2));
        let data = bytes(match data_type {
            DataType::Boolean => rows.div_ceil(8),
            DataType::Binary => span,
            _ => 8 * rows,
        });
        columns.push(Column { validity, offsets, data, text });
        match data_type {
            DataType::List(item) => sound(item.data_type(), span, random, columns),
            DataType::Struct(all) => {
                all.iter().for_each(|it| sound(it.data_type(), rows, random, columns))
            }
            _ => {}
        }
    }

    fn harm(columns: &mut Vec<Column>, random: &mut Rng) {
        let place = random.usize(..columns.len());
        let Column { validity, offsets, data, text } = &mut columns[place];
        let at = random.usize(..offsets.len());
        match random.u8(..8) {
            0 => offsets[at] += random.i32(-3..4),
            1 => offsets[at] = [i32::MIN, -1, 0, i32::MAX][random.usize(..4)],
            2 => offsets.truncate(at),
            3 => validity.resize(random.usize(..4), 0xFF),
            4 => data.resize(random.usize(..=data.len() + 8), 0),
            5 => *text = "a🍎".repeat(text.len() / 5),
            6 => columns.swap(place, 0),
            _ => drop(columns.remove(place)),
        }
    }

    #[test]
    fn changed_buffers_are_refused_or_make_an_array_whose_every_value_can_be_read() {
        let (mut refused, cases) =
            (0, if std::env::var_os("WASMHOST_SOAK").is_some() { 1_000_000 } else { 5000 });
        for seed in 0..cases {
            let (random, mut columns) = (&mut Rng::with_seed(seed), Vec::new());
            let (data_type, rows, is_harmed) =
                (any_type(random, 0), random.usize(1..12), seed % 8 > 0);
            sound(&data_type, rows, random, &mut columns);
            if is_harmed {
                harm(&mut columns, random);
            }
            let answers = Answers { columns, failures: Vec::new() };
            let Ok(answers) = answers.validate(&data_type, rows, &Settings::default()) else {
                assert!(is_harmed, "seed {seed}");
                refused += 1;
                continue;
            };
            assert_eq!((answers.values.data_type(), answers.values.len()), (&data_type, rows));
            assert!(answers.values.to_data().validate_full().is_ok(), "seed {seed}");
            assert!((0..rows).all(|row| array_value_to_string(&answers.values, row).is_ok()));
        }
        println!("{cases} answers, of which {refused} were refused");
        assert!(refused > 0);
    }
}
