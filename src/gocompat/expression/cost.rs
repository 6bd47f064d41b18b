//! What the API server charges for an operator or a function at run time.

use cel::Value;

use super::ast::{Access, LoopKind, Node, Operator};
use super::values::{items_of, optional};

pub const NEW_LIST: u64 = 10;
pub const NEW_MAP: u64 = 30;

/// The server computes this in floating point, which decides how it rounds.
pub fn scaled(size: u64, factor: f64) -> u64 {
    (size as f64 * factor).ceil() as u64
}

/// The cost of reading a text of this length.
pub fn of_text(len: u64) -> u64 {
    scaled(len, 0.1)
}

pub fn of_pattern(text_len: u64, pattern_len: u64) -> u64 {
    of_text(text_len.saturating_add(1)).saturating_mul(scaled(pattern_len, 0.25))
}

fn size(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.chars().count() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::Map(entries) => entries.map.len() as u64,
        _ if let Some(items) = items_of(value) => items.len() as u64,
        _ => optional(value).flatten().map_or(1, size),
    }
}

/// The server builds such a value once, when it compiles the rule.
pub(super) fn is_constant(node: &Node) -> bool {
    match node {
        Node::Literal(_) => true,
        Node::List(elements) => elements.iter().all(|element| is_constant(&element.value)),
        Node::Map(entries) => entries.iter().all(|(key, element)| is_constant(key) && is_constant(&element.value)),
        Node::Call { function, arguments, .. } if let [argument] = &arguments[..] => {
            let conversions =
                ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];
            conversions.contains(&function.name()) && is_constant(argument)
        }
        _ => false,
    }
}

/// Reading a path costs 1, besides its steps. A conditional, `has` and an index read theirs for free.
pub(super) fn of_start(node: &Node) -> u64 {
    match node {
        Node::Select { access: Access::Presence, .. } => 0,
        Node::Variable(_) | Node::Select { .. } | Node::Index { .. } => 1,
        _ => 0,
    }
}

/// The part of a node's cost that does not depend on values.
pub(super) fn of_node(node: &Node) -> u64 {
    match node {
        Node::List(_) if !is_constant(node) => NEW_LIST,
        Node::Map(_) if !is_constant(node) => NEW_MAP,
        Node::Loop(loop_node) if loop_node.kind == LoopKind::ExistsOne => 2,
        Node::Select { .. } | Node::Index { .. } | Node::Not(_) | Node::Negate(_) | Node::Loop(_) => 1,
        _ => 0,
    }
}

/// What a macro's expansion adds for one entry. `result` is the body's, unless the filter has rejected the entry.
pub(super) fn of_iteration(kind: LoopKind, result: Option<&Value>) -> u64 {
    match (kind, result) {
        (LoopKind::All, _) => 3,
        (LoopKind::Exists, _) => 4,
        (LoopKind::ExistsOne, Some(Value::Bool(true))) | (LoopKind::ToMapEntries, Some(_)) => 2,
        (LoopKind::ToList | LoopKind::SortBy, Some(_)) => 2 + NEW_LIST,
        (LoopKind::ToMap | LoopKind::OptionalMap | LoopKind::OptionalFlatMap, Some(_)) => 3,
        _ => 0,
    }
}

pub(super) fn of_operator(operator: Operator, left: &Value, right: &Value, right_node: &Node) -> u64 {
    let is_text = matches!(left, Value::String(_) | Value::Bytes(_));
    match operator {
        Operator::In if matches!(right_node, Node::List(_)) && is_constant(right_node) => 0,
        Operator::In => items_of(right).map_or(1, |items| items.len() as u64),
        Operator::Add if is_text => of_text(size(left) + size(right)),
        _ if let (Value::String(left), Value::String(right)) = (left, right) => {
            of_text(left.chars().zip(right.chars()).count() as u64)
        }
        _ if is_text || matches!(operator, Operator::Equal | Operator::NotEqual) => {
            of_text(size(left).min(size(right)))
        }
        _ => 1,
    }
}

pub(super) fn of_call(name: &str, arguments: &[Value]) -> u64 {
    let size_of = |position: usize| arguments.get(position).map_or(0, size);
    let is_text = |position: usize| matches!(arguments.get(position), Some(Value::String(_)));
    match name {
        "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf" => arguments.first().map_or(0, of_visiting),
        "startsWith" | "endsWith" | "strings.quote" | "format" | "lowerAscii" | "upperAscii" | "substring" | "trim" => {
            of_text(size_of(0))
        }
        "url" | "cidr" | "isIP" | "isCIDR" | "quantity" | "isQuantity" | "semver" | "isSemver" => of_text(size_of(0)),
        "bytes" | "ip" if is_text(0) => of_text(size_of(0)),
        "string" if matches!(arguments, [Value::Bytes(_)]) => of_text(size_of(0)),
        "replace" | "split" | "ip.isCanonical" => scaled(size_of(0), 0.2),
        "join" => 0,
        "contains" => of_text(size_of(0)) * of_text(size_of(1)),
        "matches" | "find" | "findAll" => of_pattern(size_of(0), size_of(1)),
        "containsIP" | "containsCIDR" if is_text(1) => 1 + of_text(size_of(1)),
        "sets.contains" | "sets.intersects" => 1 + size_of(0) * size_of(1),
        "sets.equivalent" => 1 + 2 * size_of(0) * size_of(1),
        "slice" | "reverse" | "lists.range" => 1 + NEW_LIST,
        "flatten" => 1 + NEW_LIST + size_of(0),
        "distinct" | "sort" => of_sorting(size_of(0)),
        _ => 1,
    }
}

/// The part of a call's cost that depends on its result.
pub(super) fn of_result(name: &str, result: &Value) -> u64 {
    match name {
        "join" => scaled(size(result), 0.2),
        "slice" | "reverse" | "lists.range" => size(result),
        _ => 0,
    }
}

pub(super) fn of_sorting(count: u64) -> u64 {
    1 + NEW_LIST + 2 * count * count
}

fn of_visiting(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64 / 10,
        Value::Bytes(bytes) => bytes.len() as u64 / 10,
        Value::Map(entries) => {
            entries.map.iter().map(|(key, value)| of_visiting(&key.into()) + of_visiting(value)).sum()
        }
        _ => items_of(value).map_or(1, |items| items.iter().map(of_visiting).sum()),
    }
}
