//! The token file, with lines of `token,workspace[,workspace...]`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::model::digest::Digest;
use crate::model::path::{self, WILDCARD};
use crate::model::status::Status;
use crate::util::reload::{Reloading, reloading};
use crate::util::text;

/// Keyed by the token's hash, so that lookup timing reveals nothing about any token.
#[derive(Debug, Default)]
pub struct Tokens(HashMap<Digest, Vec<String>>);

impl Tokens {
    pub fn load(file: PathBuf) -> anyhow::Result<Reloading<Self>> {
        let files = vec![file.clone()];
        reloading(move || files.clone(), move || Self::read_valid_lines(&file))
    }

    fn read_valid_lines(file: &Path) -> anyhow::Result<Self> {
        let (tokens, errors) = Self::read(file)?;
        ensure!(!tokens.0.is_empty() || errors.is_empty(), "{}", errors[0]);
        for error in &errors {
            tracing::warn!("{error}; the line is ignored");
        }
        Ok(tokens)
    }

    /// Also returns an error message for each invalid line.
    pub fn read(file: &Path) -> anyhow::Result<(Self, Vec<String>)> {
        let text = text::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let (tokens, errors) = Self::parse(&text);
        Ok((tokens, errors.iter().map(|error| format!("{}:{error}", file.display())).collect()))
    }

    /// Skips invalid lines, so that a typo cannot block a revocation. Errors omit the line, to hide its token.
    fn parse(text: &str) -> (Self, Vec<String>) {
        let mut tokens = Self::default();
        let mut errors = Vec::new();
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#')) {
            // Spreadsheets quote fields, and pad short rows with commas.
            let mut fields = line.split(',').map(|field| field.trim().trim_matches('"').trim());
            let token = fields.next().unwrap_or_default();
            let scopes: Vec<String> = fields.filter(|field| !field.is_empty()).map(str::to_owned).collect();
            let is_scope =
                |scope: &String| scope == WILDCARD || path::is_path(scope.strip_suffix(":*").unwrap_or(scope));
            if token.is_empty() && scopes.is_empty() {
                continue;
            }
            if token.is_empty() || scopes.is_empty() {
                errors.push(format!("{}: expected `token,workspace[,workspace...]`, with commas", index + 1));
            } else if let Some(field) = scopes.iter().position(|scope| !is_scope(scope)) {
                errors.push(format!("{}: field {} is not a workspace path, `<path>:*` or `*`", index + 1, field + 2));
            } else {
                tokens.0.entry(Digest::of_bytes(token.as_bytes())).or_default().extend(scopes);
            }
        }
        (tokens, errors)
    }

    /// `names` are the names of one workspace, such as its path and its cluster name.
    pub fn check(&self, token: Option<&[u8]>, names: &[&str]) -> Result<(), Status> {
        let scopes = token.and_then(|token| self.0.get(&Digest::of_bytes(token))).ok_or_else(Status::unauthorized)?;
        let covers = |scope: &String, name: &str| {
            scope.strip_suffix('*').map_or(scope == name, |parent| name.starts_with(parent))
        };
        let is_allowed = scopes.iter().any(|scope| names.iter().any(|name| covers(scope, name)));
        if is_allowed { Ok(()) } else { Err(Status::forbidden_workspace()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(tokens: &Tokens, token: &str, workspace: &str) -> u16 {
        tokens.check(Some(token.as_bytes()), &[workspace]).map_or_else(|status| status.code.as_u16(), |()| 200)
    }

    #[test]
    fn wildcard_matches_only_descendants() {
        let (tokens, errors) = Tokens::parse("# tenants\r\n\"a\", root:org:* ,,\r\n,,\r\nall,*\r\n");
        assert!(errors.is_empty(), "{errors:?}");
        let codes =
            ["root:org:team:x", "root:org", "root:organic:x", "*"].map(|workspace| code(&tokens, "a", workspace));
        assert_eq!(codes, [200, 403, 403, 403]);
        assert_eq!([code(&tokens, "all", "*"), code(&tokens, "b", "root")], [200, 401]);
    }

    #[test]
    fn a_bad_line_is_named_by_number_and_never_quoted() {
        let (tokens, errors) = Tokens::parse("good,root\nsecret;root\nroot,SECRET\n");
        assert_eq!(code(&tokens, "good", "root"), 200);
        assert!(errors[0].starts_with("2: ") && errors[1].starts_with("3: field 2"), "{errors:?}");
        assert!(!errors.concat().to_lowercase().contains("secret"));
    }
}
