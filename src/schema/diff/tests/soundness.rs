//! A property test: if a change makes the server refuse or prune a valid object, `diff` must call it breaking.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{api_of, spec_with, yaml};
use crate::model::embedded::Release;
use crate::openapi::json::{elements, members};
use crate::schema::diff::{Grade, resource};
use crate::schema::validation::Findings;
use crate::schema::validation::custom::CustomKind;
use crate::schema::validation::tests::definition_errors;

const NAMES: [&str; 3] = ["a", "b", "c"];
/// For each type, the keywords and values to try.
const KEYWORDS: &str = "
any: {nullable: [true], type: [string, integer, number, boolean, object], x-kubernetes-int-or-string: [true], x-kubernetes-preserve-unknown-fields: [true]}
string: {enum: [[a], [a, bb], [bb, '']], minLength: [0, 1, 2], maxLength: [1, 2], pattern: [^a, 'a|b', '.*'], format: [hostname, whatever], default: [a, bb],
  not: [enum: [a]], anyOf: [[minLength: 2], [minLength: 2, pattern: a]], x-kubernetes-validations: [[rule: self != 'a'], [rule: self.size() < 9]]}
integer: &number {enum: [[1], [1, 2]], minimum: [0, 0.5, 1, -1.5], maximum: [1, 1.5, 2], exclusiveMinimum: [true], exclusiveMaximum: [true], multipleOf: [1, 2, 4, 0.5],
  default: [1, 2], format: [int32, int64], oneOf: [[minimum: 1], [minimum: 1, maximum: 1]], x-kubernetes-validations: [[rule: type(self) == int]]}
number: *number
array: {minItems: [1], maxItems: [1, 2], default: [[]], x-kubernetes-list-type: [set, map, atomic], x-kubernetes-list-map-keys: [[a], [a, b]],
  x-kubernetes-validations: [[rule: 'self.all(x, has(x.a))'], [rule: 'size(self) < 2 || self[0] != self[1]']]}
object: {required: [[a], [b], [a, b]], minProperties: [1, 2], maxProperties: [1, 2], default: [{}, {a: 1}], additionalProperties: [true, false, type: string, {type: integer, default: 1}],
  x-kubernetes-map-type: [atomic], x-kubernetes-embedded-resource: [true], oneOf: [[required: [a], required: [b]]], not: [required: [c], properties: {a: {enum: [1, a]}}], enum: [[{}, {a: 1}]],
  allOf: [[properties: {a: {required: [b]}}]], x-kubernetes-validations: [[rule: has(self.a)], [rule: '!has(self.b)'], [rule: self.a != self.b], [rule: '!has(self.a) || !has(self.a.b)']]}";

struct Generator {
    random: Rng,
    keywords: Value,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn schema(&mut self, depth: usize) -> Value {
        let types = ["object", "object", "object", "array", "string", "integer", "number"];
        let mut schema = json!({"type": self.pick(&types[[4, 0, 0][depth]..[7, 7, 4][depth]])});
        if schema["type"] == "array" {
            schema["items"] = self.schema(depth - 1);
        }
        for name in NAMES {
            if schema["type"] == "object" && self.random.u8(..3) > 0 {
                schema["properties"][name] = self.schema(depth - 1);
            }
        }
        schema
    }

    fn mutate(&mut self, schema: &mut Value) {
        let name = self.pick(&NAMES);
        for below in [format!("/properties/{name}"), "/items".into(), "/additionalProperties".into()] {
            if let Some(child) = schema.pointer_mut(&below).filter(|child| child.is_object() && self.random.u8(..3) > 0)
            {
                return self.mutate(child);
            }
        }
        let own = Vec::from_iter(members(schema).map(|(keyword, _)| keyword.clone()));
        let suiting =
            self.keywords[schema["type"].as_str().filter(|_| self.random.u8(..5) > 0).unwrap_or("any")].clone();
        match self.random.u8(..8) {
            0 | 1 if !own.is_empty() => drop(schema.as_object_mut().unwrap().remove(&self.pick(&own))),
            2 if schema["properties"].get(name).is_some() => {
                drop(schema["properties"].as_object_mut().unwrap().remove(name))
            }
            2 if schema["type"] == "object" => {
                schema["properties"][name] = self.schema(1);
                self.mutate(&mut schema["properties"][name]);
            }
            _ if suiting.is_object() => {
                let (keyword, values) = self.pick(&Vec::from_iter(members(&suiting)));
                schema[keyword] = self.pick(elements(values));
                if schema["x-kubernetes-list-type"] == "map" && schema.get("x-kubernetes-list-map-keys").is_none() {
                    schema["x-kubernetes-list-map-keys"] = json!(["a"]);
                }
            }
            _ => {}
        }
    }

    /// Returns a random change of the schema that is still a valid CRD.
    fn evolve(&mut self, schema: &Value) -> Value {
        loop {
            let mut changed = schema.clone();
            self.mutate(&mut changed);
            if definition_errors(&changed).is_empty() && changed != *schema {
                return changed;
            }
        }
    }

    fn rule(&mut self, depth: usize) -> String {
        let root = self.pick(&["self", "self", "self.a", "self.b"]);
        let path = format!("{root}.{}", self.pick(&NAMES));
        let (order, number) = (self.pick(&["<", "<=", ">", ">=", "==", "!="]), self.random.i8(-1..4));
        match self.random.usize(..[9, 16][depth.min(1)]) {
            0 | 1 => format!("has({path})"),
            2 => format!("!has({path})"),
            3 => format!("{path} {order} {number}"),
            4 => format!("{path} {} 'a'", self.pick(&["==", "!="])),
            5 => format!("size({path}) {order} {number}"),
            6 => format!("{root}.?a.orValue({number}) {order} 1"),
            7 => format!("{path} in {}", self.pick(&["['a', 'bb']", "[1, 2]"])),
            8 => {
                let test = self.pick(&["has(x.a)", "!has(x.c)", "x > 0", "x != 'a'", "x.a == 1"]);
                let form = self.pick(&["all(x, ?)", "exists(x, ?)", "exists_one(x, ?)", "filter(x, ?).size() <= 1"]);
                format!("{path}.{}", form.replace('?', test))
            }
            9 => format!("!({})", self.rule(depth - 1)),
            10 => format!("({} && {})", self.rule(depth - 1), self.rule(depth - 1)),
            11 => format!("({} ? {} : true)", self.rule(depth - 1), self.rule(depth - 1)),
            12 | 13 => format!("(!has({path}) || {})", self.rule(depth - 1)),
            _ => format!("({} || {})", self.rule(depth - 1), self.rule(depth - 1)),
        }
    }

    fn value(&mut self, schema: &Value) -> Value {
        let scalars = json!(["a", "bb", "", 0, 1, 2, -1, 4, 0.5, 1.25]);
        let scalars = elements(&scalars);
        match schema["type"].as_str() {
            _ if self.random.u8(..10) == 0 => Value::Null,
            Some("string") => self.pick(&scalars[..3]),
            Some("integer") => self.pick(&scalars[3..8]),
            Some("number") => self.pick(&scalars[3..]),
            Some("boolean") => true.into(),
            Some("array") => (0..self.random.u8(..4)).map(|_| self.value(&schema["items"])).collect(),
            None if self.random.u8(..4) > 0 => self.pick(scalars),
            _ => {
                let mut object = json!({});
                if schema["x-kubernetes-embedded-resource"] == true {
                    object = json!({"apiVersion": "v1", "kind": "A"});
                }
                for name in NAMES {
                    let declared = schema["properties"].get(name);
                    if self.random.u8(..if declared.is_some() { 2 } else { 5 }) == 0 {
                        object[name] = self.value(declared.unwrap_or(&schema["additionalProperties"]));
                    }
                }
                object
            }
        }
    }
}

fn stored(kind: &CustomKind, spec: &Value) -> Option<Value> {
    let mut object = json!({"metadata": {"name": "a"}, "spec": spec});
    let mut findings = Findings::default();
    kind.validate(&mut object, None, &mut findings);
    findings.errors.is_empty().then(|| object["spec"].take())
}

/// Whether the old schema stored a field that was sent, and the new one does not.
fn has_lost(sent: &Value, before: &Value, after: &Value) -> bool {
    let lost_field = |(name, sent): (&String, &Value)| match (before.get(name), after.get(name)) {
        (Some(before), None) => before == sent || !sent.is_null(),
        (Some(before), Some(after)) => has_lost(sent, before, after),
        (None, _) => false,
    };
    members(sent).any(lost_field)
        || elements(sent).iter().enumerate().any(|(at, item)| has_lost(item, &before[at], &after[at]))
}

#[test]
fn whatever_refuses_or_prunes_an_accepted_object_is_breaking() {
    let rounds = std::env::var("SPECGATE_TEST_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut generator = Generator { random: Rng::with_seed(15), keywords: yaml(KEYWORDS) };
    let (mut witnessed, mut harmless) = (0, 0);
    for _ in 0..rounds {
        let mut old = generator.schema(2);
        for _ in 0..20 {
            let new = generator.evolve(&old);
            let apis = [&old, &new].map(|schema| api_of(&spec_with(schema)));
            let changes = resource::compare(Some(&apis[0]), Some(&apis[1]), Release::EMBEDDED);
            let is_breaking = changes.iter().any(|change| change.grade == Grade::Breaking);
            let [before, after] = apis.each_ref().map(|api| CustomKind::new(api, &api.versions[0], Release::EMBEDDED));
            let is_broken = |spec: &Value| {
                stored(&before, spec)
                    .is_some_and(|kept| stored(&after, spec).is_none_or(|now| has_lost(spec, &kept, &now)))
            };
            let witness = (0..60).map(|_| generator.value(&old)).find(is_broken);
            assert!(is_breaking || witness.is_none(), "{}\nold: {old}\nnew: {new}\n{changes:#?}", json!(witness));
            witnessed += usize::from(witness.is_some());
            harmless += usize::from(!is_breaking);
            old = new;
        }
    }
    // Guards against a test that passes because all changes are breaking or no object is valid.
    assert!(witnessed > rounds * 2 && harmless > rounds * 4, "{witnessed} witnessed, {harmless} harmless");
}

#[test]
fn a_new_rule_that_is_called_safe_refuses_no_accepted_object() {
    let rounds = std::env::var("SPECGATE_TEST_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut generator = Generator { random: Rng::with_seed(27), keywords: yaml(KEYWORDS) };
    let (mut safe, mut breaking, mut accepted) = (0, 0, 0);
    for _ in 0..rounds {
        let start = json!({"type": "object", "properties": {"a": generator.schema(1), "b": generator.schema(1)}});
        let old = (0..6).fold(start, |schema, _| generator.evolve(&schema));
        let old_api = api_of(&spec_with(&old));
        let before = CustomKind::new(&old_api, &old_api.versions[0], Release::EMBEDDED);
        let objects =
            Vec::from_iter((0..100).map(|_| generator.value(&old)).filter(|it| stored(&before, it).is_some()));
        for _ in 0..30 {
            let mut new = if generator.random.bool() { generator.evolve(&old) } else { old.clone() };
            if new["properties"].is_object() && new["properties"].get("c").is_none() {
                new["properties"]["c"] = generator.schema(1);
                generator.mutate(&mut new["properties"]["c"]);
            }
            let depth = generator.random.usize(..3);
            let mut rule = generator.rule(depth);
            if let Some(before) = old["x-kubernetes-validations"][0]["rule"].as_str() {
                rule = generator
                    .pick(&["#", "@ || #", "# || @", "@ && #", "!(@) || #"])
                    .replace('@', before)
                    .replace('#', &rule);
            }
            new["x-kubernetes-validations"] = json!([{"rule": rule}]);
            if !definition_errors(&new).is_empty() {
                continue;
            }
            let new_api = api_of(&spec_with(&new));
            let changes = resource::compare(Some(&old_api), Some(&new_api), Release::EMBEDDED);
            if changes.iter().any(|change| change.grade == Grade::Breaking) {
                breaking += 1;
                continue;
            }
            let after = CustomKind::new(&new_api, &new_api.versions[0], Release::EMBEDDED);
            let witness = objects.iter().find(|object| stored(&after, object).is_none());
            assert!(witness.is_none(), "{}\nold: {old}\nnew: {new}", json!(witness));
            (safe, accepted) = (safe + 1, accepted + objects.len());
        }
    }
    assert!(safe > rounds / 3 && breaking > rounds && accepted > safe * 10, "{safe} safe, {breaking} breaking");
}
