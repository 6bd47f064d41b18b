//! Label selectors, with which endpoints select their shards, and requests their objects.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::Context;
use regex::Regex;
use serde::Deserialize;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase", default)]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash, schemars::JsonSchema)]
pub(super) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Reads the form of a query, such as `a=b,c notin (d,e),!f`.
impl FromStr for Selector {
    type Err = anyhow::Error;

    fn from_str(mut rest: &str) -> anyhow::Result<Self> {
        let mut selector = Self::default();
        if rest.trim().is_empty() {
            return Ok(selector);
        }
        let term = Regex::new(
            r"^\s*(?:!\s*([\w./-]+)|([\w./-]+)(?:\s*(==?|!=)\s*([\w.-]*)|\s+(in|notin)\s*\(([\w.,\s-]*)\))?)\s*(?:,|$)",
        )?;
        while !rest.is_empty() {
            let found = term
                .captures(rest)
                .context("it must be terms such as `a=b`, `a in (b,c)` or `!a`, with commas between")?;
            let either = |one, other| found.get(one).or(found.get(other)).map_or("", |part| part.as_str());
            let operator = match either(3, 5) {
                "" if found.get(1).is_some() => Operator::DoesNotExist,
                "" => Operator::Exists,
                "!=" | "notin" => Operator::NotIn,
                _ => Operator::In,
            };
            let values = either(4, 6).split(',').map(|value| value.trim().to_owned()).collect();
            selector.match_expressions.push(Requirement { key: either(1, 2).to_owned(), operator, values });
            rest = &rest[found[0].len()..];
        }
        Ok(selector)
    }
}

impl Selector {
    pub fn requirements(&self) -> usize {
        self.match_labels.len() + self.match_expressions.len()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| match operator {
            Operator::In => labels.get(key).is_some_and(|value| values.contains(value)),
            Operator::NotIn => !labels.get(key).is_some_and(|value| values.contains(value)),
            Operator::Exists => labels.contains_key(key),
            Operator::DoesNotExist => !labels.contains_key(key),
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(holds)
    }
}
