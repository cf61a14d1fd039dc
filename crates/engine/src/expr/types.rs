//! The type of a schema's rule, worked out from the schema, so that a misspelt field shows in any branch.
//!
//! cel has no type checker. So a function is called with a sample of each argument's type, and only an error that any
//! value of those types would meet is believed.

use cel::Value;
use cel::common::ast::operators;
use serde_json::Value as Json;

use super::escape::{escape, unescape};
use super::format::Format;
use super::functions::{self, LoopKind, Style};
use super::syntax::{Base, Loop, Node, Path};
use super::{Budget, data, matching, value};
use crate::kube::schema::{INT_OR_STRING, KEEPS_UNKNOWN};
use crate::kube::{suggest, text};

#[derive(Clone)]
pub(super) enum Type<'a> {
    /// Only a value can tell.
    Any,
    /// The type of this sample.
    Scalar(Value),
    List(Box<Self>),
    /// A map or an object, with its schema if it has one.
    Map(&'a Json),
}

/// A type, or why the expression can never be evaluated.
type Inferred<'a> = Result<Type<'a>, String>;

/// The type of an expression in which `self` has a schema.
pub(super) fn of<'a>(tree: &Node, schema: &'a Json) -> Inferred<'a> {
    Inference { schema, bound: Vec::new(), budget: Budget::default() }.node(tree)
}

impl<'a> Type<'a> {
    pub const BOOL: Self = Self::Scalar(Value::Bool(true));

    pub fn string() -> Self {
        Self::Scalar("1".into())
    }

    fn of_schema(schema: &'a Json) -> Self {
        match (text(schema, "/type"), Format::of(schema).map(|format| format.name)) {
            _ if schema[INT_OR_STRING] == true => Self::Any,
            ("object", _) => Self::Map(schema),
            ("array", _) => Self::List(Self::of_schema(&schema["items"]).into()),
            ("string", Some("date" | "date-time")) => Self::given_by("timestamp"),
            ("string", Some("duration")) => Self::given_by("duration"),
            ("string", Some("byte")) => Self::given_by("bytes"),
            ("string", _) => Self::string(),
            ("integer", _) => Self::given_by("int"),
            ("number", _) => Self::given_by("double"),
            ("boolean", _) => Self::BOOL,
            _ => Self::Any,
        }
    }

    /// What a function gives whatever it is called with.
    fn given_by(function: &str) -> Self {
        let converted = |text: &str| functions::apply(function, Style::Function, vec![text.into()]);
        match function {
            "size" | "int" | "indexOf" | "lastIndexOf" => Self::Scalar(Value::Int(1)),
            "double" => Self::Scalar(Value::Float(1.0)),
            "string" | "substring" | "charAt" | "join" | "format" => Self::string(),
            "timestamp" => converted("2026-01-01T00:00:00Z").map_or(Self::Any, Self::Scalar),
            "duration" | "bytes" => converted("1s").map_or(Self::Any, Self::Scalar),
            _ => Self::Any,
        }
    }

    fn of_value(value: &Value) -> Self {
        match value {
            Value::Null | Value::Opaque(_) => Self::Any,
            Value::Map(_) => Self::Map(&Json::Null),
            Value::List(_) => Self::List(Self::Any.into()),
            Value::String(_) => Self::string(),
            Value::Int(_) => Self::given_by("int"),
            other => Self::Scalar(other.clone()),
        }
    }

    fn sample(&self) -> Option<Value> {
        match self {
            Self::Any => None,
            Self::Scalar(sample) => Some(sample.clone()),
            Self::List(item) => Some(value::list(item.sample().into_iter().collect())),
            Self::Map(_) => Some(value::map(Default::default())),
        }
    }

    /// All numbers count as one type, since they compare with each other.
    fn name(&self) -> Option<String> {
        Some(match self.sample()? {
            Value::Int(_) | Value::UInt(_) | Value::Float(_) => "number".into(),
            other => value::type_name(&other),
        })
    }

    pub fn expect(&self, wanted: &Self, what: &str) -> Result<(), String> {
        match self.name().zip(wanted.name()).filter(|(found, wanted)| found != wanted) {
            Some((found, wanted)) => Err(format!("{what} must be of type {wanted}, and this is of type {found}")),
            None => Ok(()),
        }
    }

    /// The type at a key, which is `name` if it is written out.
    fn member(self, name: Option<&str>) -> Inferred<'a> {
        match (self, name) {
            (Self::Any, _) => Ok(Self::Any),
            (Self::Scalar(it), _) => Err(format!("a value of type {} has no fields or items", value::type_name(&it))),
            (Self::List(_), Some(_)) => Err("a list has no fields; pick an item first, as in `items[0]`".into()),
            (Self::List(item), None) => Ok(*item),
            (Self::Map(schema), None) => Ok(Self::of_schema(&schema["additionalProperties"])),
            (Self::Map(schema), Some(name)) => Self::field(schema, name),
        }
    }

    fn field(schema: &'a Json, name: &str) -> Inferred<'a> {
        let (known, others) = (&schema["properties"], &schema["additionalProperties"]);
        let is_open = schema.is_null() || schema[KEEPS_UNKNOWN] == true || *others == true || others.is_object();
        match known.get(name).or_else(|| known.get(unescape(name)?)) {
            Some(field) => Ok(Self::of_schema(field)),
            None if is_open => Ok(Self::of_schema(others)),
            None => {
                let names = Vec::from_iter(known.as_object().into_iter().flatten().map(|(name, _)| escape(name)));
                Err(format!("the schema has no field `{name}`{}", suggest(name, names.iter().map(String::as_str))))
            }
        }
    }
}

struct Inference<'a> {
    schema: &'a Json,
    bound: Vec<Type<'a>>,
    budget: Budget,
}

impl<'a> Inference<'a> {
    fn node(&mut self, node: &Node) -> Inferred<'a> {
        Ok(match node {
            Node::Constant(value) => Type::of_value(value),
            // An optional has no type of its own here.
            Node::Path(path) if path.keys.iter().any(|key| key.optional) => self.path(path).map(|_| Type::Any)?,
            Node::Path(path) => self.path(path)?,
            Node::Has(path) => self.path(path).map(|_| Type::BOOL)?,
            Node::List(items) => self.all(items.iter().map(|it| &it.node)).map(|_| Type::List(Type::Any.into()))?,
            Node::Map(entries) => {
                self.all(entries.iter().flat_map(|(key, item)| [key, &item.node])).map(|_| Type::Map(&Json::Null))?
            }
            Node::If(parts) => {
                self.condition(&parts[0])?;
                let (yes, no) = (self.node(&parts[1])?, self.node(&parts[2])?);
                if matches!(yes, Type::Scalar(_)) && yes.name() == no.name() { yes } else { Type::Any }
            }
            Node::Logic { operands, .. } => {
                operands.iter().try_for_each(|it| self.condition(it)).map(|()| Type::BOOL)?
            }
            Node::Or { sides, .. } => self.all(sides.iter()).map(|_| Type::Any)?,
            Node::Loop(each) => self.repeat(each)?,
            Node::Call { function, style, args } => self.call(function, *style, args)?,
        })
    }

    fn all<'n>(&mut self, nodes: impl Iterator<Item = &'n Node>) -> Result<Vec<Type<'a>>, String> {
        nodes.map(|node| self.node(node)).collect()
    }

    fn condition(&mut self, node: &Node) -> Result<(), String> {
        self.node(node)?.expect(&Type::BOOL, "a condition")
    }

    fn path(&mut self, path: &Path) -> Inferred<'a> {
        let base = match &path.base {
            Base::Free(_) => Type::of_schema(self.schema),
            Base::Bound(depth) => self.bound.get(*depth).cloned().unwrap_or(Type::Any),
            Base::Computed(node) => self.node(node)?,
            Base::Var(_) => Type::Any,
        };
        path.keys.iter().try_fold(base, |parent, key| match &key.node {
            Node::Constant(Value::String(name)) => parent.member(Some(name)),
            other => self.node(other).and_then(|_| parent.member(None)),
        })
    }

    fn repeat(&mut self, Loop { kind, range, filter, body }: &Loop) -> Inferred<'a> {
        let item = match self.node(range)? {
            Type::List(item) => *item,
            Type::Scalar(it) => return Err(format!("a loop needs a list or map, not {}", value::type_name(&it))),
            Type::Map(_) | Type::Any => Type::Any,
        };
        self.bound.push(item.clone());
        filter.iter().try_for_each(|filter| self.condition(filter))?;
        let result = match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => self.condition(body).map(|()| Type::BOOL),
            LoopKind::Filter => self.condition(body).map(|()| Type::List(item.into())),
            LoopKind::SortBy => self.node(body).map(|_| Type::List(item.into())),
            LoopKind::Map => self.node(body).map(|it| Type::List(it.into())),
            LoopKind::OptMap | LoopKind::OptFlatMap => self.node(body).map(|_| Type::Any),
        };
        self.bound.pop();
        result
    }

    fn call(&mut self, function: &str, style: Style, args: &[Node]) -> Inferred<'a> {
        let types = self.all(args.iter())?;
        if let (operators::EQUALS | operators::NOT_EQUALS, [left, right]) = (function, &types[..]) {
            return right.expect(left, "the right side of the comparison").map(|()| Type::BOOL);
        }
        let sample = |(node, type_): (&Node, &Type)| match node {
            Node::Constant(value) => Some(value.clone()),
            // A list of unknown items has no sample that every function would take.
            _ if matches!(type_, Type::List(item) if item.sample().is_none()) => None,
            _ => type_.sample(),
        };
        let samples: Option<Vec<Value>> = args.iter().zip(&types).map(sample).collect();
        // What these two give for a sample says nothing of the type that they give for another value.
        let is_dynamic = matches!(function, "dyn" | "json.decode");
        let samples =
            samples.filter(|it| !is_dynamic && self.budget.charge(functions::surcharge(function, it)).is_ok());
        let Some(samples) = samples else { return Ok(Type::given_by(function)) };
        let has_own_pattern = function == "matches" && matches!(args.last(), Some(Node::Constant(_)));
        let result = match (function, &samples[..]) {
            ("matches", [Value::String(text), Value::String(source)]) => {
                matching::matches(text, source, &mut self.budget).map(Value::Bool)
            }
            _ => data::apply(function, style, samples),
        };
        match result {
            Ok(result) => Ok(Type::of_value(&result)),
            Err(fault) if fault.is_type_error || has_own_pattern => Err(fault.error.to_string()),
            Err(_) => Ok(Type::given_by(function)),
        }
    }
}
