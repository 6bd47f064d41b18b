//! The options that a user can set for a bundle.

use std::str::FromStr;

use anyhow::bail;

use super::kinds::Filter;

const MAX_TITLE_LEN: usize = 200;
const MAX_SERVER_LEN: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BundleOptions {
    pub filter: Filter,
    pub style: Style,
    pub title: Option<Title>,
    pub server: Option<ServerUrl>,
}

/// The choices that change a kind's own paths and schemas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    pub patch: PatchType,
    pub naming: Naming,
    pub open: OpenObjects,
}

impl Style {
    /// The choices that change schemas, for a cache key.
    pub fn of_schemas(self) -> [u8; 2] {
        [self.naming as u8, self.open as u8]
    }
}

/// Which objects with declared fields also accept others.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum OpenObjects {
    /// So that an SDK keeps the fields of a newer schema
    #[default]
    All,
    /// Only those that preserve unknown fields, which gives TypeScript exact types
    Preserving,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum PatchType {
    #[default]
    Merge,
    Apply,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Naming {
    /// Each has its group and version, so it stays as other APIs come and go
    #[default]
    Long,
    /// Certificate and listCertificates, with plain maps and a constant kind
    Short,
}

/// Validated, because generators derive the package name from it and copy it into comments.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Title(String);

impl Title {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Title {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        if text.trim().is_empty() || text.chars().count() > MAX_TITLE_LEN || text.contains(char::is_control) {
            bail!("a title must be one line of 1 to {MAX_TITLE_LEN} characters");
        }
        Ok(Self(text.to_owned()))
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct ServerUrl(String);

impl FromStr for ServerUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // Braces would start a server variable, and generators copy the URL into string literals.
        let is_plain = |letter: char| letter.is_ascii_graphic() && !"{}\"'`\\<>?#$".contains(letter);
        let is_url = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https")) || text.starts_with('/');
        if text.len() > MAX_SERVER_LEN || !text.chars().all(is_plain) || !text.parse().is_ok_and(is_url) {
            bail!("a server must be an http or https URL, or a path, with no query, quotes or braces");
        }
        // Clients append paths that start with a slash.
        let trimmed = text.trim_end_matches('/');
        Ok(Self(if trimmed.is_empty() { "/" } else { trimmed }.to_owned()))
    }
}
