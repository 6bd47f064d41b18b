use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::manifests::parse::{BooleanKeys, Item, Manifest, parse};
use crate::manifests::tree;
use crate::model::embedded::{self, Release, Server};
use crate::schema::validation::{Validator, Verdict};

/// With as deep a stack as `validate` has.
static THREAD: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).stack_size(256 << 20).build().unwrap());

/// Objects for `validate`. The definitions among them count, so their patterns and rules run too.
pub fn objects(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    THREAD.install(|| {
        let mut apis = Vec::new();
        for_each_manifest(text, |_, manifest| apis.extend(tree::api_of(&manifest)));
        let release = Release::newest();
        let mut previous = None;
        let judge = Validator::new(apis, Box::new(move || embedded::builtins(Server::Kubernetes, release)), release);
        for_each_manifest(text, |line, manifest| {
            let Ok(mut object) = manifest.value() else { return };
            // Each object is an update of the one before.
            let old = previous.replace(object.clone());
            let Verdict::Validated(findings) = judge.validate(&mut object, old) else { return };
            for fault in findings.errors {
                assert!(manifest.document.line_of(line, &fault.path) > 0 && !fault.cause.is_empty());
            }
        });
    });
}

fn for_each_manifest(text: &str, mut visit: impl FnMut(usize, Manifest)) {
    parse("-".as_ref(), text, 0, BooleanKeys::AsKubectl, &mut |line, item| {
        if let Item::Object(manifest) = item {
            visit(line, manifest);
        }
    });
}
