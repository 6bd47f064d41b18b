//! Where a merged list goes on. Its endpoints are read one after the other.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::versions::{self, EndpointId, Versions};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Continuation {
    /// As the first page fixed them.
    pub versions: Versions,
    /// The endpoints that have objects left, in order.
    pub unread: VecDeque<EndpointId>,
    /// The first of those's own token, if it has been read in part.
    pub token: Option<String>,
}

impl Continuation {
    /// `None` unless `text` continues a list of exactly these endpoints.
    pub fn parse(text: &str, endpoints: &[EndpointId]) -> Option<Self> {
        let continuation: Self = versions::decode(text)?;
        let unread = &continuation.unread;
        let is_valid = (1..=endpoints.len()).contains(&unread.len())
            && unread.iter().all(|endpoint| endpoints.contains(endpoint))
            && continuation.versions.covers_exactly(endpoints);
        is_valid.then_some(continuation)
    }

    /// `None` if nothing is left.
    pub fn encode(&self) -> Option<String> {
        (!self.unread.is_empty()).then(|| versions::encode(self))
    }
}
