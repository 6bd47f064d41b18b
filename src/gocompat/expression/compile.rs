//! Parses an expression with the `cel` crate, and converts the result into [`Node`]s.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as symbol};
use cel::parser::Parser;
use cel::{IdedExpr, Value};
use regex::{Captures, Regex};

use super::ast::{Access, Element, Loop, LoopKind, Node, OLD_SELF, Operator, Program, Spelling};
use super::{functions, values};

/// The limits of Go's parser.
const MAX_SOURCE_LEN: usize = 100_000;
const MAX_DEPTH: u16 = 250;

const RESERVED: &str = "true false null in as break const continue else for function if import let loop package \
    namespace return var void while";

const OPERATORS: [(&str, Operator); 12] = [
    (symbol::ADD, Operator::Add),
    (symbol::SUBSTRACT, Operator::Subtract),
    (symbol::MULTIPLY, Operator::Multiply),
    (symbol::DIVIDE, Operator::Divide),
    (symbol::MODULO, Operator::Remainder),
    (symbol::EQUALS, Operator::Equal),
    (symbol::NOT_EQUALS, Operator::NotEqual),
    (symbol::LESS, Operator::Less),
    (symbol::LESS_EQUALS, Operator::LessOrEqual),
    (symbol::GREATER, Operator::Greater),
    (symbol::GREATER_EQUALS, Operator::GreaterOrEqual),
    (symbol::IN, Operator::In),
];

pub fn compile(source: &str) -> Result<Program> {
    ensure!(source.chars().count() <= MAX_SOURCE_LEN, "it is longer than {MAX_SOURCE_LEN} characters");
    let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_DEPTH);
    let parsed = parser.parse(&normalize(source)).map_err(|errors| {
        let first = errors.errors.first().map_or("", |error| &error.msg);
        anyhow!("{}", first.split(" expecting ").next().unwrap_or_default())
    })?;
    let mut compiler = Compiler { variables: vec!["self", "oldSelf"], uses_old_self: false, depth: 0 };
    let root = compiler.node(&parsed)?;
    Ok(Program { root, uses_old_self: compiler.uses_old_self })
}

struct Compiler<'a> {
    variables: Vec<&'a str>,
    uses_old_self: bool,
    depth: u16,
}

/// A macro call such as `all` or `map`, before its parts are compiled.
struct Macro<'a> {
    kind: LoopKind,
    range: &'a IdedExpr,
    variables: Vec<&'a str>,
    filter: Option<&'a IdedExpr>,
    body: &'a IdedExpr,
}

impl<'a> Compiler<'a> {
    fn node(&mut self, parsed: &'a IdedExpr) -> Result<Node> {
        ensure!(self.depth <= 2 * MAX_DEPTH, "it is nested too deep");
        self.depth += 1;
        let node = self.node_of(parsed);
        self.depth -= 1;
        node
    }

    fn boxed(&mut self, parsed: &'a IdedExpr) -> Result<Box<Node>> {
        self.node(parsed).map(Box::new)
    }

    fn node_of(&mut self, parsed: &'a IdedExpr) -> Result<Node> {
        if let Some(type_value) = self.free_name(parsed).and_then(|name| values::type_named(&name)) {
            return Ok(Node::Literal(type_value));
        }
        match &parsed.expr {
            Expr::Literal(literal) => Ok(Node::Literal(Value::try_from(literal.to_val().as_ref())?)),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => {
                let access = if select.test { Access::Presence } else { Access::Value };
                self.select(&select.operand, &select.field, access)
            }
            Expr::List(list) => {
                let element = |(position, value)| {
                    Ok(Element { value: self.node(value)?, is_optional: list.optional_indices.contains(&position) })
                };
                list.elements.iter().enumerate().map(element).collect::<Result<_>>().map(Node::List)
            }
            Expr::Map(map) => {
                map.entries.iter().map(|entry| self.entry(&entry.expr)).collect::<Result<_>>().map(Node::Map)
            }
            Expr::Comprehension(expanded) => {
                self.macro_node(recover_macro(expanded).context("there is no such macro")?)
            }
            Expr::Call(call) => self.call(call),
            Expr::Struct(literal) => bail!("there is no type `{}`", literal.type_name),
            Expr::Unspecified => bail!("it is incomplete"),
        }
    }

    fn select(&mut self, operand: &'a IdedExpr, field: &str, access: Access) -> Result<Node> {
        let is_unescaped_keyword = Spelling(RESERVED.split(' ').any(|word| word == field));
        Ok(Node::Select { operand: self.boxed(operand)?, field: unescape(field), access, is_unescaped_keyword })
    }

    fn entry(&mut self, entry: &'a EntryExpr) -> Result<(Node, Element)> {
        let EntryExpr::MapEntry(entry) = entry else { bail!("a map has a field") };
        Ok((self.node(&entry.key)?, Element { value: self.node(&entry.value)?, is_optional: entry.optional }))
    }

    fn variable(&mut self, name: &str) -> Result<Node> {
        let position = self.variables.iter().rposition(|variable| *variable == name);
        let position = position.with_context(|| format!("there is no variable `{name}`"))?;
        self.uses_old_self |= position == OLD_SELF;
        Ok(Node::Variable(position))
    }

    /// Returns a dotted name that does not start with a variable, and so names a type or a function's package.
    fn free_name(&self, parsed: &IdedExpr) -> Option<String> {
        match &parsed.expr {
            Expr::Ident(name) if !self.variables.contains(&name.as_str()) => Some(name.clone()),
            Expr::Select(select) if !select.test => {
                Some(format!("{}.{}", self.free_name(&select.operand)?, select.field))
            }
            _ => None,
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node> {
        if let Some(found) = unexpanded_macro(call) {
            return self.macro_node(found);
        }
        let name = call.func_name.as_str();
        Ok(match (name, call.args.as_slice()) {
            (symbol::LOGICAL_NOT, [operand]) => Node::Not(self.boxed(operand)?),
            (symbol::NEGATE, [operand]) => Node::Negate(self.boxed(operand)?),
            (symbol::LOGICAL_AND, [left, right]) => Node::And([self.node(left)?, self.node(right)?].into()),
            (symbol::LOGICAL_OR, [left, right]) => Node::Or([self.node(left)?, self.node(right)?].into()),
            (symbol::CONDITIONAL, [condition, then, otherwise]) => {
                Node::Conditional([self.node(condition)?, self.node(then)?, self.node(otherwise)?].into())
            }
            (symbol::INDEX | symbol::OPT_INDEX, [operand, key]) => Node::Index {
                operand: self.boxed(operand)?,
                key: self.boxed(key)?,
                is_optional: name == symbol::OPT_INDEX,
            },
            (symbol::OPT_SELECT, [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }]) => {
                self.select(operand, field.inner(), Access::Optional)?
            }
            (_, [left, right]) if let Some((_, operator)) = OPERATORS.iter().find(|(symbol, _)| *symbol == name) => {
                Node::Binary(*operator, [self.node(left)?, self.node(right)?].into())
            }
            _ => self.function_call(call)?,
        })
    }

    fn function_call(&mut self, call: &'a CallExpr) -> Result<Node> {
        let package = call.target.as_deref().and_then(|target| self.free_name(target));
        let receiver = call.target.as_deref().filter(|_| package.is_none());
        let name = package.map_or_else(|| call.func_name.clone(), |package| format!("{package}.{}", call.func_name));
        let arguments = receiver.into_iter().chain(&call.args).map(|argument| self.node(argument));
        let arguments: Vec<Node> = arguments.collect::<Result<_>>()?;
        let function = functions::find(&name, receiver.is_some(), &arguments)?;
        Ok(Node::Call { function, arguments, is_method: Spelling(receiver.is_some()) })
    }

    fn macro_node(&mut self, Macro { kind, range, variables, filter, body }: Macro<'a>) -> Result<Node> {
        let range = self.node(range)?;
        let outer_variables = self.variables.len();
        self.variables.extend(&variables);
        let filter = filter.map(|filter| self.node(filter)).transpose()?;
        let body = self.node(body)?;
        self.variables.truncate(outer_variables);
        Ok(Node::Loop(Loop { kind, range, has_two_variables: variables.len() == 2, filter, body }.into()))
    }
}

fn as_call(parsed: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &parsed.expr {
        Expr::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

/// Undoes the parser's expansion of a macro into a fold, which would copy its result at each step.
fn recover_macro(expanded: &ComprehensionExpr) -> Option<Macro<'_>> {
    let (filter, step) = match as_call(&expanded.loop_step)? {
        (symbol::CONDITIONAL, [filter, step, _]) => (Some(filter), as_call(step)?),
        step => (None, step),
    };
    let (kind, filter, body) = match step {
        (symbol::LOGICAL_AND, [_, body]) => (LoopKind::All, None, body),
        (symbol::LOGICAL_OR, [_, body]) => (LoopKind::Exists, None, body),
        (symbol::ADD, [_, IdedExpr { expr: Expr::List(list), .. }]) => {
            (LoopKind::ToList, filter, list.elements.first()?)
        }
        _ => (LoopKind::ExistsOne, None, filter?),
    };
    Some(Macro { kind, range: &expanded.iter_range, variables: vec![&expanded.iter_var], filter, body })
}

/// Recognises the macros that the parser leaves as calls.
fn unexpanded_macro(call: &CallExpr) -> Option<Macro<'_>> {
    let (kind, variable_count) = match (call.func_name.as_str(), call.args.len()) {
        ("all", 3) => (LoopKind::All, 2),
        ("exists", 3) => (LoopKind::Exists, 2),
        ("existsOne" | "exists_one", 3) => (LoopKind::ExistsOne, 2),
        ("transformList", 3 | 4) => (LoopKind::ToList, 2),
        ("transformMap", 3 | 4) => (LoopKind::ToMap, 2),
        ("transformMapEntry", 3 | 4) => (LoopKind::ToMapEntries, 2),
        ("sortBy", 2) => (LoopKind::SortBy, 1),
        ("optMap", 2) => (LoopKind::OptionalMap, 1),
        ("optFlatMap", 2) => (LoopKind::OptionalFlatMap, 1),
        _ => return None,
    };
    let (variables, rest) = call.args.split_at(variable_count);
    let (body, filter) = rest.split_last()?;
    let variables = variables.iter().map(|variable| match &variable.expr {
        Expr::Ident(name) => Some(name.as_str()),
        _ => None,
    });
    let variables = variables.collect::<Option<_>>()?;
    Some(Macro { kind, range: call.target.as_deref()?, variables, filter: filter.first(), body })
}

/// A rule writes the field `a-b` as `a__dash__b`, and `if` as `__if__`.
fn unescape(name: &str) -> String {
    let inner = name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__"));
    if let Some(word) = RESERVED.split(' ').find(|word| inner == Some(word)) {
        return word.to_owned();
    }
    let escapes = [("__underscores__", "__"), ("__dot__", "."), ("__dash__", "-"), ("__slash__", "/")];
    let mut unescaped = String::new();
    let mut rest = name;
    while let Some((first, _)) = rest.split_at_checked(1) {
        let (escape, replacement) =
            escapes.into_iter().find(|(escape, _)| rest.starts_with(escape)).unwrap_or((first, first));
        unescaped += replacement;
        rest = &rest[escape.len()..];
    }
    unescaped + rest
}

const TOKENS: &str = concat!(
    r#"(?s)//[^\n]*|([bB])?(?:"#,
    r#"[rR](?:"""(.*?)"""|'''(.*?)'''|"([^"\n\r]*)"|'([^'\n\r]*)')|"#,
    r#""""((?:\\.|[^\\])*?)"""|'''((?:\\.|[^\\])*?)'''|"((?:\\.|[^\\"\n\r])*)"|'((?:\\.|[^\\'\n\r])*)')|"#,
    r"!\s*!|(^|[-+*/%(,?:<>=\[&|])\s*-\s*-",
);
const BYTES_PREFIX: usize = 1;
const RAW_TEXTS: [usize; 4] = [2, 3, 4, 5];
const ESCAPED_TEXTS: [usize; 4] = [6, 7, 8, 9];
const BEFORE_MINUSES: usize = 10;

/// Rewrites what the `cel` parser gets wrong: `!!`, `--`, triple-quoted strings, and escaped quotes such as `'\"'`.
fn normalize(source: &str) -> String {
    static PATTERN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(TOKENS));
    PATTERN.as_ref().map_or(source.into(), |tokens| tokens.replace_all(source, normalize_token)).into_owned()
}

fn normalize_token(token: &Captures) -> String {
    let group = |number: usize| token.get(number).map(|found| found.as_str());
    let text = match (RAW_TEXTS.into_iter().find_map(group), ESCAPED_TEXTS.into_iter().find_map(group)) {
        (Some(raw), _) => raw.chars().map(in_double_quotes).collect(),
        (_, Some(escaped)) => requote(escaped),
        _ => return group(BEFORE_MINUSES).unwrap_or_default().to_owned(),
    };
    // Without the space, three strings in a row could read as one in triple quotes.
    format!("{}\"{text}\" ", group(BYTES_PREFIX).unwrap_or_default())
}

fn requote(escaped: &str) -> String {
    let mut text = String::new();
    let mut chars = escaped.chars();
    while let Some(ch) = chars.next() {
        match (ch == '\\').then(|| chars.next()).flatten() {
            Some(quoted @ ('"' | '\'' | '\\' | '`' | '?')) => text += &in_double_quotes(quoted),
            Some(escape) => text.extend(['\\', escape]),
            None => text += &in_double_quotes(ch),
        }
    }
    text
}

fn in_double_quotes(ch: char) -> String {
    if "\"'\\\n\r".contains(ch) { format!("\\x{:02x}", u32::from(ch)) } else { ch.to_string() }
}
