//! The explorer's static files, which `serve` serves and `export` writes. They contain no workspace data.
//!
//! Start reading at `web/ui/app.js`. The modules are not compiled, and their types are in JSDoc.

use html_escape::encode_quoted_attribute as escaped;
use include_dir::{Dir, include_dir};

static WEB: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/serve/explorer/web");
const PAGE: &str = include_str!("page.html");
const LANDING: &str = include_str!("landing.html");

/// A script or a style sheet, by its path below `/openapi/`.
pub fn file(path: &str) -> Option<&'static [u8]> {
    WEB.get_file(path).map(|file| file.contents())
}

pub fn files() -> impl Iterator<Item = (String, &'static [u8])> {
    let all = WEB.files().chain(WEB.dirs().flat_map(Dir::files));
    all.map(|file| (file.path().display().to_string(), file.contents()))
}

pub fn live_page() -> String {
    page("live", "API explorer")
}

/// The page of a static site, which has no server to send requests to.
pub fn site_page(title: &str) -> String {
    page("site", title)
}

fn page(mode: &str, title: &str) -> String {
    PAGE.replace("$MODE", mode).replace("$TITLE", &escaped(title))
}

/// With a prefix, links are absolute, because the browser's URL may or may not end in a slash.
pub fn landing_page(path_prefix: &str) -> String {
    let top = if path_prefix.is_empty() { "." } else { path_prefix };
    LANDING.replace("$TOP", &escaped(top))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn title_is_html_escaped() {
        let page = site_page("</title><b>\"$MODE");
        assert!(page.contains("<title>&lt;/title&gt;&lt;b&gt;&quot;$MODE</title>") && !page.contains("<b>"));
    }
}
