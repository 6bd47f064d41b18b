//! Short names: the bare kind or type, with its group or version added only to resolve a conflict.

use std::collections::HashMap;

use super::hoist::Hoisted;
use super::names::{self, Names, pascal_case};
use super::wishes::{KindWish, OperationWish};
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
