//! What an object's controller has said of it.

use serde::Deserialize;

use crate::model::discovery::null_as_default;
use crate::util::text;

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The reason and message of the first of `types` that is false.
    pub fn first_failure(&self, types: &[&str]) -> Option<String> {
        let failed =
            |wanted: &&str| self.0.iter().find(|condition| condition.r#type == *wanted && condition.status == "False");
        types.iter().find_map(failed).map(Condition::describe)
    }

    /// The first that is false or unknown, with its type.
    pub fn first_not_true(&self) -> Option<String> {
        let condition = self.0.iter().find(|condition| condition.status != "True")?;
        Some(format!("its condition {} is not true ({})", text::excerpt(&condition.r#type), condition.describe()))
    }
}

impl Condition {
    fn describe(&self) -> String {
        let reason = text::excerpt(self.reason.as_ref().unwrap_or(&self.r#type));
        match &self.message {
            Some(message) => format!("{reason}: {}", text::excerpt(message)),
            None => reason,
        }
    }
}
