//! Variance, covariance and correlation, by the updates of Welford and of Chan, which stay accurate
//! where a sum of squares would not.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float64Type};
use wasmhost_core::Result;

use super::only;
use crate::accumulators::{Accumulator, GroupsAccumulator};
use crate::builtins::AggregateBuilder;
use crate::coercion::coerce;
use crate::expr::Expr;
use crate::per_row::{Fallible, Value, even_blobs, per_row};
use crate::{Bound, exactly};

type Stored = [u8; 6 * size_of::<f64>()];

/// Of pairs of `x` and `y`. It is stored as these six doubles.
#[derive(Default, Clone, Copy)]
pub struct Moments {
    count: f64,
    means: [f64; 2],
    /// The sums of `dx * dx`, `dy * dy` and `dx * dy`, where each is a distance from its mean.
    products: [f64; 3],
}

impl Moments {
    fn of(blob: &[u8]) -> Self {
        Self::default().and(blob)
    }

    #[inline]
    fn and(self, blob: &[u8]) -> Self {
        let each = blob.as_chunks().0.as_chunks().0.iter().map(|it| it.map(f64::from_le_bytes));
        each.fold(self, Self::merge)
    }

    #[inline]
    fn stored(&self) -> Stored {
        let Self { count, means: [x, y], products: [xx, yy, xy] } = *self;
        let mut blob = [0; _];
        blob.copy_from_slice([count, x, y, xx, yy, xy].map(f64::to_le_bytes).as_flattened());
        blob
    }

    #[inline]
    fn merge(self, [more, mean_x, mean_y, xx, yy, xy]: [f64; 6]) -> Self {
        let count = self.count + more;
        let [dx, dy] = [mean_x - self.means[0], mean_y - self.means[1]];
        let [step_x, step_y] = [dx / count * more, dy / count * more];
        let [old_xx, old_yy, old_xy] = self.products;
        Self {
            count,
            means: [self.means[0] + step_x, self.means[1] + step_y],
            products: [
                old_xx + xx + dx * (dx - step_x) * more,
                old_yy + yy + dy * (dy - step_y) * more,
                old_xy + xy + dx * (dy - step_y) * more,
            ],
        }
    }

    pub fn of_sample(&self) -> Option<f64> {
        (self.count > 1.0).then(|| self.products[2] / (self.count - 1.0))
    }

    pub fn of_population(&self) -> Option<f64> {
        Some(self.products[2] / self.count)
    }

    pub fn correlation(&self) -> Fallible<Option<f64>> {
        match self.products {
            _ if self.count < 2.0 => Ok(None),
            [xx, yy, _] if xx * yy == 0.0 => Err("division by zero".into()),
            [xx, yy, xy] => Ok(Some(xy / (xx * yy).sqrt())),
        }
    }
}

/// The variance of `x` is its covariance with itself.
pub fn of_one(
    arguments: Vec<Expr>,
    builder: &mut dyn AggregateBuilder,
    result: fn(Moments) -> Option<f64>,
) -> Bound {
    let x = only(arguments)?;
    per_row(vec![keep(vec![x.clone(), x], builder)?], move |blob: &[u8]| result(Moments::of(blob)))
}

pub fn of_pairs(
    pair: Vec<Expr>,
    builder: &mut dyn AggregateBuilder,
    result: fn(Moments) -> Fallible<Option<f64>>,
) -> Bound {
    per_row(vec![keep(pair, builder)?], move |blob: &[u8]| result(Moments::of(blob)))
}

fn keep(pair: Vec<Expr>, builder: &mut dyn AggregateBuilder) -> Bound {
    let pair = exactly::<2>(pair)?.into_iter().map(|it| coerce(it, &DataType::Float64));
    let alone = Expr::call(pair.collect::<Bound<_>>()?, DataType::Binary, |inputs, _| {
        let (x, y) = (inputs.array(0)?, inputs.array(1)?);
        let [x, y] = [&x, &y].map(|it| it.as_primitive::<Float64Type>());
        let alone =
            |(x, y): (&f64, &f64)| Moments { count: 1.0, means: [*x, *y], products: [0.0; 3] };
        let blobs = Vec::from_iter(x.values().iter().zip(y.values()).map(|it| alone(it).stored()));
        Ok(even_blobs(blobs, NullBuffer::union(x.nulls(), y.nulls())))
    });
    builder.keep("moments", Accumulator::Custom(|| Box::new(Vec::new())), alone)
}

impl GroupsAccumulator for Vec<Moments> {
    fn add(&mut self, values: &dyn Array, groups: &[usize], count: usize) {
        self.resize(count, Moments::default());
        for (blob, group) in values.as_binary::<i32>().iter().zip(groups) {
            self[*group] = self[*group].and(blob.unwrap_or_default());
        }
    }

    fn finish(mut self: Box<Self>, count: usize) -> Result<ArrayRef> {
        self.resize(count, Moments::default());
        Ok(Stored::column(self.iter().map(|it| (it.count > 0.0).then(|| it.stored()))))
    }

    fn size(&self) -> usize {
        size_of_val(&self[..])
    }
}
