//! Stands in for Parquet in a build without that feature. It refuses every file.
#![allow(missing_docs, reason = "each item is documented where it is real")]

use std::io::{self, BufRead, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use wasmhost_core::connector::{Chunk, Decoded, Demand, Original};
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::pool::Pool;
use wasmhost_core::{Diagnostic, Result};

use crate::{Cursor, MaxRatio, RandomAccess, RecordOrigin, Trouble};

const ABSENT: &str = "this build lacks the Cargo feature `parquet`";

pub enum Footer {}

impl Footer {
    pub fn read(_: impl RandomAccess, _: usize) -> Result<Self, Trouble> {
        Err(Trouble::Refused(ABSENT.into()))
    }

    pub fn columns(&self) -> SchemaRef {
        match *self {}
    }
}

pub struct Reader {
    pub cursor: Cursor,
    footer: Footer,
}

impl Reader {
    pub fn new(
        footer: Footer,
        _: RecordOrigin,
        _: Cursor,
        _: Option<&Demand>,
        _: usize,
        _: MaxRatio,
    ) -> Result<Self, Trouble> {
        match footer {}
    }

    pub fn fill(&mut self) -> Result<(), Trouble> {
        match self.footer {}
    }

    pub fn unread_share(&self) -> f64 {
        match self.footer {}
    }

    pub fn take(&mut self) -> Option<Box<dyn Chunk>> {
        match self.footer {}
    }
}

pub fn check_again(_: &[Original], _: Decoded) -> Result<Decoded> {
    Err(Diagnostic::new(ABSENT).into())
}

pub(crate) fn check(_: &Schema) -> Result<(), Diagnostic> {
    Err(Diagnostic::new(ABSENT))
}

pub const GROUP_BYTES: usize = 0;

#[derive(Clone)]
pub struct Writer;

impl Writer {
    pub fn new(_: &mut OptionReader) -> Self {
        Self
    }

    pub fn row_group(&self, _: &[RecordBatch]) -> Result<Vec<u8>> {
        Err(Diagnostic::new(ABSENT).into())
    }

    pub fn waiting(&self, rows: &[RecordBatch]) -> Result<Vec<u8>> {
        self.row_group(rows)
    }

    pub fn finish(&self, _: impl BufRead, _: impl Write, _: &Pool) -> io::Result<()> {
        Err(io::Error::other(ABSENT))
    }
}
