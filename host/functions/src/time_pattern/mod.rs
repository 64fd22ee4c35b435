//! Spark's patterns for dates and times, such as `dd/MM/yyyy HH:mm`.

mod read;
mod write;
mod zone_name;

pub use zone_name::DefaultZone;

/// A pattern that has been checked.
#[derive(Debug, Clone)]
pub struct TimePattern {
    written: String,
    parts: Vec<Part>,
}

#[derive(Debug, Clone)]
enum Part {
    Literal(char),
    /// A letter, and how often it stands.
    Field(char, usize),
    /// `[`: the parts up to the matching `]` may be missing.
    Open,
    Close,
}

/// How deep brackets may be nested.
const MAX_DEPTH: usize = 16;

impl TimePattern {
    /// A pattern to [`write`](Self::write) with.
    pub fn for_writing(pattern: &str) -> Result<Self, String> {
        let refuse = |problem: &str| format!("the pattern '{pattern:.80}' {problem}");
        let (mut parts, mut rest, mut depth) = (Vec::new(), pattern.chars().peekable(), 0);
        while let Some(c) = rest.next() {
            match c {
                '\'' if rest.next_if_eq(&c).is_some() => parts.push(Part::Literal(c)),
                '\'' => loop {
                    match rest.next().ok_or_else(|| refuse("has a quote that is not closed"))? {
                        '\'' if rest.next_if_eq(&c).is_none() => break,
                        quoted => parts.push(Part::Literal(quoted)),
                    }
                },
                '[' if depth < MAX_DEPTH => {
                    depth += 1;
                    parts.push(Part::Open);
                }
                ']' if depth > 0 => {
                    depth -= 1;
                    parts.push(Part::Close);
                }
                '[' | ']' | '{' | '}' | '#' => return Err(refuse(&format!("has a stray `{c}`"))),
                _ if c.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&c)).count();
                    check(c, count).map_err(|problem| refuse(&problem))?;
                    parts.push(Part::Field(c, count));
                }
                _ => parts.push(Part::Literal(c)),
            }
        }
        Ok(Self { written: pattern.into(), parts })
    }

    /// A pattern to [`read`](Self::read) with, and to write.
    pub fn for_reading(pattern: &str) -> Result<Self, String> {
        Self::without(pattern, "EQqz")
    }

    /// A pattern to [`read_in`](Self::read_in) with. It may have `z`, for the name of a zone.
    pub fn for_files(pattern: &str) -> Result<Self, String> {
        Self::without(pattern, "EQq")
    }

    /// The same pattern, if it suits a TIMESTAMP_NTZ.
    pub fn zoneless(self) -> Result<Self, String> {
        self.lacking("VXxZz", "is for a zone, and TIMESTAMP_NTZ has none")
    }

    fn without(pattern: &str, letters: &str) -> Result<Self, String> {
        Self::for_writing(pattern)?.lacking(letters, "is only for writing")
    }

    fn lacking(self, letters: &str, problem: &str) -> Result<Self, String> {
        let found = self.parts.iter().find_map(|part| match *part {
            Part::Field(letter, _) if letters.contains(letter) => Some(letter),
            _ => None,
        });
        match found {
            Some(letter) => {
                Err(format!("the pattern '{:.80}' has `{letter}`, which {problem}", self.written))
            }
            None => Ok(self),
        }
    }
}

fn check(letter: char, count: usize) -> Result<(), String> {
    let fits = match letter {
        'a' => count == 1,
        'V' => count == 2,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'M' | 'L' | 'E' | 'Q' | 'q' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5 && (letter, count) != ('Z', 4),
        'y' => count <= 6,
        'S' => count <= 9,
        _ => false,
    };
    let hint = match letter {
        'Y' => "; the year is `y`",
        'T' => "; write it in quotes, as in `'T'`",
        _ => "",
    };
    let run = || letter.to_string().repeat(count.min(10));
    if fits { Ok(()) } else { Err(format!("has `{}`, which is not supported{hint}", run())) }
}

/// What a field of an offset writes for UTC.
fn no_offset(letter: char, count: usize) -> &'static str {
    match (letter, count) {
        ('X', _) | ('Z', 5) => "Z",
        ('x', 1) => "+00",
        ('x', 3 | 5) => "+00:00",
        _ => "+0000",
    }
}
