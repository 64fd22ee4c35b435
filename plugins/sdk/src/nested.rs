//! The types that hold other types. `udf` generates the like for an author's structs and enums.

use crate::glue::{Builder, Column, FromPlain, Input, Item, Output, ToPlain, Value};

impl<T> Item for Option<T> {}

impl<T: Value> Value for Option<T> {
    const COLUMNS: usize = T::COLUMNS;
}

impl<'call, P, T: FromPlain<'call, P>> FromPlain<'call, Option<P>> for Option<T> {
    fn from_plain(plain: &'call Option<P>) -> Self {
        plain.as_ref().map(T::from_plain)
    }
}

impl<'call, T: Input<'call>> Input<'call> for Option<T> {
    #[inline(always)]
    fn read(columns: &'call [Column], row: usize) -> Self {
        columns[0].is_valid(row).then(|| T::read(columns, row))
    }
}

impl<P, T: ToPlain<P>> ToPlain<Option<P>> for Option<T> {
    fn to_plain(&self) -> Option<P> {
        self.as_ref().map(T::to_plain)
    }
}

impl<T: Output> Output for Option<T> {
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
    const COLUMNS: usize = 1 + T::COLUMNS;
}

impl<'call, P, T: FromPlain<'call, P> + Item> FromPlain<'call, Vec<P>> for Vec<T> {
    fn from_plain(plain: &'call Vec<P>) -> Self {
        plain.iter().map(T::from_plain).collect()
    }
}

impl<'call, T: Input<'call> + Item> Input<'call> for Vec<T> {
    fn read(columns: &'call [Column], row: usize) -> Self {
        columns[0].range(row).map(|item| T::read(&columns[1..], item)).collect()
    }
}

impl<P, T: ToPlain<P> + Item> ToPlain<Vec<P>> for Vec<T> {
    fn to_plain(&self) -> Vec<P> {
        self.iter().map(T::to_plain).collect()
    }
}

impl<T: Output + Item> Output for Vec<T> {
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
    ($($index:tt $ty:ident $plain:ident),+) => {
        impl<$($ty),+> Item for ($($ty,)+) {}

        impl<$($ty: Value),+> Value for ($($ty,)+) {
            const COLUMNS: usize = 1 $(+ $ty::COLUMNS)+;
        }

        impl<'call, $($plain, $ty: FromPlain<'call, $plain>),+> FromPlain<'call, ($($plain,)+)>
            for ($($ty,)+)
        {
            fn from_plain(plain: &'call ($($plain,)+)) -> Self {
                ($($ty::from_plain(&plain.$index),)+)
            }
        }

        impl<'call, $($ty: Input<'call>),+> Input<'call> for ($($ty,)+) {
            fn read(columns: &'call [Column], row: usize) -> Self {
                let mut fields = Fields::FIRST;
                ($(fields.read::<$ty>(columns, row),)+)
            }
        }

        impl<$($plain, $ty: ToPlain<$plain>),+> ToPlain<($($plain,)+)> for ($($ty,)+) {
            fn to_plain(&self) -> ($($plain,)+) {
                ($(self.$index.to_plain(),)+)
            }
        }

        impl<$($ty: Output),+> Output for ($($ty,)+) {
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

tuple!(0 A P0);
tuple!(0 A P0, 1 B P1);
tuple!(0 A P0, 1 B P1, 2 C P2);
tuple!(0 A P0, 1 B P1, 2 C P2, 3 D P3);
tuple!(0 A P0, 1 B P1, 2 C P2, 3 D P3, 4 E P4);
tuple!(0 A P0, 1 B P1, 2 C P2, 3 D P3, 4 E P4, 5 F P5);
