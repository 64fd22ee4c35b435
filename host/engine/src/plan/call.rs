//! A call in a query: what it refers to, and how DataFusion is told its type.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{DataFusionError, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

use wasmhost_sandbox::Kind;

use crate::Mistake;
use crate::expr::{Expr, PluginFunction};
use crate::job::Span;
use crate::spark::aggregates::{Aggregate, Keep};
use crate::spark::functions::{self, Function, OPERATORS};
use crate::spark::{Bound, Unfit, cast, exactly, types};

/// One place where a query calls something. Two are equal if they call the same, wherever they are.
#[derive(Debug, Clone)]
pub struct Call {
    pub name: String,
    pub span: Span,
    pub callee: Callee,
}

#[derive(Debug, Clone)]
pub enum Callee {
    Literal(ArrayRef),
    Builtin(Function),
    /// A scalar function or an aggregate.
    Plugin(PluginFunction),
    /// Its arguments are followed by the keys of PARTITION BY.
    Scan(PluginFunction),
    Cast {
        to: DataType,
        or_null: bool,
    },
    Field(String),
    Explode {
        outer: bool,
    },
    Aggregate(Aggregate),
}

impl Callee {
    pub fn is_aggregate(&self) -> bool {
        match self {
            Self::Plugin(callee) => callee.function.kind() == Kind::Aggregate,
            other => matches!(other, Self::Aggregate(_)),
        }
    }
}

impl Call {
    pub fn operator(name: &str, span: Span) -> Result<Self, Mistake> {
        match OPERATORS.iter().find(|(symbol, _)| *symbol == name) {
            Some((_, function)) => {
                Ok(Self { name: name.into(), span, callee: Callee::Builtin(*function) })
            }
            None => Err(Mistake::unsupported(format!("the operator `{name}`")).at(span)),
        }
    }

    pub fn field(name: &str, span: Span) -> Self {
        Self { name: format!(".{}", name.to_lowercase()), span, callee: Callee::Field(name.into()) }
    }

    /// The expression that computes the call for one row.
    pub fn bind(&self, arguments: Vec<Expr>) -> Result<Expr, Mistake> {
        self.explained(arguments, |arguments| match &self.callee {
            Callee::Literal(value) => Ok(Expr::literal(value.clone())),
            Callee::Builtin(function) => function(arguments),
            Callee::Plugin(callee) => Ok(Expr::plugin(callee, callee.coerce(arguments)?)),
            // Only its type is ever asked for, since lowering makes a step of it.
            Callee::Scan(callee) => Ok(Expr::null(&callee.function.returns)),
            Callee::Cast { to, or_null } => {
                let [value] = exactly(arguments)?;
                if *or_null { cast::try_convert(value, to) } else { cast::convert(value, to) }
            }
            Callee::Field(name) => {
                exactly(arguments).and_then(|[whole]| functions::field(whole, name))
            }
            Callee::Explode { .. } => Err(Unfit::Because(format!(
                "`{}` must be a whole column of SELECT, or stand in LATERAL VIEW",
                self.name
            ))),
            Callee::Aggregate(_) => {
                Err(Unfit::Because(format!("`{}` cannot stand here", self.name)))
            }
        })
    }

    /// The expression that computes an aggregate from the totals that it asks `keep` for.
    pub fn bind_aggregate(&self, arguments: Vec<Expr>, keep: Keep) -> Result<Expr, Mistake> {
        self.explained(arguments, |arguments| match (&self.callee, exactly(arguments)?) {
            (Callee::Aggregate(aggregate), [value]) => aggregate(value, keep),
            _ => Err(Unfit::Types),
        })
    }

    /// The type of the items that `explode` makes rows of.
    pub fn item_type(&self, arguments: Vec<Expr>) -> Result<DataType, Mistake> {
        self.explained(arguments, |arguments| match exactly(arguments)? {
            [Expr { data_type: DataType::List(item), .. }] => Ok(item.data_type().clone()),
            _ => Err(Unfit::Types),
        })
    }

    /// Runs `bind`, and turns its refusal into a mistake at this call.
    pub fn explained<T>(
        &self,
        arguments: Vec<Expr>,
        bind: impl FnOnce(Vec<Expr>) -> Bound<T>,
    ) -> Result<T, Mistake> {
        let given = listed(arguments.iter().map(|argument| &argument.data_type));
        bind(arguments).map_err(|unfit| {
            let mut mistake = Mistake::new(match unfit {
                Unfit::Types => format!("`{}` cannot take ({given})", self.name),
                Unfit::Because(reason) => reason,
            });
            if let Callee::Plugin(callee) | Callee::Scan(callee) = &self.callee {
                let wanted = callee.function.parameters.iter().map(|it| &it.data_type);
                mistake = mistake.help(format!("it takes ({})", listed(wanted)));
            }
            mistake.at(self.span)
        })
    }

    /// The call as text. Checkpoints hold this, so its form must not change.
    pub fn meaning(&self, arguments: &[String]) -> String {
        match (&self.callee, arguments) {
            (Callee::Cast { to, or_null }, [value]) => {
                format!(
                    "{}CAST({value} AS {})",
                    if *or_null { "TRY_" } else { "" },
                    types::name(to)
                )
            }
            (Callee::Scan(callee), _) => {
                let (arguments, keys) = arguments.split_at(callee.function.parameters.len());
                format!(
                    "{}({}) OVER (PARTITION BY {})",
                    self.name,
                    arguments.join(", "),
                    keys.join(", ")
                )
            }
            (Callee::Field(_), [whole]) => format!("{whole}{}", self.name),
            (_, [a, b]) if !self.name.contains(char::is_lowercase) => {
                format!("({a} {} {b})", self.name)
            }
            _ => format!("{}({})", self.name, arguments.join(", ")),
        }
    }
}

pub fn listed<'a>(of: impl IntoIterator<Item = &'a DataType>) -> String {
    of.into_iter().map(types::name).collect::<Vec<_>>().join(", ")
}

impl PluginFunction {
    /// The arguments, in the types of its parameters.
    pub fn coerce(&self, arguments: Vec<Expr>) -> Bound<Vec<Expr>> {
        let parameters = &self.function.parameters;
        if arguments.len() != parameters.len() {
            return Err(Unfit::Types);
        }
        arguments
            .into_iter()
            .zip(parameters)
            .map(|(a, to)| types::coerce(a, &to.data_type))
            .collect()
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl From<Mistake> for DataFusionError {
    fn from(mistake: Mistake) -> Self {
        Self::External(Box::new(mistake))
    }
}

/// Binding checks the arguments, so DataFusion is told to let any through.
static ANYTHING: LazyLock<Signature> = LazyLock::new(|| {
    Signature::one_of(
        vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
        Volatility::Immutable,
    )
});

fn stand_ins(types: &[DataType]) -> Vec<Expr> {
    types.iter().map(|of| Expr::column(0, of.clone())).collect()
}

/// DataFusion only ever asks for a call's type. Lowering replaces it before anything runs.
impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &ANYTHING
    }

    fn return_type(&self, types: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.bind(stand_ins(types))?.data_type)
    }

    fn return_field_from_args(
        &self,
        given: ReturnFieldArgs,
    ) -> datafusion_common::Result<FieldRef> {
        let mut arguments = Vec::new();
        for (field, literal) in given.arg_fields.iter().zip(given.scalar_arguments) {
            arguments.push(match literal {
                Some(value) => Expr::literal(value.to_array()?),
                None => Expr::column(0, field.data_type().clone()),
            });
        }
        let data_type = match self.callee {
            Callee::Explode { .. } => self.item_type(arguments)?,
            _ => self.bind(arguments)?.data_type,
        };
        Ok(Arc::new(Field::new(&self.name, data_type, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        internal_err!("`{}` was not lowered", self.name)
    }
}

impl AggregateUDFImpl for Call {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &ANYTHING
    }

    fn return_type(&self, types: &[DataType]) -> datafusion_common::Result<DataType> {
        if let Callee::Plugin(_) = self.callee {
            return Ok(self.bind(stand_ins(types))?.data_type);
        }
        let keep: Keep = &mut |total, input| Expr::column(0, total.data_type(&input.data_type));
        Ok(self.bind_aggregate(stand_ins(types), keep)?.data_type)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> datafusion_common::Result<Box<dyn Accumulator>> {
        internal_err!("`{}` was not lowered", self.name)
    }
}
