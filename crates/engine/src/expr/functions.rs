//! Operators, functions and loops: which exist, what they cost, and calling our own or cel's implementation.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr, operators};
use cel::{Context, Env, ExecutionError, Value, extensions};

use super::call::compare;
use super::value::{as_optional, list, present, refuse_secrets, sorted, type_name, whole};
use super::{Error, EvalError, budget, excerpt, quantity, version};
use serde_json::Value as Json;

pub(super) const FUNCTIONS: &str = "bool bytes double duration dyn int matches size string timestamp type uint \
    base64.decode base64.encode lists.range optional.none optional.of optional.ofNonZeroValue strings.quote \
    math.abs math.bitAnd math.bitNot math.bitOr math.bitShiftLeft math.bitShiftRight math.bitXor math.ceil math.floor \
    math.greatest math.isFinite math.isInf math.isNaN math.least math.round math.sign math.sqrt math.trunc";

pub(super) const METHODS: &str = "charAt contains distinct endsWith flatten format hasValue indexOf join lastIndexOf \
    lowerAscii matches or orValue replace reverse size slice sort split startsWith substring trim upperAscii value \
    getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds";

/// Those that cel lacks. A component may have the name of one of these namespaces.
const OWN_FUNCTIONS: &str =
    "merge sum quantity isQuantity semver isSemver json.encode json.decode yaml.encode hash.sha256";

const OWN_METHODS: &str = "sum add sub sign isInteger asInteger asApproximateFloat isLessThan isGreaterThan compareTo \
    major minor patch";

/// How a function is called: `size(x)` or `x.size()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    Function,
    Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    SortBy,
    OptMap,
    OptFlatMap,
}

pub(super) const LOOPS: [(&str, LoopKind); 9] = [
    ("all", LoopKind::All),
    ("exists", LoopKind::Exists),
    ("exists_one", LoopKind::ExistsOne),
    ("existsOne", LoopKind::ExistsOne),
    ("filter", LoopKind::Filter),
    ("map", LoopKind::Map),
    ("sortBy", LoopKind::SortBy),
    ("optMap", LoopKind::OptMap),
    ("optFlatMap", LoopKind::OptFlatMap),
];

/// Names from other template languages, which spelling alone would not lead to ours.
const SYNONYMS: [(&str, &str); 11] = [
    ("len", "size"),
    ("length", "size"),
    ("lower", "lowerAscii"),
    ("upper", "upperAscii"),
    ("default", "orValue"),
    ("max", "math.greatest"),
    ("min", "math.least"),
    ("toJson", "json.encode"),
    ("fromJson", "json.decode"),
    ("toYaml", "yaml.encode"),
    ("sha256sum", "hash.sha256"),
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders] {
        env.add_extension(extension).expect("cel's own extensions do not conflict");
    }
    Arc::new(env)
});

fn names(style: Style) -> impl Iterator<Item = &'static str> {
    let lists = if style == Style::Method { [METHODS, OWN_METHODS] } else { [FUNCTIONS, OWN_FUNCTIONS] };
    lists.into_iter().flat_map(|list| list.split(' '))
}

/// Whether `target.name(...)` names a function, as `math.abs(x)` does, rather than a method of a variable.
pub(super) fn is_qualified(target: &str, name: &str) -> bool {
    let is_in = |list: &str| list.split(' ').any(|it| it.split_once('.').is_some_and(|(space, _)| space == target));
    is_in(FUNCTIONS) || is_in(OWN_FUNCTIONS) && !names(Style::Method).any(|method| method == name)
}

/// Refuses an unknown function, which cel would notice only when that branch runs.
pub(super) fn check(name: &str, style: Style) -> Result<(), Error> {
    let method = style == Style::Method;
    let among = |style| names(style).any(|known| known == name);
    let is_operator = name.starts_with('@') || name.contains(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    if is_operator || among(style) {
        return Ok(());
    }
    let loops = LOOPS.iter().map(|(name, _)| *name);
    let hint = if !method && (among(Style::Method) || loops.clone().any(|known| known == name)) {
        format!("; call it on a value: `x.{name}(...)`")
    } else if among(Style::Function) || name == "has" {
        format!("; write `{name}(x)`")
    } else {
        let known = names(Style::Function).chain(names(Style::Method)).chain(loops).map(|known| (known, known));
        let scored = known.chain(SYNONYMS).map(|(spelling, known)| (strsim::jaro_winkler(name, spelling), known));
        let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map(|(_, known)| format!("; did you mean `{known}`?")).unwrap_or_default()
    };
    Err(Error::Syntax(format!("there is no function `{}`{hint}", excerpt(name))))
}

/// What a call costs beyond reading its arguments, for those whose work or result can be far larger than they are.
pub(super) fn surcharge(function: &str, args: &[Value]) -> usize {
    let product = |a: usize, b: usize| budget::of_text(a.saturating_mul(b));
    match (function, args) {
        ("lists.range", [Value::Int(count)]) => usize::try_from(*count).unwrap_or(0),
        ("distinct", [items @ Value::List(list)]) => product(list.len(), super::value::weight(items)),
        ("join", [Value::List(items), Value::String(separator)]) => product(items.len(), separator.len()),
        ("split", [Value::String(text), Value::String(separator), ..]) => text.matches(separator.as_str()).count(),
        ("replace", [Value::String(text), Value::String(old), Value::String(new), ..]) => {
            product(text.matches(old.as_str()).count(), new.len())
        }
        ("indexOf" | "lastIndexOf", [Value::String(text), Value::String(part), ..]) => product(text.len(), part.len()),
        // Each of these may start a value, which takes far more memory than its text.
        ("json.decode", [Value::String(text)]) => text.matches([',', ':', '[']).count(),
        ("yaml.encode", [value]) => indentation(value, 0),
        ("sum", [Value::List(items)]) => items.len().saturating_mul(4),
        _ => 4,
    }
}

/// The cost of indenting a value that stands at `depth`, which can be many times that of the value.
fn indentation(value: &Value, depth: usize) -> usize {
    let inner = |value| indentation(value, depth + 1);
    budget::of_text(2 * depth)
        + match present(value) {
            Some(Value::List(items)) => items.iter().map(inner).sum(),
            Some(Value::Map(map)) => map.map.values().map(inner).sum(),
            _ => 0,
        }
}

/// Calls any function but those of `data`, which are built on these.
pub(super) fn apply(function: &str, style: Style, mut args: Vec<Value>) -> Result<Value, EvalError> {
    if let Some(result) = quantity::call(function, &args).or_else(|| version::call(function, &args)) {
        return result;
    }
    // To cel, a quantity or version is never equal to text, so such a comparison would be false without a word.
    if compare(function, Ordering::Equal).is_some() && args.iter().any(is_own) {
        return Err(explain(&ExecutionError::MissingArgumentOrTarget, function, &args));
    }
    // JSON has one kind of number, so `replicas * 1.5` must work although CEL keeps the two apart.
    let arithmetic = [operators::ADD, operators::SUBSTRACT, operators::MULTIPLY, operators::DIVIDE].contains(&function);
    let rounding = matches!(function, "math.ceil" | "math.floor" | "math.round" | "math.trunc");
    if rounding && matches!(args[..], [Value::Int(_)]) {
        return Ok(args.remove(0));
    }
    if arithmetic
        && let [Value::Float(_), other] | [other, Value::Float(_)] = &mut args[..]
        && let Value::Int(int) = other
    {
        *other = Value::Float(*int as f64);
    }
    // In cel these two are macros over functions of one list.
    let name = match function {
        "math.greatest" => "math.@max",
        "math.least" => "math.@min",
        _ => function,
    };
    if name != function && args.len() > 1 {
        args = vec![list(args)];
    }

    let mut context = Context::with_env(ENV.clone());
    let mut operands = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        let variable = format!("arg{index}");
        let value = arg.clone().try_into().map_err(|error| explain(&error, function, &args))?;
        context.add_variable_as_val(&variable, value);
        operands.push(IdedExpr { id: 0, expr: Expr::Ident(variable) });
    }
    let target = (style == Style::Method && !operands.is_empty()).then(|| Box::new(operands.remove(0)));
    let call = Expr::Call(CallExpr { func_name: name.to_owned(), target, args: operands });
    context.resolve(&IdedExpr { id: 0, expr: call }).map_err(|error| explain(&error, function, &args))
}

fn is_own(value: &Value) -> bool {
    quantity::held_by(value).is_some() || version::held_by(value).is_some()
}

/// cel's messages print whole operands, with maps in random order, so status would change on every pass. Ours name
/// types.
fn explain(error: &ExecutionError, function: &str, args: &[Value]) -> EvalError {
    let name = function.trim_matches(['_', '@']);
    let types: Vec<_> = args.iter().map(type_name).collect();
    let is_ours = || [OWN_FUNCTIONS, OWN_METHODS].iter().any(|list| list.split(' ').any(|it| it == function));
    EvalError::mistyped(match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            return EvalError::failed("division by zero");
        }
        ExecutionError::Overflow(..) => return EvalError::failed(format!("`{name}` overflows")),
        ExecutionError::FunctionError { message, .. } => {
            return EvalError::failed(format!("`{name}` failed: {}", excerpt(message)));
        }
        // One of our own functions reaches cel only if it does not take these arguments.
        ExecutionError::UndeclaredReference(_) if !is_ours() => format!("there is no function `{name}`"),
        _ if name == "+" && types.iter().any(|name| name == "string") => {
            format!("`+` does not take ({}); convert with string() or int()", types.join(", "))
        }
        _ => format!("`{name}` does not take ({})", types.join(", ")),
    })
}

/// Not cel's own conversion, which turns a present optional into null.
pub(super) fn to_json(value: &Value) -> Result<Json, EvalError> {
    let unfit = |problem: &str| Err(EvalError::failed(problem));
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(int) => (*int).into(),
        Value::UInt(uint) => (*uint).into(),
        Value::Float(float) if !float.is_finite() => return unfit("the result is not a finite number"),
        Value::Float(float) => whole(*float).map_or_else(|| (*float).into(), Json::from),
        Value::String(text) => text.as_str().into(),
        Value::List(items) => Json::Array(items.iter().map(to_json).collect::<Result<_, _>>()?),
        Value::Map(map) => {
            let entries = sorted(map).into_iter().map(|(key, value)| Ok((key.to_string(), to_json(value)?)));
            Json::Object(entries.collect::<Result<_, EvalError>>()?)
        }
        _ if matches!(value, Value::Timestamp(_) | Value::Duration(_)) || is_own(value) => {
            to_json(&apply("string", Style::Function, vec![value.clone()])?)?
        }
        Value::Bytes(_) => return unfit("the result is bytes; wrap it in string() or base64.encode()"),
        _ => match as_optional(value) {
            Some(inner) => inner.map_or(Ok(Json::Null), to_json)?,
            None => return refuse_secrets(value).map_err(EvalError::from).and(unfit("the result is not data")),
        },
    })
}
