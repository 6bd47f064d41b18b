//! What an object's controller has said of it.

use serde::Deserialize;

use crate::model::discovery::null_as_default;
use crate::text;

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "null_as_default")] Vec<Condition>);

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
}

impl Conditions {
    pub fn is_true(&self, wanted: &str) -> bool {
        self.0.iter().any(|condition| condition.r#type == wanted && condition.status == "True")
    }

    /// The reason and message of the first of `types` that is false.
    pub fn first_failure(&self, types: &[&str]) -> Option<String> {
        let failed =
            |wanted: &&str| self.0.iter().find(|condition| condition.r#type == *wanted && condition.status == "False");
        let condition = types.iter().find_map(failed)?;
        let reason = text::excerpt(condition.reason.as_ref().unwrap_or(&condition.r#type));
        Some(match &condition.message {
            Some(message) => format!("{reason}: {}", text::excerpt(message)),
            None => reason,
        })
    }
}
