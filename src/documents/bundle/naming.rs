//! Assigns schema names and operation IDs, in an order that does not depend on how kinds are split into units.
//!
//! Units that have no name in common therefore get the same names alone as together.

use std::collections::{HashMap, HashSet};

use super::extract::Hoisted;
use super::names::{self, Given, KindWish, Names, OperationWish, Wishes, pascal_case};
use crate::documents::bundle_options::Naming;
use crate::model::discovery::version_rank;

/// Returns one result for each of `units`.
pub fn give(drafts: &[&Wishes], naming: Naming) -> Vec<Given> {
    let given = drafts.iter().map(|_| Given::default()).collect();
    let mut giver = Giver { drafts, naming, names: Names::default(), given, nouns: Vec::new() };
    for (draft, helper) in all(drafts, |wishes| &wishes.helpers) {
        giver.given[draft].name(helper, giver.names.claim(helper, helper));
    }
    giver.name_kinds();
    giver.name_definitions();
    giver.give_operation_ids();
    giver.given
}

/// Lists one sort of request from all units, each with its unit's number.
fn all<'a, T>(drafts: &[&'a Wishes], wishes_of: impl Fn(&'a Wishes) -> &'a Vec<T>) -> Vec<(usize, &'a T)> {
    let numbered = |(number, draft): (usize, &&'a Wishes)| wishes_of(draft).iter().map(move |wish| (number, wish));
    drafts.iter().enumerate().flat_map(numbered).collect()
}

struct Giver<'a> {
    drafts: &'a [&'a Wishes],
    naming: Naming,
    names: Names,
    given: Vec<Given>,
    /// Empty unless names are short.
    nouns: Vec<(&'a KindWish, Nouns)>,
}

impl Giver<'_> {
    fn name_kinds(&mut self) {
        let mut kinds = all(self.drafts, |wishes| &wishes.kinds);
        if self.naming == Naming::Long {
            kinds.sort_by_key(|(_, kind)| (kind.is_custom, &kind.group, &kind.version, &kind.kind));
            for (draft, kind) in kinds {
                let name = self.names.claim(&kind.name, &kind.definition);
                self.name_kind(draft, kind, name);
            }
            return;
        }
        kinds.sort_by_cached_key(|(_, kind)| rank_of_kind(kind));
        let mut prefixes = HashMap::new();
        // All kinds are named before any list, because a kind may have the name that another's list would get.
        let claim = |(draft, kind)| (draft, kind, claim_kind(kind, &mut self.names, &mut prefixes));
        for (draft, kind, nouns) in Vec::from_iter(kinds.into_iter().map(claim)) {
            self.name_kind(draft, kind, nouns.singular.clone());
            self.nouns.push((kind, nouns));
        }
    }

    fn name_kind(&mut self, draft: usize, kind: &KindWish, name: String) {
        let given = &mut self.given[draft];
        given.name(&kind.event, self.names.claim(&format!("{name}WatchEvent"), &kind.event));
        for list in &kind.lists {
            if !given.schemas.contains_key(list) {
                given.name(list, self.names.claim(&format!("{name}List"), list));
            }
        }
        given.name(&kind.definition, name);
    }

    fn name_definitions(&mut self) {
        let mut definitions = all(self.drafts, |wishes| &wishes.definitions);
        match self.naming {
            Naming::Long => definitions.sort_by_key(|(_, definition)| &definition.key),
            Naming::Short => definitions.sort_by_cached_key(|(_, definition)| rank_of_definition(&definition.key)),
        }
        for (draft, definition) in &definitions {
            let key = &definition.key;
            if !self.given[*draft].schemas.contains_key(key) {
                let name = match self.naming {
                    Naming::Long => self.names.claim(&names::of_definition(key), key),
                    Naming::Short => claim_definition(definition, &mut self.names),
                };
                self.given[*draft].name(key, name);
            }
            // Short names collide easily: the `capacity` field of Device would get the name of DeviceCapacity.
            if self.naming == Naming::Short {
                let name = self.given[*draft].schemas.get(key).cloned().unwrap_or_default();
                self.reserve(*draft, &name, &definition.endings);
            }
        }
        for (draft, definition) in definitions {
            let root = self.given[draft].schemas.get(&definition.key).cloned().unwrap_or_default();
            if self.naming == Naming::Long {
                self.reserve(draft, &root, &definition.endings);
            }
            for part in &definition.parts {
                let name = self.names.claim_part(&root, &part.fields, &part.endings);
                self.reserve(draft, &name, &part.endings);
                self.given[draft].name(&part.key, name);
            }
        }
    }

    fn reserve(&mut self, draft: usize, name: &str, endings: &[String]) {
        for reserved in endings.iter().map(|ending| format!("{name}{ending}")) {
            self.names.try_claim(&reserved);
            self.given[draft].reserve(&reserved);
        }
    }

    /// IDs need a tie-breaker. Kubernetes gives equal IDs to the groups `a.b.io` and `a-b.io`, for example.
    fn give_operation_ids(&mut self) {
        let nouns_by_path: HashMap<&String, &(&KindWish, Nouns)> =
            self.nouns.iter().flat_map(|named| named.0.paths.iter().map(move |path| (path, named))).collect();
        let mut operations = all(self.drafts, |wishes| &wishes.operations);
        operations.sort_by_key(|(_, operation)| &operation.path);
        let mut taken = HashSet::new();
        for (draft, operation) in operations {
            let mut id = match nouns_by_path.get(&operation.path) {
                Some((kind, nouns)) => operation_id(operation, kind, nouns),
                None => operation.id.clone(),
            };
            while !taken.insert(id.to_ascii_lowercase()) {
                id.push_str(&operation.digest.to_string()[..6]);
            }
            self.given[draft].add_operation(id);
        }
    }
}

/// Names already used by a bundle's common types, by generated clients, or by their languages.
const RESERVED: &str = "DeleteOptions FieldsV1 LabelSelector ListMeta ManagedFieldsEntry MicroTime ObjectMeta \
    OwnerReference Preconditions Quantity RawExtension Scale ScaleSpec ScaleStatus Status StatusCause StatusDetails Time \
    IntOrString DeleteResult MergePatch ApplyPatch JsonPatch \
    ApiCallback ApiClient ApiException ApiKey ApiResponse Authentication BasicAuth Call Client ClientOption ClientOptions \
    Configuration JSON Options Pair Request Response Schema ServerConfiguration ServerVariable Unset \
    NullableBool NullableInt NullableString NullableTime \
    Any Array Boolean Box Class Date Error Exception File Integer List Long Map Number Object Option Override Record Result Self Set String \
    Type Vec";

/// The words for a kind in operation IDs.
pub struct Nouns {
    pub singular: String,
    pub plural: String,
}

/// Call this in the order of [`rank_of_kind`]. `prefixes` is by group and kind, so that a kind's versions share one.
pub fn claim_kind(wish: &KindWish, names: &mut Names, prefixes: &mut HashMap<(String, String), String>) -> Nouns {
    let kind = pascal_case(&wish.kind);
    let version = pascal_case(&wish.version);
    let identity = (wish.group.clone(), wish.kind.clone());
    let mut qualifiers = match prefixes.get(&identity) {
        Some(prefix) => vec![(prefix.clone(), version.as_str())],
        None if is_reserved(&kind) => vec![(wish.prefix.clone(), "")],
        None => vec![(String::new(), ""), (wish.prefix.clone(), "")],
    };
    qualifiers.push((wish.prefix.clone(), &version));
    for (prefix, suffix) in qualifiers {
        let singular = format!("{prefix}{kind}{suffix}");
        if names.try_claim(&singular) {
            let plural = format!("{prefix}{}{suffix}", wish.plural);
            prefixes.entry(identity).or_insert(prefix);
            return Nouns { singular, plural };
        }
    }
    let singular = names.claim(&wish.name, &wish.definition);
    Nouns { plural: format!("{singular}List"), singular }
}

fn is_reserved(name: &str) -> bool {
    RESERVED.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(name))
}

/// The first kind in this order gets the bare name: built-in before custom, and preferred versions first.
pub fn rank_of_kind(wish: &KindWish) -> impl Ord + use<'_> {
    (wish.is_custom, &wish.group, version_rank(&wish.version), &wish.kind)
}

/// Like [`rank_of_kind`], for types that are not kinds.
pub fn rank_of_definition(key: &str) -> impl Ord + use<'_> {
    let mut segments = key.rsplitn(3, '.').skip(1);
    let version = segments.next().unwrap_or_default();
    let package = segments.next().unwrap_or_default();
    (!is_machinery(key), package != "io.k8s.api.core", package, version_rank(version), key)
}

fn is_machinery(key: &str) -> bool {
    key.starts_with("io.k8s.apimachinery.")
}

pub fn claim_definition(Hoisted { key, endings, .. }: &Hoisted, names: &mut Names) -> String {
    let bare = pascal_case(key.rsplit('.').next().unwrap_or_default());
    let may_be_bare = is_machinery(key) || key.starts_with("io.k8s.api.autoscaling.") || !is_reserved(&bare);
    if may_be_bare && names.try_claim_with(&bare, endings) {
        bare
    } else {
        names.claim(&names::of_definition(key), key)
    }
}

pub fn operation_id(operation: &OperationWish, kind: &KindWish, Nouns { singular, plural }: &Nouns) -> String {
    let subresource = pascal_case(operation.path.split_once("{name}").map_or("", |(_, rest)| rest));
    let is_namespaced = kind.paths.iter().any(|path| path.contains("{namespace}"));
    match operation.action.as_str() {
        "list" if is_namespaced && !operation.path.contains("{namespace}") => format!("list{plural}ForAllNamespaces"),
        "list" => format!("list{plural}"),
        "deletecollection" => format!("delete{singular}Collection"),
        "post" => format!("create{singular}{subresource}"),
        "put" => format!("replace{singular}{subresource}"),
        verb @ ("get" | "patch" | "delete") => format!("{verb}{singular}{subresource}"),
        _ => operation.id.clone(),
    }
}
