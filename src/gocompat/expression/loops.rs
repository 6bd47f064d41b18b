//! The macros, such as `all` and `map`.

use std::collections::HashMap;

use cel::Value;

use super::evaluate::Evaluator;
use super::operators::sorted;
use super::outcome::{Outcome, Stop, as_key, fail, unfit};
use super::tree::{Loop, LoopKind};
use super::values::{self, absent, items_of, optional, present};

/// An index or a key, and what is there.
type Entry = (Value, Value);

impl Evaluator<'_> {
    pub fn repeat(&mut self, repeated: &Loop) -> Outcome {
        let range = self.evaluate(&repeated.range)?;
        let entries = entries(&range, repeated)?;
        self.budget.spend(entries.len() as u64)?;
        if let LoopKind::All | LoopKind::Exists = repeated.kind {
            return self.quantify(repeated, &entries).map(Value::Bool);
        }
        let mut results = Vec::new();
        for entry in entries {
            results.extend(self.step(repeated, &entry)?.map(|result| (entry, result)));
        }
        gather(repeated.kind, results)
    }

    /// `None` if the filter leaves the entry out.
    fn step(&mut self, repeated: &Loop, (key, value): &Entry) -> Outcome<Option<Value>> {
        let outer_variables = self.variables.len();
        if repeated.has_two_variables {
            self.variables.push(key.clone());
        }
        self.variables.push(value.clone());
        let is_kept = repeated.filter.as_ref().map_or(Ok(true), |filter| self.truth(filter));
        let result = is_kept.and_then(|is_kept| is_kept.then(|| self.evaluate(&repeated.body)).transpose());
        self.variables.truncate(outer_variables);
        result
    }

    /// An error for one entry does not count if another decides.
    fn quantify(&mut self, repeated: &Loop, entries: &[Entry]) -> Outcome<bool> {
        let decisive = repeated.kind == LoopKind::Exists;
        let mut outcome = Ok(!decisive);
        for entry in entries {
            match self.step(repeated, entry) {
                Ok(Some(Value::Bool(truth))) if truth == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(error @ Stop::Error(_)) => outcome = outcome.and(Err(error)),
                Err(stop) => return Err(stop),
            }
        }
        outcome
    }
}

fn entries(range: &Value, repeated: &Loop) -> Outcome<Vec<Entry>> {
    if let Some(items) = items_of(range) {
        return Ok((0..).map(Value::Int).zip(items.iter().cloned()).collect());
    }
    if let Some(inner) = optional(range) {
        return Ok(Vec::from_iter(inner.map(|inner| (Value::Null, inner.clone()))));
    }
    let Value::Map(map) = range else { return unfit("a loop", &[range]) };
    // Sorted, so that the same object always gets the same message.
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    let entry = |(key, value): (&_, &Value)| {
        let key = Value::from(key);
        (key.clone(), if repeated.has_two_variables { value.clone() } else { key })
    };
    Ok(entries.into_iter().map(entry).collect())
}

fn gather(kind: LoopKind, mut results: Vec<(Entry, Value)>) -> Outcome {
    Ok(match kind {
        LoopKind::ExistsOne => {
            Value::Bool(results.iter().filter(|(_, truth)| *truth == Value::Bool(true)).count() == 1)
        }
        LoopKind::OptionalMap => results.pop().map_or_else(absent, |(_, result)| present(result)),
        LoopKind::OptionalFlatMap => results.pop().map_or_else(absent, |(_, result)| result),
        LoopKind::ToMap => {
            let entries = results.into_iter().map(|((key, _), result)| Ok((as_key(key)?, result)));
            values::map(entries.collect::<Outcome<_>>()?)
        }
        LoopKind::ToMapEntries => {
            let mut merged = HashMap::new();
            for (_, result) in results {
                let Value::Map(entries) = result else { return unfit("transformMapEntry", &[&result]) };
                if entries.map.iter().any(|(key, value)| merged.insert(key.clone(), value.clone()).is_some()) {
                    return fail("transformMapEntry makes a key twice");
                }
            }
            values::map(merged)
        }
        LoopKind::SortBy => sorted(results.into_iter().map(|((_, item), key)| (key, item)).collect())?,
        _ => Value::List(Vec::from_iter(results.into_iter().map(|(_, result)| result)).into()),
    })
}
