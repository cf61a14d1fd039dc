//! `quantity('1Gi')`: the methods that Kubernetes gives it in a CRD's rules, and the operators of a number.

use std::sync::Arc;

use cel::Value;
use cel::common::ast::operators::{ADD, DIVIDE, MULTIPLY, NEGATE, SUBSTRACT};
use cel::objects::Opaque;

use super::call::{Called, compare};
use super::{EvalError, excerpt};
use crate::kube::quantity::{self, Quantity};

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "quantity"
    }
}

pub(super) fn held_by(value: &Value) -> Option<Quantity> {
    let Value::Opaque(opaque) = value else { return None };
    opaque.downcast_ref().copied()
}

pub(super) fn call(function: &str, args: &[Value]) -> Called {
    match (function, args) {
        ("quantity", [Value::String(text)]) => Some(quantity::parse(text).map(wrap).ok_or_else(|| {
            EvalError::failed(format!("`{}` is not a quantity; write one such as 10Gi or 500m", excerpt(text)))
        })),
        ("quantity", [number]) => amount(number).map(|it| Ok(wrap(it))),
        ("isQuantity", [Value::String(text)]) => Some(Ok(quantity::parse(text).is_some().into())),
        (_, [one]) => unary(function, held_by(one)?),
        (_, [left, right]) if held_by(left).or(held_by(right)).is_some() => binary(function, left, right),
        _ => None,
    }
}

fn wrap(quantity: Quantity) -> Value {
    Value::Opaque(Arc::new(quantity))
}

/// A manifest may give a quantity as a number, so a number stands for one.
fn amount(value: &Value) -> Option<Quantity> {
    match value {
        Value::Int(int) => quantity::parse(&int.to_string()),
        Value::UInt(uint) => quantity::parse(&uint.to_string()),
        Value::Float(float) => quantity::parse(&float.to_string()),
        other => held_by(other),
    }
}

fn unary(function: &str, it: Quantity) -> Called {
    Some(Ok(match function {
        "string" => it.to_string().into(),
        "double" | "asApproximateFloat" => it.approximate().into(),
        "isInteger" => it.integer().is_some().into(),
        "sign" => Value::Int(it.cmp(&Quantity::ZERO) as i64),
        NEGATE => wrap(Quantity::ZERO.checked_sub(it)?),
        "int" | "asInteger" => {
            let unfit = || EvalError::failed(format!("{it} is not a 64-bit integer; use `.asApproximateFloat()`"));
            return Some(it.integer().map(Value::Int).ok_or_else(unfit));
        }
        _ => return None,
    }))
}

fn binary(function: &str, left: &Value, right: &Value) -> Called {
    let (a, b) = (amount(left)?, amount(right)?);
    let result = match (function, held_by(left).is_some(), held_by(right).is_some()) {
        (ADD | "add", ..) => a.checked_add(b),
        (SUBSTRACT | "sub", ..) => a.checked_sub(b),
        (MULTIPLY, true, false) | (MULTIPLY, false, true) => a.checked_mul(b),
        (DIVIDE, true, _) if b == Quantity::ZERO => return Some(Err(EvalError::failed("division by zero"))),
        (DIVIDE, true, false) => a.checked_div(b),
        (DIVIDE, true, true) => {
            let ratio = a.checked_div(b).and_then(Quantity::integer).map(Value::Int);
            return Some(Ok(ratio.unwrap_or(Value::Float(a.approximate() / b.approximate()))));
        }
        _ => return compare(function, a.cmp(&b)),
    };
    Some(result.map(wrap).ok_or_else(|| EvalError::failed("the quantity overflows")))
}
