//! Holds the estimated cost of a schema's rules against the server's limits, and works out which bound would fit.

use std::cmp::Reverse;

use crate::schema::rules::{Bounds, Checked, Declared, estimate};
use crate::schema::structural::{FieldCursor, FieldPath, Schema};
use crate::schema::validation::Findings;

const MAX_RULE_COST: u64 = 10_000_000;
const MAX_SCHEMA_COST: u64 = 100_000_000;
/// Each field that is tried takes a search, so only this many are.
const MAX_TRIED_FIELDS: usize = 16;

/// A rule or a `messageExpression`.
pub struct Priced<'a> {
    pub checked: Checked<'a>,
    /// The lists and maps for whose every member it runs, each with its place in an object.
    pub containers: Vec<(Declared<'a>, FieldPath)>,
    /// Its place in an object.
    pub field: FieldPath,
    /// Its place in the definition.
    pub path: FieldPath,
}

/// A field whose bound changes a cost, and its place in an object.
type Candidate<'a> = (Declared<'a>, String);

impl<'a> Priced<'a> {
    fn cost(&self, bounds: Bounds) -> u64 {
        let runs = self.containers.iter().try_fold(1_u64, |runs, (it, _)| Some(runs.saturating_mul(it.bound(bounds)?)));
        estimate(&self.checked, bounds).cost.saturating_mul(runs.unwrap_or_else(|| self.checked.declared.max_count()))
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate<'a>> {
        let read = estimate(&self.checked, Bounds::default()).sized.into_iter();
        let read = read
            .map(|(declared, below)| (declared, format!("{}{below}", self.field).trim_start_matches('.').to_owned()));
        let above = self.containers.iter().map(|(declared, field)| (*declared, field.to_string()));
        above.chain(read).filter(|(declared, _)| declared.bound_keyword().is_some() && declared.is_in_schema())
    }
}

#[derive(Default)]
pub struct Budget<'a>(Vec<(Priced<'a>, u64)>);

impl<'a> Budget<'a> {
    pub fn add(&mut self, priced: Priced<'a>) {
        let cost = priced.cost(Bounds::default());
        self.0.push((priced, cost));
    }

    /// `path` is the schema's.
    pub fn check(mut self, path: &FieldCursor, findings: &mut Findings) {
        self.0.sort_by_key(|(_, cost)| Reverse(*cost));
        for (priced, cost) in self.0.iter().filter(|(_, cost)| *cost > MAX_RULE_COST) {
            let advice = advise(&[priced], MAX_RULE_COST);
            findings.error_at(
                priced.path.clone(),
                format!("its estimated cost is {}. {advice}", excess(*cost, MAX_RULE_COST)),
            );
        }
        let total = self.0.iter().fold(0_u64, |total, (_, cost)| total.saturating_add(*cost));
        // Fixing a rule that is over its own limit lowers the total too.
        if total > MAX_SCHEMA_COST && self.0[0].1 <= MAX_RULE_COST {
            let advice = advise(&Vec::from_iter(self.0.iter().map(|(priced, _)| priced)), MAX_SCHEMA_COST);
            findings.error(
                path,
                format!("the estimated cost of all its rules is {}. {advice}", excess(total, MAX_SCHEMA_COST)),
            );
        }
    }
}

fn excess(cost: u64, limit: u64) -> String {
    match cost / limit {
        1_000_000.. => format!("over a million times the limit of {limit}"),
        _ => format!("{cost}, and the limit is {limit}"),
    }
}

/// `rules` has the most costly first.
fn advise(rules: &[&Priced], limit: u64) -> String {
    let mut candidates: Vec<Candidate> = Vec::new();
    for candidate in rules.iter().flat_map(|rule| rule.candidates()) {
        if candidates.len() < MAX_TRIED_FIELDS && !candidates.iter().any(|(known, _)| *known == candidate.0) {
            candidates.push(candidate);
        }
    }
    let largest_fit = |chosen: &[&Candidate]| {
        let schemas: Vec<&Schema> = chosen.iter().map(|(declared, _)| declared.schema).collect();
        let fits = |max| {
            rules.iter().fold(0_u64, |total, rule| total.saturating_add(rule.cost(Bounds { schemas: &schemas, max })))
                <= limit
        };
        largest_that(fits)
    };
    let describe =
        |(declared, field): &Candidate| format!("{} on {field}", declared.bound_keyword().unwrap_or_default());
    let is_unbounded = |(declared, _): &&Candidate| declared.bound(Bounds::default()).is_none();

    // A field with no bound comes first, and then the one that can stay the largest.
    let alone = candidates.iter().filter_map(|it| Some((is_unbounded(&it), largest_fit(&[it])?, it)));
    let best = alone.max_by_key(|(is_unbounded, max, _)| (*is_unbounded, *max));
    let unbounded = Vec::from_iter(candidates.iter().filter(is_unbounded));
    let together = |chosen: Vec<&Candidate>| {
        let max = largest_fit(&chosen).filter(|_| chosen.len() > 1)?;
        Some((max, Vec::from_iter(chosen.into_iter().map(describe)).join(", ")))
    };
    match (best, together(unbounded).or_else(|| best.is_none().then(|| together(candidates.iter().collect()))?)) {
        (Some((_, max, only)), together) if together.as_ref().is_none_or(|(shared, _)| max >= *shared) => {
            format!("It fits with a {} of at most {max}", describe(only))
        }
        (_, Some((max, fields))) => format!("It fits if each of these is at most {max}: {fields}"),
        _ if candidates.len() == MAX_TRIED_FIELDS => {
            format!("Many fields share it, so lower their bounds. The most costly rule is {}", rules[0].path)
        }
        _ => {
            "No bound helps, because the server does not know the size of a value that it uses, such as the result of \
              `string()` or `orValue()`, a field of an item after `filter()`, or the object's name"
                .to_owned()
        }
    }
}

/// The largest bound from 1 up that fits, if costs rise with the bound.
fn largest_that(fits: impl Fn(u64) -> bool) -> Option<u64> {
    let (mut low, mut high) = (Some(1).filter(|one| fits(*one))?, 1 << 32);
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle) };
    }
    Some(low)
}
