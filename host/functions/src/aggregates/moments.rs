//! Variance, covariance and correlation, by the updates of Welford and of Chan, which stay accurate
//! where a sum of squares would not.

use super::{blob, from_doubles, only};
use crate::Bound;
use crate::builtins::AggregateBuilder;
use crate::expr::Expr;
use crate::per_row::{Fallible, per_row};

/// Of pairs of `x` and `y`. It is stored as these six doubles.
#[derive(Default)]
pub struct Moments {
    count: f64,
    means: [f64; 2],
    /// The sums of `dx * dx`, `dy * dy` and `dx * dy`, where each is a distance from its mean.
    products: [f64; 3],
}

impl Moments {
    fn of(blob: &[u8]) -> Self {
        let each = blob.as_chunks().0.as_chunks().0.iter().map(|it| it.map(f64::from_le_bytes));
        each.fold(Self::default(), Self::merge)
    }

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
    let alone = per_row(pair, |x: f64, y: f64| {
        let mut blob = [0; 6 * size_of::<f64>()];
        blob.as_chunks_mut().0[..3].copy_from_slice(&[1.0, x, y].map(f64::to_le_bytes));
        blob
    })?;
    let tidy = blob(|blob| {
        let Moments { count, means, products } = Moments::of(&blob);
        from_doubles([count].into_iter().chain(means).chain(products))
    });
    builder.keep("moments", tidy, alone)
}
