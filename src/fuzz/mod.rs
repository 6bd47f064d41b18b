//! What the fuzzers in `fuzz/` run. Each panics if its input breaks a rule.
#![allow(clippy::unwrap_used, reason = "a panic is how a finding is reported")]

mod manifest;
mod merged;
mod objects;
mod request;

pub use self::manifest::manifest;
pub use self::merged::merged;
pub use self::objects::objects;
pub use self::request::request;

/// The fuzzers start from these, and each input that has broken a rule joins them.
#[test]
fn the_kept_inputs_break_no_rule() {
    for (name, check) in
        [("request", request as fn(&[u8])), ("manifest", manifest), ("merged", merged), ("objects", objects)]
    {
        for input in std::fs::read_dir(format!("{}/fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            check(&std::fs::read(input.unwrap().path()).unwrap());
        }
    }
}
