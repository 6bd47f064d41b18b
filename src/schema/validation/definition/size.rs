//! Checks whether a definition fits in a request, in etcd, and in the annotation that `kubectl apply` writes.

use serde_json::Value;

use crate::schema::MAX_REQUEST_BYTES;
use crate::schema::structural::FieldCursor;
use crate::schema::validation::{Finding, Findings};

/// etcd's default.
const MAX_STORED_BYTES: usize = 1536 << 10;
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// The annotation's key, and the newline and the empty `annotations` that kubectl adds.
const ANNOTATION_OVERHEAD: usize = 66;

pub fn check(definition: &Value, findings: &mut Findings) {
    let json = definition.to_string();
    // Go writes each of these as six characters.
    let size = json.len() + 5 * json.bytes().filter(|byte| b"<>&".contains(byte)).count();
    let cause = if size > MAX_REQUEST_BYTES {
        return findings.error(&FieldCursor::Root, format!("has {size} bytes as JSON, and a request can have 3 MiB"));
    } else if size > MAX_STORED_BYTES {
        format!("has {size} bytes as JSON, and etcd by default stores at most 1.5 MiB")
    } else if size + ANNOTATION_OVERHEAD > MAX_ANNOTATION_BYTES {
        format!("has {size} bytes as JSON, and `kubectl apply` needs --server-side from 256 KiB on")
    } else {
        return;
    };
    findings.notes.push(Finding::new(FieldCursor::Root.path(), cause));
}
