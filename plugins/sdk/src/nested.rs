//! The types that hold other types. `udf` generates the like for an author's structs and enums.

use crate::glue::{Builder, Column, Input, Item, Output, Value};

impl<T> Item for Option<T> {}

impl<T: Value> Value for Option<T> {
    type Plain = Option<T::Plain>;
    const COLUMNS: usize = T::COLUMNS;
}

impl<'call, T: Input<'call>> Input<'call> for Option<T> {
    fn from_plain(plain: &'call Self::Plain) -> Self {
        plain.as_ref().map(T::from_plain)
    }

    #[inline(always)]
    fn read(columns: &'call [Column], row: usize) -> Self {
        columns[0].is_valid(row).then(|| T::read(columns, row))
    }
}

impl<T: Output> Output for Option<T> {
    fn to_plain(&self) -> Self::Plain {
        self.as_ref().map(T::to_plain)
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Builder]) {
        match self {
            Some(value) => value.write(columns),
            None => Self::pad(columns),
        }
    }

    fn pad(columns: &mut [Builder]) {
        columns[0].next_is_null();
        T::pad(columns);
    }
}

impl<T> Item for Vec<T> {}

impl<T: Value + Item> Value for Vec<T> {
    type Plain = Vec<T::Plain>;
    const COLUMNS: usize = 1 + T::COLUMNS;
}

impl<'call, T: Input<'call> + Item> Input<'call> for Vec<T> {
    fn from_plain(plain: &'call Self::Plain) -> Self {
        plain.iter().map(T::from_plain).collect()
    }

    fn read(columns: &'call [Column], row: usize) -> Self {
        columns[0].range(row).map(|item| T::read(&columns[1..], item)).collect()
    }
}

impl<T: Output + Item> Output for Vec<T> {
    fn to_plain(&self) -> Self::Plain {
        self.iter().map(T::to_plain).collect()
    }

    fn write(&self, columns: &mut [Builder]) {
        columns[0].push_range(self.len());
        self.iter().for_each(|item| item.write(&mut columns[1..]));
    }

    fn pad(columns: &mut [Builder]) {
        columns[0].push_range(0);
    }
}

/// Hands out the columns of a record's fields, one field after another.
pub struct Fields {
    next: usize,
}

impl Fields {
    /// The first field's columns follow the record's own.
    pub const FIRST: Self = Self { next: 1 };

    /// Reads the next field.
    #[inline(always)]
    pub fn read<'call, T: Input<'call>>(&mut self, columns: &'call [Column], row: usize) -> T {
        T::read(&columns[self.pass::<T>()..], row)
    }

    /// Appends to the next field.
    #[inline(always)]
    pub fn write<T: Output>(&mut self, columns: &mut [Builder], value: &T) {
        value.write(&mut columns[self.pass::<T>()..]);
    }

    /// Pads the next field.
    pub fn pad<T: Output>(&mut self, columns: &mut [Builder]) {
        T::pad(&mut columns[self.pass::<T>()..]);
    }

    #[inline(always)]
    fn pass<T: Value>(&mut self) -> usize {
        self.next += T::COLUMNS;
        self.next - T::COLUMNS
    }
}

macro_rules! tuple {
    ($($index:tt $ty:ident),+) => {
        impl<$($ty),+> Item for ($($ty,)+) {}

        impl<$($ty: Value),+> Value for ($($ty,)+) {
            type Plain = ($($ty::Plain,)+);
            const COLUMNS: usize = 1 $(+ $ty::COLUMNS)+;
        }

        impl<'call, $($ty: Input<'call>),+> Input<'call> for ($($ty,)+) {
            fn from_plain(plain: &'call Self::Plain) -> Self {
                ($($ty::from_plain(&plain.$index),)+)
            }

            fn read(columns: &'call [Column], row: usize) -> Self {
                let mut fields = Fields::FIRST;
                ($(fields.read::<$ty>(columns, row),)+)
            }
        }

        impl<$($ty: Output),+> Output for ($($ty,)+) {
            fn to_plain(&self) -> Self::Plain {
                ($(self.$index.to_plain(),)+)
            }

            fn write(&self, columns: &mut [Builder]) {
                columns[0].push_record();
                let mut fields = Fields::FIRST;
                $(fields.write(columns, &self.$index);)+
            }

            fn pad(columns: &mut [Builder]) {
                columns[0].push_record();
                let mut fields = Fields::FIRST;
                $(fields.pad::<$ty>(columns);)+
            }
        }
    };
}

tuple!(0 A);
tuple!(0 A, 1 B);
tuple!(0 A, 1 B, 2 C);
tuple!(0 A, 1 B, 2 C, 3 D);
tuple!(0 A, 1 B, 2 C, 3 D, 4 E);
tuple!(0 A, 1 B, 2 C, 3 D, 4 E, 5 F);
