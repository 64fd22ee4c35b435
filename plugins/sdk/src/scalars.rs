//! The types that take one column.

use std::borrow::Cow;

use crate::glue::{Builder, Column, FromPlain, Input, Item, Output, ToPlain, Value};
use crate::{Date, Decimal, Timestamp};

/// A type that is stored as the number `$stored`.
macro_rules! fixed_width {
    ($ty:ty as $stored:ty) => {
        // The host has checked that what it sends fits the narrower type.
        fixed_width!($ty as $stored, |stored| stored as $ty, |value| value as $stored);
    };
    ($ty:ty as $stored:ty, $load:expr, $store:expr) => {
        impl Value for $ty {}

        impl Input<'_> for $ty {
            #[inline(always)]
            fn read(columns: &[Column], row: usize) -> Self {
                let load: fn($stored) -> Self = $load;
                load(<$stored>::from_le_bytes(columns[0].fixed(row)))
            }
        }

        impl Output for $ty {
            #[inline(always)]
            fn write(&self, columns: &mut [Builder]) {
                let store: fn(Self) -> $stored = $store;
                columns[0].push_fixed(store(*self).to_le_bytes());
            }

            fn pad(columns: &mut [Builder]) {
                columns[0].push_fixed([0; size_of::<$stored>()]);
            }
        }
    };
}

fixed_width!(i8 as i32);
fixed_width!(u8 as i32);
fixed_width!(i16 as i32);
fixed_width!(u16 as i32);
fixed_width!(i32 as i32);
fixed_width!(u32 as i64);
fixed_width!(i64 as i64);
fixed_width!(u64 as i64);
fixed_width!(f32 as f32);
fixed_width!(f64 as f64);
fixed_width!(Date as i32, |days| Date { days_since_epoch: days }, |date| date.days_since_epoch);
fixed_width!(Timestamp as i64, |micros| Timestamp { micros_since_epoch: micros }, |time| {
    time.micros_since_epoch
});
fixed_width!(Decimal as i128, |unscaled| Decimal { unscaled }, |decimal| decimal.unscaled);

impl Value for bool {}

impl Input<'_> for bool {
    #[inline(always)]
    fn read(columns: &[Column], row: usize) -> Self {
        columns[0].flag(row)
    }
}

impl Output for bool {
    #[inline(always)]
    fn write(&self, columns: &mut [Builder]) {
        columns[0].push_flag(*self);
    }

    fn pad(columns: &mut [Builder]) {
        columns[0].push_flag(false);
    }
}

impl Value for char {}

impl Input<'_> for char {
    #[inline(always)]
    fn read(columns: &[Column], row: usize) -> Self {
        <&str>::read(columns, row).chars().next().unwrap_or_default()
    }
}

impl Output for char {
    #[inline(always)]
    fn write(&self, columns: &mut [Builder]) {
        columns[0].push_text(self.encode_utf8(&mut [0; 4]));
    }

    fn pad(columns: &mut [Builder]) {
        columns[0].push_range(0);
    }
}

/// A type that is a range of a column's buffer, and may borrow it for `'a`.
macro_rules! variable_width {
    ($ty:ty as $plain:ty, $read:ident, $push:ident) => {
        impl<'a> Value for $ty {}

        impl<'a, 'call: 'a> FromPlain<'call, $plain> for $ty {
            fn from_plain(plain: &'call $plain) -> Self {
                plain[..].into()
            }
        }

        impl<'a, 'call: 'a> Input<'call> for $ty {
            #[inline(always)]
            fn read(columns: &'call [Column], row: usize) -> Self {
                columns[0].$read(row).into()
            }
        }

        impl<'a> ToPlain<$plain> for $ty {
            fn to_plain(&self) -> $plain {
                self[..].into()
            }
        }

        impl<'a> Output for $ty {
            #[inline(always)]
            fn write(&self, columns: &mut [Builder]) {
                columns[0].$push(self);
            }

            fn pad(columns: &mut [Builder]) {
                columns[0].push_range(0);
            }
        }
    };
}

variable_width!(&'a str as String, text, push_text);
variable_width!(Cow<'a, str> as String, text, push_text);
variable_width!(String as String, text, push_text);
variable_width!(&'a [u8] as Vec<u8>, bytes, push_bytes);
variable_width!(Vec<u8> as Vec<u8>, bytes, push_bytes);

/// Types that are their own plain form.
macro_rules! plain {
    ($($ty:ty),+) => {$(
        impl FromPlain<'_, Self> for $ty {
            fn from_plain(plain: &Self) -> Self {
                *plain
            }
        }

        impl ToPlain<Self> for $ty {
            fn to_plain(&self) -> Self {
                *self
            }
        }
    )+};
}

plain!(bool, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, char, Date, Timestamp);

macro_rules! items {
    ($($ty:ty),+) => { $(impl Item for $ty {})+ };
}

items!(bool, i8, i16, u16, i32, u32, i64, u64, f32, f64, char, Date, Timestamp, Decimal);
items!(&str, Cow<'_, str>, String, &[u8]);
