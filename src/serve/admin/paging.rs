//! Cuts the status API's lists into pages.

use crate::model::status::Status;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

pub fn page_size(limit: Option<&str>) -> Result<usize, Status> {
    match limit.map(str::parse) {
        None => Ok(DEFAULT_PAGE_SIZE),
        Some(Ok(limit @ 1..=MAX_PAGE_SIZE)) => Ok(limit),
        Some(_) => Err(Status::bad_request(format!("limit must be a number from 1 to {MAX_PAGE_SIZE}"))),
    }
}

/// `found` has one more than a page if the list goes on. Returns the `continue` token for that.
pub fn cut<T>(found: &mut Vec<T>, size: usize, token: impl FnOnce(&T) -> String) -> Option<String> {
    let has_more = found.len() > size;
    found.truncate(size);
    if has_more { found.last().map(token) } else { None }
}
