//! What the functions that are ours have in common.

use std::cmp::Ordering;

use cel::Value;
use cel::common::ast::operators;

use super::EvalError;

/// The result of a call; `None` if the module that was asked has no such function for these arguments.
pub(super) type Called = Option<Result<Value, EvalError>>;

/// The result of a comparison, given the order of its two sides.
pub(super) fn compare(function: &str, order: Ordering) -> Called {
    Some(Ok(match function {
        operators::EQUALS => order.is_eq().into(),
        operators::NOT_EQUALS => order.is_ne().into(),
        operators::LESS | "isLessThan" => order.is_lt().into(),
        operators::LESS_EQUALS => order.is_le().into(),
        operators::GREATER | "isGreaterThan" => order.is_gt().into(),
        operators::GREATER_EQUALS => order.is_ge().into(),
        "compareTo" => Value::Int(order as i64),
        _ => return None,
    }))
}
