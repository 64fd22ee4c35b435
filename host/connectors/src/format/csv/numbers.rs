//! Numbers with a decimal comma, or with their thousands set off.

use std::borrow::Cow;

use num_format::Locale;

/// How the numbers of a file are written.
#[derive(Debug, Clone, Copy)]
pub enum Notation {
    /// As in SQL.
    Plain,
    /// Separated by semicolons, which is how spreadsheets save where the comma is the decimal mark.
    /// Other programs use them with decimal points.
    Either,
    Local(Locale),
}

impl Notation {
    pub fn new(locale: Option<Locale>, separator: u8) -> Self {
        match locale {
            Some(locale) => Self::Local(locale),
            None if separator == b';' => Self::Either,
            None => Self::Plain,
        }
    }

    /// Whether numbers made of these bytes can be cast as they are.
    pub fn leaves_alone(self, bytes: &[u8]) -> bool {
        matches!(self, Self::Plain) && memchr::memchr(b',', bytes).is_none()
    }

    /// `number` as SQL would write it.
    pub fn plain(self, number: &str) -> Result<Cow<'_, str>, String> {
        let number = number.trim();
        let unsure = || {
            format!(
                "'{number}' depends on where it was written; set the option `locale`, \
                 such as to 'en-US' or 'de-DE'"
            )
        };
        match self {
            Self::Local(locale) => rewrite(number, locale)
                .ok_or_else(|| format!("'{number}' is not a number in locale {}", locale.name())),
            Self::Plain if number.contains(',') => Err(unsure()),
            Self::Plain => Ok(number.into()),
            Self::Either if number.contains(char::is_whitespace) => {
                rewrite(number, Locale::fr).ok_or_else(unsure)
            }
            Self::Either => match rewrite(number, Locale::de) {
                Some(german) if number.contains(',') || german == number => Ok(german),
                Some(_) if number.matches('.').count() == 1 => Err(unsure()),
                Some(german) => Ok(german),
                None if number.contains(',') => Err(unsure()),
                None => Ok(number.into()),
            },
        }
    }
}

/// `None` if the locale's mark for thousands stands where it cannot.
fn rewrite(number: &str, locale: Locale) -> Option<Cow<'_, str>> {
    let (whole, fraction) =
        number.split_once(locale.decimal()).map_or((number, None), |(a, b)| (a, Some(b)));
    let is_mark = |c: char| {
        locale.separator().contains(c) || c.is_whitespace() && locale.separator().trim().is_empty()
    };
    let groups: Vec<&str> = whole.split(is_mark).collect();
    if let [first, middle @ .., last] = groups.as_slice() {
        let first = first.trim_start_matches(['+', '-']);
        let is_digits = |group: &str, fewest| {
            (fewest..=3).contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
        };
        // India sets off pairs of digits above the thousands.
        let fewest = if locale.grouping() == num_format::Grouping::Indian { 2 } else { 3 };
        let is_grouped = is_digits(first, 1)
            && !first.starts_with('0')
            && middle.iter().all(|group| is_digits(group, fewest));
        if !is_grouped || !is_digits(last, 3) {
            return None;
        }
    }
    Some(match fraction {
        Some(fraction) if fraction.contains(is_mark) => return None,
        Some(fraction) => format!("{}.{fraction}", groups.concat()).into(),
        None => groups.concat().into(),
    })
}
