//! An operator that keeps count of what it is given, for the status page.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use wasmhost_core::Result;
use wasmhost_functions::expr::Frame;

use super::context::Context;
use super::operator::{BatchEnd, Changes, Emit, Operator, Outcome};
use super::watermark::NO_WATERMARK;

pub struct Counted<'a> {
    operator: Box<dyn Operator + 'a>,
    rows: AtomicU64,
    watermark: AtomicI64,
}

impl<'a> Counted<'a> {
    pub fn new(operator: Box<dyn Operator + 'a>) -> Self {
        Self { operator, rows: 0.into(), watermark: NO_WATERMARK.into() }
    }

    /// The rows that it has taken, and the last watermark that it has given.
    pub fn counts(&self) -> (u64, i64) {
        (self.rows.load(Relaxed), self.watermark.load(Relaxed))
    }
}

impl Operator for Counted<'_> {
    fn process(
        &self,
        input: usize,
        rows: Frame,
        room: usize,
        context: &mut Context,
    ) -> Result<Outcome> {
        let count = rows.rows() as u64;
        let outcome = self.operator.process(input, rows, room, context)?;
        if !matches!(outcome, Outcome::TooLarge(_) | Outcome::Again(_)) {
            self.rows.fetch_add(count, Relaxed);
        }
        Ok(outcome)
    }

    fn correct(&self, input: usize, changes: Changes, context: &mut Context) -> Result<()> {
        self.rows.fetch_add(changes.rows.rows() as u64, Relaxed);
        self.operator.correct(input, changes, context)
    }

    fn make_room(&self, context: &mut Context, emit: Emit) -> Result<()> {
        self.operator.make_room(context, emit)
    }

    fn end_batch(&self, end: &BatchEnd, context: &mut Context, emit: Emit) -> Result<()> {
        self.operator.end_batch(end, context, emit)
    }

    fn watermark(&self, input: i64) -> Result<i64> {
        self.operator.watermark(input).inspect(|own| self.watermark.store(*own, Relaxed))
    }

    fn buffered_bytes(&self) -> usize {
        self.operator.buffered_bytes()
    }

    fn drops_repeats(&self) -> bool {
        self.operator.drops_repeats()
    }
}
