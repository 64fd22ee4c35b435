//! A schema, with its names resolved.

use std::collections::HashMap;
use std::ops::Deref;

use arrow::datatypes::TimeUnit;
use serde_json::{Map, Value};

/// A parsed schema. Its types may refer to each other in circles.
#[derive(Debug)]
pub struct Schema {
    /// The JSON that it was parsed from.
    pub text: String,
    nodes: Vec<Node>,
    root: Id,
}

/// One of a schema's types, which [`Type::at`] finds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Id(usize);

/// What a schema says of one type.
#[derive(Debug)]
pub struct Node {
    /// How its values are encoded.
    pub kind: Kind,
    /// What they mean, if that is more than their kind says.
    pub logical: Option<Logical>,
    /// Its attributes, but for those that hold other types.
    pub attributes: Map<String, Value>,
    /// Its name without a namespace, or else that of its kind.
    pub name: String,
    /// Empty unless it has a name of its own.
    pub namespace: String,
}

/// The types of Avro's specification.
#[derive(Debug)]
#[expect(missing_docs, reason = "the specification says what each is")]
pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Field>),
}

/// The logical types of Avro's specification.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the specification says what each is")]
pub enum Logical {
    Decimal { precision: u8, scale: i8 },
    BigDecimal,
    Uuid,
    Date,
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, is_local: bool },
    Duration,
}

/// A field of a record.
#[derive(Debug)]
pub struct Field {
    /// As the schema spells it.
    pub name: String,
    /// Its type.
    pub of: Id,
    /// The names that earlier schemas may have for it.
    pub aliases: Vec<String>,
    /// Its value in a record whose writer did not know it.
    pub default: Option<Value>,
}

/// A type within its schema.
#[derive(Debug, Clone, Copy)]
pub struct Type<'a> {
    schema: &'a Schema,
    pub(super) id: Id,
}

impl Deref for Type<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.schema.nodes[self.id.0]
    }
}

impl<'a> Type<'a> {
    /// Another type of the same schema.
    pub fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    /// As the field of that name, for as long as the schema lives.
    pub fn kind(self) -> &'a Kind {
        &self.schema.nodes[self.id.0].kind
    }

    /// The branches of a union but `null`, or else the type itself.
    pub fn members(self) -> Vec<Self> {
        let all = match self.kind() {
            Kind::Union(branches) => branches.iter().map(|id| self.at(*id)).collect(),
            _ => vec![self],
        };
        all.into_iter().filter(|it| !matches!(it.kind, Kind::Null)).collect()
    }

    /// Those of a record. Any other type has none.
    pub fn fields(self) -> &'a [Field] {
        if let Kind::Record(fields) = self.kind() { fields } else { &[] }
    }
}

impl Schema {
    /// `references` define the names that it leaves undefined. Each may use those before it.
    pub fn parse(text: &str, references: &[&str]) -> Result<Self, String> {
        let mut parser = Parser::default();
        let mut parse = |text: &str| {
            let json = serde_json::from_str(text.trim_start_matches('\u{feff}'));
            parser.any(json.map_err(|cause| format!("it is not JSON: {cause}"))?, "")
        };
        references.iter().try_for_each(|text| parse(text).map(drop))?;
        let root = parse(text)?;
        Ok(Self { text: text.into(), nodes: parser.nodes, root })
    }

    /// The type of a whole datum.
    pub fn root(&self) -> Type<'_> {
        Type { schema: self, id: self.root }
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    /// By their full names.
    named: HashMap<String, Id>,
}

impl Parser {
    fn any(&mut self, json: Value, namespace: &str) -> Result<Id, String> {
        match json {
            Value::String(name) => self.described(&name, Map::new(), namespace),
            Value::Array(branches) => {
                let branches = branches.into_iter().map(|branch| self.any(branch, namespace));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                if branches.iter().any(|id| matches!(self.nodes[id.0].kind, Kind::Union(_))) {
                    return Err("a union is within a union".into());
                }
                Ok(self.add("union", Kind::Union(branches), Map::new()))
            }
            Value::Object(mut attributes) => match take(&mut attributes, "type")? {
                Value::String(name) => self.described(&name, attributes, namespace),
                nested => self.any(nested, namespace),
            },
            other => Err(format!("{other} is no type")),
        }
    }

    fn described(
        &mut self,
        name: &str,
        mut attributes: Map<String, Value>,
        namespace: &str,
    ) -> Result<Id, String> {
        let kind = match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" => Kind::Array(self.any(take(&mut attributes, "items")?, namespace)?),
            "map" => Kind::Map(self.any(take(&mut attributes, "values")?, namespace)?),
            "fixed" | "enum" | "record" | "error" => {
                return self.define(name, attributes, namespace);
            }
            _ => {
                let found = self.named.get(&format!("{namespace}.{name}")).or(self.named.get(name));
                return found.copied().ok_or_else(|| format!("the type `{name}` is not defined"));
            }
        };
        Ok(self.add(name, kind, attributes))
    }

    fn define(
        &mut self,
        kind: &str,
        mut attributes: Map<String, Value>,
        enclosing: &str,
    ) -> Result<Id, String> {
        let name: String = typed(&mut attributes, "name")?;
        let own = attributes.get("namespace").and_then(Value::as_str).map(String::from);
        let (namespace, name) =
            name.rsplit_once('.').unwrap_or((own.as_deref().unwrap_or(enclosing), &name));
        let (kind, fields) = match kind {
            "fixed" => (Kind::Fixed(typed(&mut attributes, "size")?), None),
            "enum" => (Kind::Enum(typed(&mut attributes, "symbols")?), None),
            _ => (Kind::Record(Vec::new()), Some(typed::<Vec<_>>(&mut attributes, "fields")?)),
        };
        let id = self.add(name, kind, attributes);
        self.nodes[id.0].namespace = namespace.into();
        self.named.insert(format!("{namespace}.{name}").trim_start_matches('.').into(), id);
        if let Some(fields) = fields {
            let fields = fields.into_iter().map(|field| self.field(field, namespace));
            self.nodes[id.0].kind = Kind::Record(fields.collect::<Result<_, _>>()?);
        }
        Ok(id)
    }

    fn field(&mut self, mut field: Map<String, Value>, namespace: &str) -> Result<Field, String> {
        let name: String = typed(&mut field, "name")?;
        let of = take(&mut field, "type").and_then(|it| self.any(it, namespace));
        let of = of.map_err(|cause| format!("field `{name}`: {cause}"))?;
        let aliases = typed(&mut field, "aliases").unwrap_or_default();
        Ok(Field { name, of, aliases, default: field.remove("default") })
    }

    fn add(&mut self, name: &str, kind: Kind, attributes: Map<String, Value>) -> Id {
        let logical = logical(&kind, &attributes);
        self.nodes.push(Node {
            kind,
            logical,
            attributes,
            name: name.into(),
            namespace: String::new(),
        });
        Id(self.nodes.len() - 1)
    }
}

fn take(attributes: &mut Map<String, Value>, name: &str) -> Result<Value, String> {
    attributes.remove(name).ok_or_else(|| format!("`{name}` is missing"))
}

fn typed<T: serde::de::DeserializeOwned>(
    attributes: &mut Map<String, Value>,
    name: &str,
) -> Result<T, String> {
    serde_json::from_value(take(attributes, name)?).map_err(|cause| format!("`{name}`: {cause}"))
}

/// As the specification says, one that is unknown or invalid is ignored.
fn logical(kind: &Kind, attributes: &Map<String, Value>) -> Option<Logical> {
    use TimeUnit::{Microsecond, Millisecond, Nanosecond};
    let name = attributes.get("logicalType")?.as_str()?;
    let timestamp = |unit| Logical::Timestamp { unit, is_local: name.starts_with("local-") };
    Some(match (name.trim_start_matches("local-"), kind) {
        ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
            // A value with more digits than SQL has room for fails when it is met.
            let precision = attributes.get("precision")?.as_u64()?.min(38);
            let scale = attributes.get("scale").map_or(Some(0), Value::as_u64)?;
            (precision > 0 && scale <= precision).then_some(())?;
            Logical::Decimal { precision: precision as u8, scale: scale as i8 }
        }
        ("big-decimal", Kind::Bytes) => Logical::BigDecimal,
        ("uuid", Kind::Fixed(16)) => Logical::Uuid,
        ("date", Kind::Int) => Logical::Date,
        ("time-millis", Kind::Int) => Logical::Time(Millisecond),
        ("time-micros", Kind::Long) => Logical::Time(Microsecond),
        ("timestamp-millis", Kind::Long) => timestamp(Millisecond),
        ("timestamp-micros", Kind::Long) => timestamp(Microsecond),
        ("timestamp-nanos", Kind::Long) => timestamp(Nanosecond),
        ("duration", Kind::Fixed(12)) => Logical::Duration,
        _ => return None,
    })
}
