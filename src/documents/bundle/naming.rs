//! Assigns schema names and operation IDs, in an order that does not depend on how kinds are split into units.
//!
//! Units that have no name in common therefore get the same names alone as together.

use std::collections::{HashMap, HashSet};

use super::names::{
    self, AssignedNames, Definition, KindRequest, NameRequests, OperationRequest, ReservedNames, pascal_case,
};
use crate::documents::bundle_options::Naming;
use crate::model::discovery::version_rank;

/// Names already used by a bundle's common types, by generated clients, or by their languages.
const RESERVED: &str = "DeleteOptions FieldsV1 LabelSelector ListMeta ManagedFieldsEntry MicroTime ObjectMeta \
    OwnerReference Preconditions Quantity RawExtension Scale ScaleSpec ScaleStatus Status StatusCause StatusDetails Time \
    IntOrString DeleteResult MergePatch ApplyPatch JsonPatch \
    ApiCallback ApiClient ApiException ApiKey ApiResponse Authentication BasicAuth Call Client ClientOption ClientOptions \
    Configuration JSON Options Pair Request Response Schema ServerConfiguration ServerVariable Unset \
    NullableBool NullableInt NullableString NullableTime \
    Any Array Boolean Box Class Date Error Exception File Integer List Long Map Number Object Option Override Record Result Self Set String \
    Type Vec";

/// Returns one result for each of `units`.
pub fn assign_names(units: &[&NameRequests], naming: Naming) -> Vec<AssignedNames> {
    let assigned = units.iter().map(|_| AssignedNames::default()).collect();
    let mut allocator = NameAllocator { units, naming, names: ReservedNames::default(), assigned, nouns: Vec::new() };
    for (unit, helper) in all(units, |requests| &requests.helpers) {
        allocator.assigned[unit].name(helper, allocator.names.allocate(helper, helper));
    }
    allocator.name_kinds();
    allocator.name_definitions();
    allocator.assign_operation_ids();
    allocator.assigned
}

/// Lists one sort of request from all units, each with its unit's number.
fn all<'a, T>(units: &[&'a NameRequests], requests_of: impl Fn(&'a NameRequests) -> &'a Vec<T>) -> Vec<(usize, &'a T)> {
    let numbered =
        |(number, unit): (usize, &&'a NameRequests)| requests_of(unit).iter().map(move |request| (number, request));
    units.iter().enumerate().flat_map(numbered).collect()
}

struct NameAllocator<'a> {
    units: &'a [&'a NameRequests],
    naming: Naming,
    names: ReservedNames,
    assigned: Vec<AssignedNames>,
    /// Empty unless names are short.
    nouns: Vec<(&'a KindRequest, Nouns)>,
}

impl NameAllocator<'_> {
    fn name_kinds(&mut self) {
        let mut kinds = all(self.units, |requests| &requests.kinds);
        if self.naming == Naming::Long {
            kinds.sort_by_key(|(_, kind)| (kind.is_custom, &kind.group, &kind.version, &kind.kind));
            for (unit, kind) in kinds {
                let name = self.names.allocate(&kind.name, &kind.definition);
                self.name_kind(unit, kind, name);
            }
            return;
        }
        kinds.sort_by_cached_key(|(_, kind)| rank_of_kind(kind));
        let mut prefixes = HashMap::new();
        // All kinds are named before any list, because a kind may have the name that another's list would get.
        let allocate = |(unit, kind)| (unit, kind, allocate_kind(kind, &mut self.names, &mut prefixes));
        for (unit, kind, nouns) in Vec::from_iter(kinds.into_iter().map(allocate)) {
            self.name_kind(unit, kind, nouns.singular.clone());
            self.nouns.push((kind, nouns));
        }
    }

    fn name_kind(&mut self, unit: usize, kind: &KindRequest, name: String) {
        let assigned = &mut self.assigned[unit];
        assigned.name(&kind.event, self.names.allocate(&format!("{name}WatchEvent"), &kind.event));
        for list in &kind.lists {
            if !assigned.schemas.contains_key(list) {
                assigned.name(list, self.names.allocate(&format!("{name}List"), list));
            }
        }
        assigned.name(&kind.definition, name);
    }

    fn name_definitions(&mut self) {
        let mut definitions = all(self.units, |requests| &requests.definitions);
        match self.naming {
            Naming::Long => definitions.sort_by_key(|(_, definition)| &definition.key),
            Naming::Short => definitions.sort_by_cached_key(|(_, definition)| rank_of_definition(&definition.key)),
        }
        for (unit, definition) in &definitions {
            let key = &definition.key;
            if !self.assigned[*unit].schemas.contains_key(key) {
                let name = match self.naming {
                    Naming::Long => self.names.allocate(&names::of_definition(key), key),
                    Naming::Short => allocate_definition(definition, &mut self.names),
                };
                self.assigned[*unit].name(key, name);
            }
            // Short names collide easily: the `capacity` field of Device would get the name of DeviceCapacity.
            if self.naming == Naming::Short {
                let name = self.assigned[*unit].schemas.get(key).cloned().unwrap_or_default();
                self.reserve(*unit, &name, &definition.suffixes);
            }
        }
        for (unit, definition) in definitions {
            let root = self.assigned[unit].schemas.get(&definition.key).cloned().unwrap_or_default();
            if self.naming == Naming::Long {
                self.reserve(unit, &root, &definition.suffixes);
            }
            for nested in &definition.nested {
                let name = self.names.allocate_nested(&root, &nested.fields, &nested.suffixes);
                self.reserve(unit, &name, &nested.suffixes);
                self.assigned[unit].name(&nested.key, name);
            }
        }
    }

    fn reserve(&mut self, unit: usize, name: &str, suffixes: &[String]) {
        for reserved in suffixes.iter().map(|suffix| format!("{name}{suffix}")) {
            self.names.try_reserve(&reserved);
            self.assigned[unit].reserve(&reserved);
        }
    }

    /// IDs need a tie-breaker. Kubernetes gives equal IDs to the groups `a.b.io` and `a-b.io`, for example.
    fn assign_operation_ids(&mut self) {
        let nouns_by_path: HashMap<&String, &(&KindRequest, Nouns)> =
            self.nouns.iter().flat_map(|named| named.0.paths.iter().map(move |path| (path, named))).collect();
        let mut operations = all(self.units, |requests| &requests.operations);
        operations.sort_by_key(|(_, operation)| &operation.path);
        let mut taken = HashSet::new();
        for (unit, operation) in operations {
            let mut id = match nouns_by_path.get(&operation.path) {
                Some((kind, nouns)) => operation_id(operation, kind, nouns),
                None => operation.id.clone(),
            };
            while !taken.insert(id.to_ascii_lowercase()) {
                id.push_str(&operation.digest.to_string()[..6]);
            }
            self.assigned[unit].add_operation(id);
        }
    }
}

/// The words for a kind in operation IDs.
pub struct Nouns {
    pub singular: String,
    pub plural: String,
}

/// Call this in the order of [`rank_of_kind`]. `prefixes` is by group and kind, so that a kind's versions share one.
fn allocate_kind(
    request: &KindRequest,
    names: &mut ReservedNames,
    prefixes: &mut HashMap<(String, String), String>,
) -> Nouns {
    let kind = pascal_case(&request.kind);
    let version = pascal_case(&request.version);
    let identity = (request.group.clone(), request.kind.clone());
    let mut qualifiers = match prefixes.get(&identity) {
        Some(prefix) => vec![(prefix.clone(), version.as_str())],
        None if is_reserved(&kind) => vec![(request.prefix.clone(), "")],
        None => vec![(String::new(), ""), (request.prefix.clone(), "")],
    };
    qualifiers.push((request.prefix.clone(), &version));
    for (prefix, suffix) in qualifiers {
        let singular = format!("{prefix}{kind}{suffix}");
        if names.try_reserve(&singular) {
            let plural = format!("{prefix}{}{suffix}", request.plural);
            prefixes.entry(identity).or_insert(prefix);
            return Nouns { singular, plural };
        }
    }
    let singular = names.allocate(&request.name, &request.definition);
    Nouns { plural: format!("{singular}List"), singular }
}

fn is_reserved(name: &str) -> bool {
    RESERVED.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(name))
}

/// The first kind in this order gets the bare name: built-in before custom, and preferred versions first.
fn rank_of_kind(request: &KindRequest) -> impl Ord + use<'_> {
    (request.is_custom, &request.group, version_rank(&request.version), &request.kind)
}

/// Like [`rank_of_kind`], for types that are not kinds.
fn rank_of_definition(key: &str) -> impl Ord + use<'_> {
    let mut segments = key.rsplitn(3, '.').skip(1);
    let version = segments.next().unwrap_or_default();
    let package = segments.next().unwrap_or_default();
    (!is_machinery(key), package != "io.k8s.api.core", package, version_rank(version), key)
}

fn is_machinery(key: &str) -> bool {
    key.starts_with("io.k8s.apimachinery.")
}

fn allocate_definition(Definition { key, suffixes, .. }: &Definition, names: &mut ReservedNames) -> String {
    let bare = pascal_case(key.rsplit('.').next().unwrap_or_default());
    let may_be_bare = is_machinery(key) || key.starts_with("io.k8s.api.autoscaling.") || !is_reserved(&bare);
    if may_be_bare && names.try_reserve_with(&bare, suffixes) {
        bare
    } else {
        names.allocate(&names::of_definition(key), key)
    }
}

fn operation_id(operation: &OperationRequest, kind: &KindRequest, Nouns { singular, plural }: &Nouns) -> String {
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
