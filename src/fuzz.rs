//! What the fuzzers in `fuzz/` run. Each panics if its input breaks a rule.
#![allow(clippy::unwrap_used, reason = "a panic is how a finding is reported")]

use std::sync::{Arc, LazyLock};

use http::{HeaderName, HeaderValue, Request};
use serde_json::Value;

use crate::auth::{Caller, Peer};
use crate::catalog::Rules;
use crate::catalog::object::{Body, Kind};
use crate::catalog::read::Reader;
use crate::documents::{Document, whole};
use crate::embedded::BUILTINS;
use crate::gateway::address::Address;
use crate::gateway::negotiate;
use crate::gateway::route::Route;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;

use crate::headers::{self, Hop};
use crate::openapi::json::Object;
use crate::openapi::{protobuf, schema};
use crate::sources::manifests::documents;

/// A path on the first line, and a header on each further one.
pub fn request(data: &[u8]) {
    let mut lines = data.split(|byte| *byte == b'\n');
    let Ok(request) = Request::get(lines.next().unwrap_or_default()).body(()) else { return };
    let (mut head, ()) = request.into_parts();
    for line in lines {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':').unwrap_or(0));
        let Ok(name) = HeaderName::from_bytes(name) else { continue };
        let Some(Ok(value)) = value.get(1..).map(HeaderValue::from_bytes) else { continue };
        head.headers.append(name, value);
    }
    if let Ok(address) = Address::parse(&head.uri, "/k8s") {
        assert!(head.uri.path().ends_with(address.raw_rest) && !address.rest.split('/').any(|segment| segment == ".."));
        if let Route::Document(Ok(document)) = Route::of(&address, &head.method) {
            let _ = negotiate::choose(&document, &head.headers);
        }
    }
    let peer = Peer { hop: Hop { address: [127, 0, 0, 1].into(), tls: false, is_trusted: true }, proof: None };
    let caller = Caller::identify(&peer, &head.headers);
    caller.set_remote_headers(&mut head.headers);
    let _ = (negotiate::accepts_gzip(&head.headers), caller.credentials(&head.headers));
    let upgrade = headers::requested_upgrade(&head.headers);
    headers::remove_hop_by_hop(&mut head.headers, upgrade);
    peer.hop.record(&mut head.headers, None);
    assert!(
        headers::laps(&head.headers) > 0 && !head.headers.keys().any(|name| name.as_str().starts_with("x-remote-"))
    );
}

/// A manifest file. Whatever is accepted as a CRD must give documents with no dangling reference.
pub fn manifest(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    let split = if text.starts_with('{') { documents::json } else { documents::yaml };
    let reader = Reader::new(Rules::Manifests);
    split(text, &mut |_, found| {
        let Ok(manifest) = found else { return };
        let Some(kind) = Kind::of(manifest.api_version.split_once('/').unwrap_or_default().0, manifest.kind) else {
            return;
        };
        if let Ok(Ok(Some(object))) = reader.read(kind, manifest.json).map(|reading| reading.object)
            && let Body::Definition { api, .. } = &object.body
        {
            publish(&ApiSet::of(BARE.clone(), std::slice::from_ref(api)));
        }
    });
}

static BARE: LazyLock<Arc<Builtins>> = LazyLock::new(|| Arc::new(BUILTINS.retain(|_, _| false)));

fn publish(set: &ApiSet) {
    let v2 = Value::from(whole(set, &Document::V2));
    protobuf::encode(&v2, protobuf::v2::document);
    let bundle = Value::from(whole(set, &Document::Bundle(Box::default())));
    for (document, schemas) in [(&v2, &v2["definitions"]), (&bundle, &bundle["components"]["schemas"])] {
        let resolves = &mut |node: &mut Object| {
            let target = node.get("$ref").and_then(Value::as_str);
            assert!(target.is_none_or(|target| document.pointer(&target[1..]).is_some()), "{target:?} leads nowhere");
        };
        for root in schema::objects(schemas.clone().as_object_mut().unwrap().values_mut()) {
            schema::walk(root, resolves);
        }
    }
    for kind in crate::documents::kinds(set) {
        assert!(whole(set, &Document::JsonSchema((&kind).into())).contains_key("properties"));
        assert!(whole(set, &Document::ReferencePage((&kind).into())).contains_key("example"));
    }
}

/// The fuzzers start from these, and each input that has broken a rule joins them.
#[test]
fn the_kept_inputs_break_no_rule() {
    for (name, check) in [("request", request as fn(&[u8])), ("manifest", manifest)] {
        for input in std::fs::read_dir(format!("{}/fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            check(&std::fs::read(input.unwrap().path()).unwrap());
        }
    }
}
