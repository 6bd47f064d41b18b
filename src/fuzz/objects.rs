use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::manifests::outline::{self, Outline};
use crate::manifests::parse::{self, Found, Manifest};
use crate::manifests::tree;
use crate::model::embedded::BUILTINS;
use crate::schema::validation::{self, Validator, Verdict};

/// With as deep a stack as `validate` has.
static THREAD: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).stack_size(256 << 20).build().unwrap());

/// Objects for `validate`. The definitions among them count, so their patterns and rules run too.
pub fn objects(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    THREAD.install(|| {
        let mut apis = Vec::new();
        for_each_manifest(text, |_, manifest| apis.extend(tree::api_of(&manifest)));
        let judge = Validator::new(apis, Box::new(|| BUILTINS.clone()));
        for_each_manifest(text, |line, manifest| {
            let Ok(mut object) = validation::parse(manifest.json, &mut false) else { return };
            let Verdict::Judged(findings) = judge.judge(&mut object) else { return };
            let outline = Outline::of(manifest.written);
            for fault in findings.faults {
                assert!(outline.line_of(line, &fault.path) > 0 && !fault.cause.is_empty());
            }
        });
    });
}

fn for_each_manifest(text: &str, mut visit: impl FnMut(usize, Manifest)) {
    let visit = &mut |line, found: Found| found.map(|manifest| visit(line, manifest)).unwrap_or_default();
    if parse::is_json(text) {
        return parse::json(text, visit);
    }
    outline::for_each_as_kubectl_reads(text, &mut |_, _| {}, |written, first_line| {
        parse::yaml_document(written, first_line, visit);
    });
}
