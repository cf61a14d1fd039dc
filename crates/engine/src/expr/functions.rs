//! Operators and functions: which exist, what they cost, and calling cel's implementation of them.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr, operators};
use cel::{Context, Env, ExecutionError, Value, extensions};

use super::syntax::LOOPS;
use super::value::{list, type_name};
use super::{Error, budget, excerpt};

pub(super) const FUNCTIONS: &str = "bool bytes double duration dyn int matches size string timestamp type uint \
    base64.decode base64.encode lists.range optional.none optional.of optional.ofNonZeroValue strings.quote \
    math.abs math.bitAnd math.bitNot math.bitOr math.bitShiftLeft math.bitShiftRight math.bitXor math.ceil math.floor \
    math.greatest math.isFinite math.isInf math.isNaN math.least math.round math.sign math.sqrt math.trunc";

pub(super) const METHODS: &str = "charAt contains distinct endsWith flatten format hasValue indexOf join lastIndexOf \
    lowerAscii matches or orValue replace reverse size slice sort split startsWith substring trim upperAscii value \
    getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes getMonth getSeconds";

/// Names from other template languages, which spelling alone would not lead to ours.
const SYNONYMS: [(&str, &str); 7] = [
    ("len", "size"),
    ("length", "size"),
    ("lower", "lowerAscii"),
    ("upper", "upperAscii"),
    ("default", "orValue"),
    ("max", "math.greatest"),
    ("min", "math.least"),
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders] {
        env.add_extension(extension).expect("cel's own extensions do not conflict");
    }
    Arc::new(env)
});

pub(super) fn is_namespace(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|function| function.split_once('.').is_some_and(|(namespace, _)| namespace == name))
}

/// Refuses an unknown function, which cel would notice only when that branch runs.
pub(super) fn check(name: &str, method: bool) -> Result<(), Error> {
    let among = |names: &str| names.split(' ').any(|known| known == name);
    let is_operator = name.starts_with('@') || name.contains(|c: char| !c.is_alphanumeric() && !"._".contains(c));
    if is_operator || among(if method { METHODS } else { FUNCTIONS }) {
        return Ok(());
    }
    let loops = LOOPS.iter().map(|(name, _)| *name);
    let hint = if !method && (among(METHODS) || loops.clone().any(|known| known == name)) {
        format!("; call it on a value: `x.{name}(...)`")
    } else if among(FUNCTIONS) || name == "has" {
        format!("; write `{name}(x)`")
    } else {
        let known = FUNCTIONS.split(' ').chain(METHODS.split(' ')).chain(loops).map(|known| (known, known));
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
        // The pattern is compiled on every call, and counted repetition is what makes that slow.
        ("matches", [Value::String(text), Value::String(pattern)]) => {
            (200 + 2000 * pattern.matches('{').count()).saturating_add(product(text.len(), pattern.len()))
        }
        _ => 4,
    }
}

pub(super) fn apply(function: &str, method: bool, mut args: Vec<Value>) -> Result<Value, Error> {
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
    let target = (method && !operands.is_empty()).then(|| Box::new(operands.remove(0)));
    let call = Expr::Call(CallExpr { func_name: name.to_owned(), target, args: operands });
    context.resolve(&IdedExpr { id: 0, expr: call }).map_err(|error| explain(&error, function, &args))
}

/// cel's messages print whole operands, with maps in random order; ours name types.
fn explain(error: &ExecutionError, function: &str, args: &[Value]) -> Error {
    let name = function.trim_matches(['_', '@']);
    let types: Vec<_> = args.iter().map(type_name).collect();
    Error::Failed(match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
        ExecutionError::Overflow(..) => format!("`{name}` overflows"),
        ExecutionError::FunctionError { message, .. } => format!("`{name}` failed: {}", excerpt(message)),
        ExecutionError::UndeclaredReference(_) => format!("there is no function `{name}`"),
        _ if name == "+" && types.iter().any(|name| name == "string") => {
            format!("`+` does not take ({}); convert with string() or int()", types.join(", "))
        }
        _ => format!("`{name}` does not take ({})", types.join(", ")),
    })
}
