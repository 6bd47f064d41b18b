//! The syntax tree that the evaluator walks.

use std::fmt;

use cel::common::ast::Expr;
use cel::{IdedExpr, Value};

use crate::gocompat::Pattern;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub root: Node,
    /// Whether it uses `oldSelf`. The server skips such a rule on a create, unless `oldSelf` is optional.
    pub uses_old_self: bool,
}

/// The positions of `self` and `oldSelf` among the variables. Loop variables come after them.
pub const SELF: usize = 0;
pub const OLD_SELF: usize = 1;

#[derive(Debug, PartialEq)]
pub enum Node {
    Literal(Value),
    Variable(usize),
    Select { operand: Box<Node>, field: String, access: Access, is_unescaped_keyword: Spelling },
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
    Call { function: Function, arguments: Vec<Node>, is_method: Spelling },
}

/// How a node is written. That matters for its type and its estimated cost, but two spellings are the same rule.
#[derive(Clone, Copy)]
pub struct Spelling(pub bool);

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Spelling {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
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

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::In => "in",
        }
    }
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

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Self::Native(name) | Self::Search(name, _) => name,
            Self::Library(call) if let Expr::Call(call) = &call.expr => &call.func_name,
            Self::Library(_) => "",
        }
    }
}
