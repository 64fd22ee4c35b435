//! Numbers as people write them: with a decimal comma, their thousands set off, a currency, or an
//! accountant's sign.

use num_format::Locale;

const CURRENCIES: &str = "$¢£¥฿₡₦₩₪₫€₱₴₸₹₺₽";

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

    /// Whether a number that SQL can read means here what it does there.
    pub fn agrees_with_sql(self) -> bool {
        matches!(self, Self::Plain)
    }

    /// `number` as SQL would write it.
    pub fn plain(self, number: &str) -> Result<String, String> {
        let number = number.trim();
        let (is_negative, digits) = unsigned(number);
        let plain = match self {
            Self::Local(locale) => rewrite(digits, locale)
                .ok_or_else(|| format!("'{number}' is not a number in locale {}", locale.name()))?,
            _ if !number.contains(|c: char| c.is_ascii_digit()) => return Ok(number.into()),
            _ => self.anywhere(digits).filter(|_| !number.contains(is_currency)).ok_or_else(|| {
                format!(
                    "'{number}' depends on where it was written; set the option `locale` to that \
                     place, such as 'en-US' for 1,500.25 or 'de-DE' for 1.500,25"
                )
            })?,
        };
        Ok(if is_negative { format!("-{plain}") } else { plain })
    }

    /// What `digits` mean, if that is the same wherever such a file is written.
    fn anywhere(self, digits: &str) -> Option<String> {
        let german = || rewrite(digits, Locale::de);
        let marks = digits.matches([',', '.']).count();
        match self {
            Self::Either if digits.contains(char::is_whitespace) => rewrite(digits, Locale::fr),
            // Only one of them can set off thousands.
            _ if marks > 1 => rewrite(digits, Locale::en)
                .or_else(german)
                .or((!digits.contains(',')).then(|| digits.into())),
            Self::Either if digits.contains(',') => german(),
            Self::Either if marks == 1 && german().is_some() => None,
            _ if digits.contains(',') => None,
            _ => Some(digits.into()),
        }
    }
}

fn is_currency(c: char) -> bool {
    !c.is_ascii_digit() && CURRENCIES.contains(c)
}

/// Whether a number is negative, and what is left without its sign and its currency.
fn unsigned(number: &str) -> (bool, &str) {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| is_currency(c) || c.is_whitespace())
    }
    let (number, minus) = (bare(number), ['-', '\u{2212}']);
    let bracketed = number.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let negative = bracketed.or(number.strip_prefix(minus)).or(number.strip_suffix(minus));
    negative.map_or((false, number), |digits| (true, bare(digits)))
}

/// `None` if one of the locale's marks stands where it cannot.
fn rewrite(number: &str, locale: Locale) -> Option<String> {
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
    match fraction {
        Some(fraction) if fraction.contains(|c| is_mark(c) || ",.".contains(c)) => None,
        Some(fraction) => Some(format!("{}.{fraction}", groups.concat())),
        None => Some(groups.concat()),
    }
}
