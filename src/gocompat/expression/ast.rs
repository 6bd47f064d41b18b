//! The syntax tree that the evaluator walks.

use cel::{IdedExpr, Value};

use crate::gocompat::Pattern;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub root: Node,
    /// Whether it uses `oldSelf`. The server skips such a rule on a create, unless `oldSelf` is optional.
    pub uses_old_self: bool,
    /// A function that it calls and that Kubernetes 1.34 allows only in rules that are already stored.
    pub newer_function: Option<&'static str>,
}

/// The positions of `self` and `oldSelf` among the variables. Loop variables come after them.
pub const SELF: usize = 0;
pub const OLD_SELF: usize = 1;

#[derive(Debug, PartialEq)]
pub enum Node {
    Literal(Value),
    Variable(usize),
    Select { operand: Box<Node>, field: String, access: Access },
    Index { operand: Box<Node>, key: Box<Node>, is_optional: bool },
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Not(Box<Node>),
    Negate(Box<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>),
    Loop(Box<Loop>),

    Call { function: Function, arguments: Vec<Node> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Value,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

#[derive(Debug, PartialEq)]
pub struct Element {
    pub value: Node,
    /// `[?a]` leaves out an `a` that has no value.
    pub is_optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
}

#[derive(Debug, PartialEq)]
pub struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// If true, the first variable is the index or the key.
    pub has_two_variables: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    ToList,
    ToMap,
    ToMapEntries,
    SortBy,
    OptionalMap,
    OptionalFlatMap,
}

/// A method gets its receiver as the first argument.
#[derive(Debug, PartialEq)]
pub enum Function {
    Native(&'static str),
    /// `matches`, `find` or `findAll`, with the pattern if that is a literal.
    Search(&'static str, Option<Pattern>),
    /// A call into `cel` or `kube-cel`. Its arguments are the variables `0`, `1` and so on.
    Library(Box<IdedExpr>),
}
