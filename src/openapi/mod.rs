//! Kubernetes' dialect of OpenAPI, as plain functions over JSON values.
//!
//! Everything is first written as v3; v2 and the protobuf encodings are derived from that.

pub mod common;
pub mod field_path;
pub mod json;
pub mod merge;
pub mod names;
pub mod normalise;
pub mod operations;
pub mod protobuf;
pub mod publish;
pub mod schema;
pub mod structural;
pub mod v2;
