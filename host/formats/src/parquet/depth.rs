//! How deep a file's columns are nested. The library recurses over them without a limit, so we
//! look first: the footer is in Thrift's compact protocol, and lists them in preorder.

/// The fields that hold a footer's list of elements, and an element's number of children.
const SCHEMA: i64 = 2;
const CHILDREN: i64 = 5;

/// The kinds of values. A field that is a boolean has its value in its kind.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const INT16: u8 = 4;
const INT64: u8 = 6;
const BINARY: u8 = 8;
const STRUCT: u8 = 12;

/// The most groups that any column is within. `None` if the footer is not as writers make it.
pub fn depth(footer: &[u8]) -> Option<usize> {
    let (mut input, mut field) = (Thrift(footer), 0);
    while let Some(kind) = input.field(&mut field)? {
        if field == SCHEMA {
            return input.depth_of_elements();
        }
        input.skip(kind, 0)?;
    }
    None
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn depth_of_elements(&mut self) -> Option<usize> {
        let count = match self.byte()? >> 4 {
            15 => self.unsigned()?,
            few => few.into(),
        };
        // For each group that is open, how many of its children are still to come.
        let (mut open, mut deepest) = (Vec::new(), 0);
        for _ in 0..count {
            while open.pop_if(|left| *left == 0).is_some() {}
            open.last_mut().into_iter().for_each(|left| *left -= 1);
            let mut field = 0;
            while let Some(kind) = self.field(&mut field)? {
                match field {
                    CHILDREN => open.extend(Some(self.signed()?).filter(|children| *children > 0)),
                    _ => self.skip(kind, 0)?,
                }
            }
            deepest = deepest.max(open.len());
        }
        Some(deepest)
    }

    /// Moves `number` on to a struct's next field, and gives its kind if there is one.
    fn field(&mut self, number: &mut i64) -> Option<Option<u8>> {
        let header = self.byte()?;
        *number = match header >> 4 {
            _ if header == 0 => return Some(None),
            0 => self.signed()?,
            step => number.checked_add(step.into())?,
        };
        Some(Some(header & 15))
    }

    /// Passes over a value of one of the kinds that an element is made of.
    fn skip(&mut self, kind: u8, within: u8) -> Option<()> {
        match kind {
            TRUE | FALSE => {}
            BYTE => _ = self.byte()?,
            INT16..=INT64 => _ = self.unsigned()?,
            BINARY => {
                let length = self.unsigned()?.try_into().ok()?;
                self.0.split_off(..length)?;
            }
            STRUCT if within < 8 => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, within + 1)?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = 1 + self.0.iter().take(10).position(|byte| *byte < 0x80)?;
        let bytes = self.0.split_off(..length)?.iter().rev();
        Some(bytes.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7F)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }
}
