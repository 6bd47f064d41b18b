//! Formats the workflow commands with which GitHub Actions annotates a pull request.

use crate::util::text::one_line;

/// `level` is `error`, `warning` or `notice`. `place` is a file and a line.
pub fn annotation(level: &str, place: Option<(&str, usize)>, message: &str) -> String {
    let escape = |text: &str| one_line(text).replace('%', "%25");
    let properties = place.filter(|(file, _)| *file != "-").map(|(file, line)| {
        let file = escape(file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        format!(" file={file},line={line}")
    });
    format!("::{level}{}::{}\n", properties.unwrap_or_default(), escape(message))
}
