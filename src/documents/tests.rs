//! Checks on generated API sets that spliced documents equal those built in one piece.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::model::api::{Api, Names, Version};
use crate::model::api_set::{ApiSet, ApiSetBuilder, BaseApis};
use crate::model::definition::{compact_schema, complete_names};
use crate::model::discovery::names_of;
use crate::model::embedded::{BUILTINS, KCP_APIS};
use crate::model::recover::RecoveredSchemas;
use crate::openapi::json::{self, Object};
use crate::openapi::protobuf;
use crate::openapi::publish::Dialect;
use crate::util::budget::{Budget, Owner};
use crate::util::build_pool::BuildPool;

fn random_schema(random: &mut Rng, depth: usize) -> Value {
    let mut schema = match random.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => json!({"type": "string", "enum": ["on", "1.0"], "default": "on"}),
        1 => json!({"type": "number", "minimum": random.f64(), "maximum": 1e3}),
        2 => json!({"x-kubernetes-int-or-string": true}),
        3 => json!({"type": "array", "items": random_schema(random, depth - 1)}),
        4 => json!({"type": "object", "additionalProperties": random_schema(random, depth - 1)}),
        kind => {
            let names = ["spec", "$ref", "properties", "ref", "ü"].into_iter().take(random.usize(1..6));
            let properties: Object = names.map(|name| (name.to_owned(), random_schema(random, depth - 1))).collect();
            let open = kind == 5;
            let embedded = random.u8(..4) == 0;
            json!({"type": "object", "required": ["spec"], "properties": properties, "x-kubernetes-preserve-unknown-fields": open, "x-kubernetes-embedded-resource": embedded})
        }
    };
    schema["nullable"] = (random.u8(..5) == 0).into();
    schema["description"] = String::from_iter((0..random.usize(..300)).map(|_| random.char('\0'..'\u{3000}'))).into();
    schema
}

fn random_api(random: &mut Rng) -> Arc<Api> {
    let group = ["", "a.io", "b.io"][random.usize(..3)];
    let kind = ["Secret", "Ant", "Bus", "Owl"][random.usize(..4)];
    let mut version = |name: &str| {
        let root = json!({"type": "object", "properties": {"spec": random_schema(random, 3)}});
        let schema = (random.u8(..8) > 0).then(|| compact_schema(root).unwrap());
        Version { name: name.into(), has_status: random.bool(), has_scale: random.bool(), schema, ..Version::default() }
    };
    let mut versions = vec![version("v1"), version("v2beta1")];
    let namespaced = random.bool();
    versions.truncate(random.usize(..3));
    api(group, kind, namespaced, versions)
}

fn api(group: &str, kind: &str, namespaced: bool, versions: Vec<Version>) -> Arc<Api> {
    let names = Names { plural: format!("{}s", kind.to_lowercase()), kind: kind.into(), ..Names::default() };
    let mut api = Api { group: group.into(), names, namespaced, versions, ..Api::default() };
    complete_names(&mut api).unwrap();
    api.intern()
}

fn random_set(random: &mut Rng) -> ApiSet {
    let builtins = Arc::new(BUILTINS.retain(|_, plural| plural == "secrets"));
    let mut builder = ApiSetBuilder::new(BaseApis::new(builtins, KCP_APIS.iter().skip(12).cloned()));
    for _ in 0..random.usize(..7) {
        let _ = builder.add(&random_api(random));
    }
    builder.build()
}

async fn rendered(documents: &Documents, set: &ApiSet, document: &Document, format: Format) -> Vec<u8> {
    let digest = document.digest(set).unwrap();
    let render = async |gzip| {
        let requester = Requester { owner: Owner::of("test"), needs_length: gzip };
        let content = documents.render(set, document, digest, Encoding { format, gzip }, requester).await.unwrap();
        let length = content.remaining();
        let bytes = content.collect().await.unwrap();
        assert!(length == Some(bytes.len()) || (length.is_none() && !gzip));
        bytes
    };
    let plain = render(false).await;
    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(&render(true).await[..]).read_to_end(&mut inflated).unwrap();
    assert!(plain == inflated, "{document:?} differs when gzipped");
    plain
}

fn read_varint(bytes: &mut &[u8]) -> usize {
    let byte = usize::from(*bytes.split_off_first().unwrap());
    if byte < 0x80 { byte } else { (byte & 0x7f) | (read_varint(bytes) << 7) }
}

/// Returns a protobuf message's top-level fields, sorted, with the entries of its maps sorted too.
fn sorted_fields(mut bytes: &[u8], depth: usize) -> Vec<Vec<u8>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let number = (read_varint(&mut bytes) >> 3) as u32;
        let length = read_varint(&mut bytes);
        let content = bytes.split_off(..length).unwrap();
        let is_map = depth == 0 && [protobuf::v2::PATHS, protobuf::v2::DEFINITIONS].contains(&number);
        fields.push(
            [vec![number as u8], if is_map { sorted_fields(content, 1).concat() } else { content.to_vec() }].concat(),
        );
    }
    fields.sort();
    fields
}

fn with_cache(bytes: u64) -> Documents {
    Documents::new(bytes, Duration::MAX, &BuildPool::new(), Budget::new(usize::MAX))
}

/// Returns APIs whose names and IDs conflict: by group, nested schema, status, shared schema and length.
fn conflicting_api(random: &mut Rng) -> Arc<Api> {
    let long = format!("{}.{}.io", "x".repeat(60), "y".repeat(random.usize(20..23)));
    let (group, kind, version) = match random.u8(..8) {
        0 => ("object.io", "Me", "ta"),
        1 => ("core.io", "Secret", "v1"),
        2 => ("a.b.io", "Ant", "v1-spec"),
        _ => (["a.b.io", "a-b.io", &long][random.usize(..3)], ["Ant", "AntStatus"][random.usize(..2)], "v1"),
    };
    let root = json!({"type": "object", "properties": {"spec": random_schema(random, 2)}});
    let schema = Some(compact_schema(root).unwrap());
    let has_scale = random.bool();
    let version = Version { name: version.into(), has_status: true, has_scale, schema, ..Version::default() };
    api(group, kind, true, vec![version])
}

#[tokio::test]
async fn spliced_bundles_equal_unspliced_ones_despite_name_conflicts() {
    let documents = with_cache(64 << 20);
    let mut random = Rng::with_seed(13);
    let base =
        BaseApis::new(Arc::new(BUILTINS.retain(|_, plural| plural == "secrets")), KCP_APIS.iter().skip(13).cloned());
    let pool: Vec<_> =
        (0..24).map(|number| if number < 8 { random_api(&mut random) } else { conflicting_api(&mut random) }).collect();
    for round in 0..40 {
        let mut builder = ApiSetBuilder::new(base.clone());
        for api in random.choose_multiple(&pool, round % 20 / 2) {
            let _ = builder.add(api);
        }
        let set = builder.build();
        let some_kinds =
            kinds(&set).into_iter().filter(|_| round % 2 == 1 && random.bool()).map(|kind| kind.name.to_owned());
        let patch = [PatchType::Merge, PatchType::Apply, PatchType::Json][round % 3];
        let open = [OpenObjects::All, OpenObjects::Preserving][round / 2 % 2];
        let style = Style { patch, naming: [Naming::Long, Naming::Short][round / 20], open };
        let filter = Filter { kinds: some_kinds.collect(), ..Filter::default() };
        let bundle = Document::Bundle(BundleOptions { filter, style, ..BundleOptions::default() }.into());
        let plain: Value = serde_json::from_slice(&json::to_vec(&build_unspliced(&set, &bundle))).unwrap();
        let spliced: Value = serde_json::from_slice(&rendered(&documents, &set, &bundle, Format::Json).await).unwrap();
        assert!(spliced == plain, "round {round}");
        if round % 4 < 2 {
            let yaml = String::from_utf8(rendered(&documents, &set, &bundle, Format::Yaml).await).unwrap();
            let parsed: Value = crate::util::text::from_yaml(&yaml).ok().unwrap();
            assert!(json::to_vec(&parsed) == json::to_vec(&plain), "round {round} as YAML");
        }
    }
}

#[tokio::test]
async fn streamed_documents_have_the_bytes_of_pinned_ones() {
    let large_cache = with_cache(64 << 20);
    let mut random = Rng::with_seed(14);
    for cache_size in [0, 100_000] {
        let small_cache = with_cache(cache_size);
        let set = random_set(&mut random);
        let bundle = Document::Bundle(Box::default());
        for (document, format) in
            [(&Document::V2, Format::Json), (&Document::V2, Format::Protobuf), (&bundle, Format::Json)]
        {
            assert!(
                rendered(&small_cache, &set, document, format).await
                    == rendered(&large_cache, &set, document, format).await
            );
        }
    }
}

#[tokio::test]
async fn spliced_documents_equal_unspliced_ones() {
    let documents = with_cache(8 << 20);
    let mut random = Rng::with_seed(11);
    for _ in 0..12 {
        let set = random_set(&mut random);
        let others = [Document::V2, Document::Kustomize, Document::AllJsonSchemas];
        for document in v3_keys(&set).into_iter().map(Document::V3).chain(others) {
            let spliced: Value =
                serde_json::from_slice(&rendered(&documents, &set, &document, Format::Json).await).unwrap();
            assert!(json::to_vec(&spliced) == json::to_vec(&build_unspliced(&set, &document)), "{document:?}");
        }
        let crds = Document::Crds(Filter::default());
        let stream = String::from_utf8(rendered(&documents, &set, &crds, Format::Yaml).await).unwrap();
        let items: Vec<Value> = serde_saphyr::from_multiple(&stream).unwrap();
        assert!(json::to_vec(&items) == json::to_vec(&build_unspliced(&set, &crds)["items"]));
        let mut plain = Vec::new();
        protobuf::v2::document(&build_unspliced(&set, &Document::V2).into(), &mut plain);
        assert!(
            sorted_fields(&rendered(&documents, &set, &Document::V2, Format::Protobuf).await, 0)
                == sorted_fields(&plain, 0)
        );
    }
}

#[test]
fn an_api_recovered_from_its_v3_document_is_published_as_the_original() {
    let mut random = Rng::with_seed(12);
    let builtins = Arc::new(BUILTINS.retain(|_, _| false));
    for api in (0..60).map(|_| random_api(&mut random)).filter(|api| !api.group.is_empty()) {
        let api = api.with(|api| api.versions.truncate(1));
        let Some(version) = api.versions.first() else { continue };
        let original = ApiSet::of(builtins.clone(), std::slice::from_ref(&api));
        let document = Document::V3(format!("apis/{}/v1", api.group));
        let shapes = RecoveredSchemas::read(&json::to_vec(&build_unspliced(&original, &document))).unwrap().unwrap();
        let resources = api.resources(version);
        let recovered = ApiSet::of(
            builtins.clone(),
            &[shapes.api(&api.group, "v1", &resources[0], &names_of(&resources)).unwrap().intern()],
        );
        assert!(build_unspliced(&recovered, &document) == build_unspliced(&original, &document));
        let v2 = |set: &ApiSet| compile::custom_v2([&*set.own[0]], Dialect::V2, &builtins).definitions;
        assert!(v2(&recovered) == v2(&original));
    }
}
