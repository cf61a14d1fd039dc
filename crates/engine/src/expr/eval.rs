//! Evaluates an expression's tree. Every step and every copy is charged to the budget. Maps are visited in the order
//! of their keys. A reference to a secret can be selected and passed on, but reaches no operator or function.

use std::borrow::Cow;
use std::collections::HashMap;

use cel::Value;
use cel::common::ast::operators;

use super::escape::unescape;
use super::functions::{self, LoopKind, Style};
use super::syntax::{Base, Body, Item, Loop, Node, Path, Var};
use super::value::{self, Cursor, as_optional, present, refuse_secrets, type_name, weight};
use super::{Budget, Data, Error, EvalError, Part, Rendered, Variables, data, excerpt, matching, output};

type Outcome<T = Value> = Result<T, EvalError>;

pub(super) fn evaluate(tree: &Node, scope: &Variables, budget: &mut Budget) -> Outcome {
    budget.start_expression();
    Walk { scope, budget, free: Vec::new(), bound: Vec::new(), subject: None }.node(tree)
}

/// Evaluates a schema's rule, whose one variable is `self`.
pub(super) fn evaluate_rule(tree: &Node, subject: &Value, budget: &mut Budget) -> Outcome {
    budget.start_expression();
    Walk { scope: &|_| None, budget, free: Vec::new(), bound: Vec::new(), subject: Some(subject) }.node(tree)
}

struct Walk<'a, 'v> {
    scope: &'a Variables<'v>,
    budget: &'a mut Budget,
    /// Variables looked up so far: the scope may build a large map each time it is asked.
    free: Vec<(&'a str, Option<Cow<'v, Data>>)>,
    bound: Vec<Value>,
    /// `self`, in a schema's rule.
    subject: Option<&'a Value>,
}

#[derive(PartialEq)]
enum Wanted {
    Value,
    Presence,
}

impl<'a> Walk<'a, '_> {
    fn node(&mut self, node: &'a Node) -> Outcome {
        self.budget.charge(1)?;
        match node {
            Node::Constant(value) => Ok(value.clone()),
            Node::Path(path) => self.path(path, Wanted::Value),
            Node::Has(path) => self.path(path, Wanted::Presence),
            Node::List(items) => {
                let items = items.iter().filter_map(|item| self.item(item).transpose());
                Ok(value::list(items.collect::<Outcome<_>>()?))
            }
            Node::Map(entries) => self.map(entries),
            Node::If(parts) => {
                let branch = if self.test(&parts[0])? { &parts[1] } else { &parts[2] };
                self.node(branch)
            }
            Node::Logic { decisive, operands } => decide(*decisive, operands.iter().map(|operand| self.test(operand))),
            Node::Or { unwrap, sides } => {
                let first = self.node(&sides[0])?;
                match expect_optional(&first)? {
                    Some(inner) => Ok(if *unwrap { inner } else { &first }.clone()),
                    None => self.node(&sides[1]),
                }
            }
            Node::Loop(each) => self.repeat(each),
            Node::Call { function, style, args } => {
                let args = args.iter().map(|arg| self.node(arg)).collect::<Outcome<_>>()?;
                self.call(function, *style, args)
            }
        }
    }

    fn test(&mut self, node: &'a Node) -> Outcome<bool> {
        truth(self.node(node)?)
    }

    /// Charges for a value that enters a computation or a collection, and refuses it if it holds a secret.
    fn admit(&mut self, value: &Value) -> Outcome<()> {
        self.budget.charge(weight(value))?;
        Ok(refuse_secrets(value)?)
    }

    fn item(&mut self, item: &'a Item) -> Outcome<Option<Value>> {
        let value = self.node(&item.node)?;
        self.admit(&value)?;
        Ok(if item.optional { present(&value).cloned() } else { Some(value) })
    }

    fn map(&mut self, entries: &'a [(Node, Item)]) -> Outcome {
        let mut map = HashMap::new();
        for (key, item) in entries {
            let key = self.node(key)?;
            self.admit(&key)?;
            let key = value::to_key(key)?;
            // A map may carry a secret to `env` or `files`. It is refused where the map enters a computation.
            let value = self.node(&item.node)?;
            self.budget.charge(weight(&value))?;
            if let Some(value) = if item.optional { present(&value).cloned() } else { Some(value) }
                && map.insert(key.clone(), value).is_some()
            {
                return Err(EvalError::failed(format!("the key `{}` appears twice", excerpt(&key.to_string()))));
            }
        }
        Ok(value::map(map))
    }

    fn call(&mut self, function: &str, style: Style, args: Vec<Value>) -> Outcome {
        match (function, &args[..]) {
            // Whether a key exists says nothing of its value, so these may look at secrets.
            (operators::IN, [key, Value::Map(map)]) => {
                self.admit(key)?;
                return Ok(Value::Bool(value::to_key(key.clone()).is_ok_and(|key| map.get(&key).is_some())));
            }
            ("hasValue", [value]) => return Ok(Value::Bool(expect_optional(value)?.is_some())),
            // Merging only moves values.
            ("merge", _) => {
                self.budget.charge(args.iter().map(weight).sum())?;
                return data::apply(function, style, args);
            }
            _ => {}
        }
        args.iter().try_for_each(|arg| self.admit(arg))?;
        if let ("matches", [Value::String(text), Value::String(pattern)]) = (function, &args[..]) {
            return matching::matches(text, pattern, self.budget).map(Value::Bool);
        }
        self.budget.charge(functions::surcharge(function, &args))?;
        let result = data::apply(function, style, args)?;
        self.budget.charge(weight(&result))?;
        Ok(result)
    }

    fn path(&mut self, path: &'a Path, wanted: Wanted) -> Outcome {
        let keys = path.keys.iter().map(|key| self.node(&key.node)).collect::<Outcome<Vec<_>>>()?;
        keys.iter().try_for_each(|key| self.admit(key))?;
        let computed;
        // Once a key is optional, so is the rest of the path.
        let mut optional = false;
        let mut cursor = match &path.base {
            Base::Bound(depth) => self.bound.get(*depth).map(Cursor::Value),
            Base::Computed(node) => {
                computed = self.node(node)?;
                Some(Cursor::Value(&computed))
            }
            Base::Var(read) => {
                // A var's own loops count their variables from zero.
                let outer = std::mem::take(&mut self.bound);
                let result = self.var(&read.var);
                self.bound = outer;
                (computed, optional) = (result?, read.optional);
                let is_absent = matches!(computed, Value::Null) && (optional || wanted == Wanted::Presence);
                (!is_absent).then_some(Cursor::Value(&computed))
            }
            Base::Free(_) if self.subject.is_some() => self.subject.map(Cursor::Value),
            Base::Free(name) => {
                if !self.free.iter().any(|(known, _)| known == name) {
                    self.free.push((name, (self.scope)(name)));
                }
                self.free
                    .iter()
                    .find(|(known, _)| known == name)
                    .and_then(|(_, data)| data.as_deref())
                    .map(Cursor::Data)
            }
        };
        for (index, (key, item)) in keys.iter().zip(&path.keys).enumerate() {
            if let Some(Cursor::Value(value)) = cursor
                && let Some(inner) = as_optional(value)
            {
                (cursor, optional) = (inner.map(Cursor::Value), true);
            }
            // A variable with no value is a skipped component, which `db.?host` may ask about.
            if cursor.is_none() && !(optional || wanted == Wanted::Presence || index == 0 && item.optional) {
                return Err(missing(&path.base, &keys[..index]));
            }
            optional |= item.optional;
            cursor = cursor.map(|cursor| self.member(cursor, key)).transpose()?.flatten();
        }
        if wanted == Wanted::Presence {
            return Ok(Value::Bool(cursor.is_some()));
        }
        let found = cursor.map(Cursor::to_value);
        self.budget.charge(found.as_ref().map_or(0, weight))?;
        if optional { Ok(value::optional(found)) } else { found.ok_or_else(|| missing(&path.base, &keys)) }
    }

    fn var(&mut self, var: &'a Var) -> Outcome {
        self.budget.charge(1)?;
        match &var.body {
            Body::Literal(value) => Ok(value.clone()),
            Body::Template(template) => self.template(&template.parts),
            Body::List(items) => {
                let items = items.iter().filter_map(|item| self.member_of_var(item).transpose());
                Ok(value::list(items.collect::<Outcome<_>>()?))
            }
            Body::Fields(fields) => {
                let mut map = HashMap::new();
                for (key, field) in fields {
                    self.budget.charge(super::budget::of_text(key.len()))?;
                    map.extend(self.member_of_var(field)?.map(|value| (key.as_str().into(), value)));
                }
                Ok(value::map(map))
            }
            Body::Map(entries) => {
                let mut map = HashMap::new();
                for (key, field) in entries {
                    let Some(key) = self.member_of_var(key)? else { continue };
                    let key = value::to_key(key)?;
                    map.extend(self.member_of_var(field)?.map(|value| (key, value)));
                }
                Ok(value::map(map))
            }
        }
    }

    /// As in a component, an expression that gives null omits its field or item.
    fn member_of_var(&mut self, var: &'a Var) -> Outcome<Option<Value>> {
        let value = self.var(var)?;
        self.budget.charge(weight(&value))?;
        Ok(Some(value).filter(|it| !matches!((&var.body, it), (Body::Template(_), Value::Null))))
    }

    fn template(&mut self, parts: &'a [Part]) -> Outcome {
        let mut text = output::Text::default();
        for part in parts {
            match part {
                Part::Text(part) => {
                    self.budget.charge(super::budget::of_text(part.len()))?;
                    text.push_text(part);
                }
                Part::Expression { source, tree } => {
                    let result = self.node(tree).map_err(|error| error.within(source))?;
                    if parts.len() == 1 {
                        return Ok(present(&result).cloned().unwrap_or(Value::Null));
                    }
                    self.budget.charge(weight(&result))?;
                    text.push(source, &result)?;
                }
            }
        }
        Ok(match text.finish() {
            Rendered::Value(text) => Cursor::Json(&text).to_value(),
            Rendered::Secret(pieces) => value::secret(pieces),
        })
    }

    /// In a schema's rule, a field may have the escaped name that Kubernetes gives it.
    fn member<'v>(&self, parent: Cursor<'v>, key: &Value) -> Outcome<Option<Cursor<'v>>> {
        match (parent.get(key)?, key) {
            (None, Value::String(name)) if self.subject.is_some() => {
                unescape(name).map_or(Ok(None), |field| parent.get(&field.into()))
            }
            (found, _) => Ok(found),
        }
    }

    fn with(&mut self, item: &Value, node: &'a Node) -> Outcome {
        self.bound.push(item.clone());
        let result = self.node(node);
        self.bound.pop();
        result
    }

    fn repeat(&mut self, Loop { kind, range, filter, body }: &'a Loop) -> Outcome {
        let range = self.node(range)?;
        if matches!(kind, LoopKind::OptMap | LoopKind::OptFlatMap) {
            let Some(inner) = expect_optional(&range)? else { return Ok(range) };
            let result = self.with(inner, body)?;
            return if *kind == LoopKind::OptMap {
                Ok(value::optional(Some(result)))
            } else {
                expect_optional(&result).map(|inner| value::optional(inner.cloned()))
            };
        }
        let items: Vec<Value> = match &range {
            Value::List(items) => items.to_vec(),
            Value::Map(map) => value::sorted(map).into_iter().map(|(key, _)| key.into()).collect(),
            other => return Err(wrong_type(other, "a list or map")),
        };
        if matches!(kind, LoopKind::All | LoopKind::Exists) {
            return decide(*kind == LoopKind::Exists, items.iter().map(|item| truth(self.with(item, body)?)));
        }
        let mut results = Vec::new();
        for item in &items {
            if let Some(filter) = filter
                && !truth(self.with(item, filter)?)?
            {
                continue;
            }
            let mut result = self.with(item, body)?;
            if matches!(kind, LoopKind::Filter | LoopKind::ExistsOne) {
                if !truth(result)? {
                    continue;
                }
                result = item.clone();
            }
            self.admit(&result)?;
            results.push(result);
        }
        match kind {
            LoopKind::ExistsOne => Ok(Value::Bool(results.len() == 1)),
            LoopKind::SortBy => {
                self.call("@sortByAssociatedKeys", Style::Method, vec![value::list(items), value::list(results)])
            }
            _ => Ok(value::list(results)),
        }
    }
}

/// CEL's logic: one decisive operand settles the result, even if another fails.
fn decide(decisive: bool, operands: impl Iterator<Item = Outcome<bool>>) -> Outcome {
    let mut failure = None;
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(Value::Bool(decisive)),
            Ok(_) => {}
            Err(fault @ EvalError { error: Error::Limit(_) | Error::Secret(_), .. }) => return Err(fault),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(Value::Bool(!decisive)), Err)
}

fn truth(value: Value) -> Outcome<bool> {
    if let Value::Bool(flag) = value { Ok(flag) } else { Err(wrong_type(&value, "true or false")) }
}

fn expect_optional(value: &Value) -> Outcome<Option<&Value>> {
    as_optional(value).ok_or_else(|| wrong_type(value, "an optional, such as `a.?b`,"))
}

fn wrong_type(value: &Value, wanted: &str) -> EvalError {
    let mistyped = || EvalError::mistyped(format!("expected {wanted} but found a value of type {}", type_name(value)));
    refuse_secrets(value).err().map_or_else(mistyped, EvalError::from)
}

fn missing(base: &Base, keys: &[Value]) -> EvalError {
    let mut path = match base {
        Base::Free(name) => name.clone(),
        Base::Var(read) => read.name.clone(),
        Base::Bound(_) | Base::Computed(_) => String::new(),
    };
    for key in keys {
        path += &match key {
            Value::String(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => format!(".{name}"),
            Value::String(name) => format!("['{name}']"),
            other => format!("[{}]", functions::to_json(other).unwrap_or_default()),
        };
    }
    Error::Missing(format!("`{}` is not set", excerpt(&path))).into()
}
