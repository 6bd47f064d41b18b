//! Go's regular expressions, each compiled once and only if it is used.

mod parse;
mod translate;

use std::sync::{Arc, LazyLock, OnceLock};

use moka::sync::Cache;
use regex::{Regex, RegexBuilder};

use self::parse::parse;
pub use self::translate::{is_portable, to_ecmascript};

const MAX_PROGRAM_BYTES: usize = 64 << 20;
/// The cache needs a limit, because a CEL rule can take its pattern from the object.
const MAX_CACHED: u64 = 1024;

#[derive(Clone, Debug, thiserror::Error)]
pub enum PatternError {
    #[error("it is not a regular expression of Go: {0}")]
    Invalid(String),
    #[error("it is too large to compile")]
    TooLarge,
}

/// Says why Go refuses a pattern that is unbalanced, has a reversed range, or uses lookaround or a backreference. Such a
/// pattern stops its API from being published. Other errors, such as `a{1001}`, do not: only `check` reports those.
/// It compiles nothing, so it can run on every load.
pub fn syntax_error(pattern: &str) -> Option<String> {
    use regex_syntax::ast::ErrorKind::*;
    let error = parse(pattern).err()?;
    let rust_error = regex_syntax::ast::parse::Parser::new().parse(pattern).err()?;
    let is_unbalanced = matches!(rust_error.kind(), GroupUnclosed | GroupUnopened | ClassUnclosed | RepetitionMissing);
    let is_reversed = matches!(rust_error.kind(), ClassRangeInvalid | RepetitionCountInvalid);
    let is_broken =
        is_unbalanced || is_reversed || matches!(rust_error.kind(), UnsupportedLookAround | UnsupportedBackreference);
    is_broken.then(|| PatternError::Invalid(error.0.into()).to_string())
}

type Compiled = Result<Arc<Regex>, PatternError>;

pub struct Pattern {
    source: String,
    compiled: OnceLock<Compiled>,
}

impl std::fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?}", self.source)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Pattern {
    pub fn new(source: &str) -> Self {
        Self { source: source.to_owned(), compiled: OnceLock::new() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn regex(&self) -> Result<&Regex, &PatternError> {
        static SHARED: LazyLock<Cache<String, Compiled>> = LazyLock::new(|| Cache::new(MAX_CACHED));
        self.compiled.get_or_init(|| SHARED.get_with_by_ref(&self.source, || self.compile())).as_deref()
    }

    /// Parses the pattern without compiling it. Equivalent forms such as `\d` and `[0-9]` give equal results.
    pub fn to_hir(&self) -> Result<regex_syntax::hir::Hir, PatternError> {
        regex_syntax::ParserBuilder::new().nest_limit(1000).build().parse(&self.translated()?).map_err(|error| {
            PatternError::Invalid(match error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                other => other.to_string(),
            })
        })
    }

    fn translated(&self) -> Result<String, PatternError> {
        Ok(translate::to_rust(&parse(&self.source).map_err(|error| PatternError::Invalid(error.0.into()))?))
    }

    fn compile(&self) -> Compiled {
        match RegexBuilder::new(&self.translated()?).nest_limit(1000).size_limit(MAX_PROGRAM_BYTES).build() {
            Ok(regex) => Ok(regex.into()),
            Err(_) => Err(self.to_hir().err().unwrap_or(PatternError::TooLarge)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_go() {
        for (pattern, matched, unmatched) in [
            (r"^\d+$", "12", "١٢"),
            (r"^\w+$", "a_1", "é"),
            (r"^\s$", "\t", "\u{b}"),
            (r"a\b", "aé", "ab"),
            (r"^\Q(a.\E$", "(a.", "(ab"),
            (r"^[[]$", "[", "]"),
            (r"^<([^[]*)]>]$", "<a]>]", "<[]>]"),
            (r"^[^\x{d800}-\x{dfff}]$", "a", "ab"),
            (r"^[[:a]$", ":", "b"),
            (r"^[]a]$", "]", "b"),
            (r"^[\w-.]+$", "a-.", "/"),
            (r"^[a&&b~~c]$", "&", "d"),
            (r"^[+--]$", ",", "."),
            (r"^{a}a{,2}$", "{a}a{,2}", "{a}aa"),
            (r"^\101\x41\x{41}\<\ $", "AAA< ", "AAA "),
            (r"^[[:^alpha:]\p{^L}]\pL$", "1é", "aé"),
            (r"^(?i)a(?P<n>b)(?<n>c)$", "ABC", "ABC\n"),
            (r"^a{2}?(?:b|)\z", "aa", "a"),
        ] {
            let pattern = Pattern::new(pattern);
            let regex = pattern.regex().unwrap();
            assert!(regex.is_match(matched) && !regex.is_match(unmatched), "{pattern:?}");
        }
    }

    #[test]
    fn patterns_that_go_refuses_are_invalid() {
        let refused = r"(?!a) (?<=a) (?x)a \1 \e \Z \u0041 a** a*+ *a (|*) a{1001} (a{100}){100} a{2,1} [b-a] [a (a a) [a-\d] [[:nope:]] \p{Nope} \";
        for pattern in refused.split(' ') {
            assert!(matches!(Pattern::new(pattern).regex(), Err(PatternError::Invalid(_))), "{pattern}");
        }
    }
}
