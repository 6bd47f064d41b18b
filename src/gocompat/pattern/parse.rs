//! The parser of Go's regular expressions. Code that needs a pattern's syntax works from its tokens.

/// Go's limit. It also applies to the product of nested repetitions.
const MAX_REPEATS: u32 = 1000;
const NAMED_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

pub struct SyntaxError(pub &'static str);

type Result<T> = std::result::Result<T, SyntaxError>;

pub struct Token<'a> {
    pub kind: TokenKind<'a>,
    /// The token as the pattern writes it.
    pub source: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind<'a> {
    /// A character that matches itself, escaped or not.
    Char(char),
    /// The text between `\Q` and `\E`.
    Quoted(&'a str),
    /// `.`, `|`, `)`, or the `-` of a range.
    Operator,
    /// `^`, `$`, `\A`, `\z`, `\b` or `\B`.
    Assertion,
    Repetition,
    /// `(`, `(?P<name>` or `(?flags:`, with the flags.
    OpenGroup(&'a str),
    /// `(?flags)`, with the flags.
    SetFlags(&'a str),
    /// `[` or `[^`.
    OpenClass,
    CloseClass,
    /// `\d`, `\s`, `\w` or their negations, with the letter.
    PerlClass(char),
    /// Such as `\pL` or `\P{Greek}`.
    UnicodeClass {
        name: &'a str,
        is_negated: bool,
    },
    /// Such as `[:alpha:]`.
    NamedClass,
}

/// Checks all of the syntax, but not whether a Unicode class exists.
pub fn parse(pattern: &str) -> Result<Vec<Token<'_>>> {
    let mut parser = Parser { rest: pattern, token_start: pattern, ..Parser::default() };
    while let Some(character) = parser.next() {
        parser.token(character)?;
    }
    if parser.outer_repeats.is_empty() { Ok(parser.tokens) } else { Err(SyntaxError("a `(` is not closed")) }
}

/// What a repetition operator would apply to.
#[derive(Clone, Copy, Default)]
enum Operand {
    #[default]
    None,
    /// With the highest repeat count inside it.
    Item(u32),
    Repetition,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    token_start: &'a str,
    tokens: Vec<Token<'a>>,
    operand: Operand,
    /// The highest repeat count so far in the innermost open group.
    repeats: u32,
    /// The same for each group around it.
    outer_repeats: Vec<u32>,
    /// No `:]` is left. Searching for one again at each `[:` would take quadratic time.
    is_past_named_classes: bool,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        self.take(self.rest.chars().next()?.len_utf8())?.chars().next()
    }

    fn take(&mut self, len: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(len)?;
        Some(taken)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    /// Makes a token of all that was read since the last one.
    fn push(&mut self, kind: TokenKind<'a>) {
        let source = &self.token_start[..self.token_start.len() - self.rest.len()];
        self.tokens.push(Token { kind, source });
        self.token_start = self.rest;
    }

    fn token(&mut self, first: char) -> Result<()> {
        let (kind, operand) = match first {
            '(' => (self.open_group()?, Operand::None),
            ')' => (TokenKind::Operator, self.close_group()?),
            '|' => (TokenKind::Operator, Operand::None),
            '*' | '+' | '?' => (self.repetition(1)?, Operand::Repetition),
            '{' if let Some(count) = self.repeat_count()? => (self.repetition(count)?, Operand::Repetition),
            '[' => (self.class()?, Operand::Item(1)),
            '\\' => match self.escape()? {
                empty @ TokenKind::Quoted("") => (empty, self.operand),
                kind => (kind, Operand::Item(1)),
            },
            '^' | '$' => (TokenKind::Assertion, Operand::Item(1)),
            '.' => (TokenKind::Operator, Operand::Item(1)),
            _ => (TokenKind::Char(first), Operand::Item(1)),
        };
        self.push(kind);
        self.operand = operand;
        Ok(())
    }

    fn open_group(&mut self) -> Result<TokenKind<'a>> {
        const UNKNOWN: SyntaxError = SyntaxError("Go has no such `(?`, and no look-around");
        let mut flags = "";
        if self.skip("?P<") || self.skip("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            self.until(">").filter(is_name).ok_or(UNKNOWN)?;
        } else if self.skip("?") {
            flags = self.rest.find(|flag| !"imsU-".contains(flag)).and_then(|len| self.take(len)).ok_or(UNKNOWN)?;
            match self.next() {
                Some(')') => return Ok(TokenKind::SetFlags(flags)),
                Some(':') => {}
                _ => return Err(UNKNOWN),
            }
        }
        self.outer_repeats.push(self.repeats);
        self.repeats = 1;
        Ok(TokenKind::OpenGroup(flags))
    }

    fn close_group(&mut self) -> Result<Operand> {
        let inner = self.repeats;
        self.repeats = inner.max(self.outer_repeats.pop().ok_or(SyntaxError("a `)` has no `(`"))?);
        Ok(Operand::Item(inner))
    }

    /// Reads the rest of `{min,max}` and returns its higher count. `None` if the `{` is an ordinary character.
    fn repeat_count(&mut self) -> Result<Option<u32>> {
        let len = self.rest.find(|next: char| !next.is_ascii_digit() && next != ',').unwrap_or(0);
        let (counts, after) = self.rest.split_at(len);
        let (min, max) = counts.split_once(',').unwrap_or((counts, counts));
        let max = if max.is_empty() { min } else { max };
        let is_number = |digits: &str| digits == "0" || !(digits.is_empty() || digits.starts_with(['0', ',']));
        if !after.starts_with('}') || !is_number(min) || !is_number(max) || max.contains(',') {
            return Ok(None);
        }
        let [min, max] = [min, max].map(|digits| digits.parse().unwrap_or(u32::MAX));
        if min > max {
            return Err(SyntaxError("a repetition's minimum is above its maximum"));
        }
        self.rest = &after[1..];
        Ok(Some(max))
    }

    fn repetition(&mut self, count: u32) -> Result<TokenKind<'a>> {
        let total = match self.operand {
            Operand::None => return Err(SyntaxError("there is nothing to repeat")),
            Operand::Repetition => return Err(SyntaxError("a repetition is repeated")),
            Operand::Item(inner) => inner.saturating_mul(count),
        };
        if total > MAX_REPEATS {
            return Err(SyntaxError("something is repeated more than 1000 times"));
        }
        self.repeats = self.repeats.max(total);
        self.skip("?");
        Ok(TokenKind::Repetition)
    }

    /// Reads what follows a backslash outside a class.
    fn escape(&mut self) -> Result<TokenKind<'a>> {
        if self.skip("Q") {
            return Ok(TokenKind::Quoted(self.until("\\E").unwrap_or_else(|| std::mem::take(&mut self.rest))));
        }
        if ["A", "z", "b", "B"].into_iter().any(|assertion| self.skip(assertion)) {
            return Ok(TokenKind::Assertion);
        }
        self.escaped_class_or_char()
    }

    fn escaped_class_or_char(&mut self) -> Result<TokenKind<'a>> {
        if !self.rest.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']) {
            return self.escaped_char().map(TokenKind::Char);
        }
        let mut is_negated = match self.next() {
            Some(ch) if ch != 'p' && ch != 'P' => return Ok(TokenKind::PerlClass(ch)),
            ch => ch == Some('P'),
        };
        let name = if self.skip("{") {
            is_negated ^= self.skip("^");
            self.until("}").ok_or(SyntaxError("a `\\p{` is not closed"))?
        } else {
            self.take(1).ok_or(SyntaxError("`\\p` names no class"))?
        };
        Ok(TokenKind::UnicodeClass { name, is_negated })
    }

    fn escaped_char(&mut self) -> Result<char> {
        const UNKNOWN: SyntaxError = SyntaxError("Go has no such escape, and no back reference");
        let code_point = |digits: Option<&str>, radix| {
            let digits = digits.filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)));
            match u32::from_str_radix(digits.ok_or(UNKNOWN)?, radix).map_err(|_| UNKNOWN)? {
                // Go accepts surrogates, which match nothing. The unassigned code point below them stands in.
                0xd800..=0xdfff => Ok('\u{d7ff}'),
                code => char::from_u32(code).ok_or(UNKNOWN),
            }
        };
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            return code_point(self.take(octal_digits), 8);
        }
        match self.next().ok_or(SyntaxError("it ends in a backslash"))? {
            'x' if self.skip("{") => code_point(self.until("}"), 16),
            'x' => code_point(self.take(2), 16),
            'a' => Ok('\u{7}'),
            'f' => Ok('\u{c}'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\u{b}'),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => Ok(other),
            _ => Err(UNKNOWN),
        }
    }

    /// Pushes the tokens of a class, and returns the closing one. A `]` in first place is a member.
    fn class(&mut self) -> Result<TokenKind<'a>> {
        self.skip("^");
        self.push(TokenKind::OpenClass);
        self.class_member()?;
        while !self.skip("]") {
            self.class_member()?;
        }
        Ok(TokenKind::CloseClass)
    }

    fn class_member(&mut self) -> Result<()> {
        let first = if self.named_class()? {
            TokenKind::NamedClass
        } else if self.skip("\\") {
            self.escaped_class_or_char()?
        } else {
            TokenKind::Char(self.class_char()?)
        };
        self.push(first);
        if let TokenKind::Char(low) = first
            && !self.rest.starts_with("-]")
            && self.skip("-")
        {
            self.push(TokenKind::Operator);
            let high = self.class_char()?;
            if high < low {
                return Err(SyntaxError("a range ends below its start"));
            }
            self.push(TokenKind::Char(high));
        }
        Ok(())
    }

    /// Reads a class such as `[:alpha:]`, if one is next.
    fn named_class(&mut self) -> Result<bool> {
        let Some(named) = self.rest.strip_prefix("[:").filter(|_| !self.is_past_named_classes) else {
            return Ok(false);
        };
        match named.split_once(":]") {
            Some((name, rest)) if NAMED_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) => self.rest = rest,
            Some(_) => return Err(SyntaxError("there is no such named class")),
            None => self.is_past_named_classes = true,
        }
        Ok(!self.is_past_named_classes)
    }

    fn class_char(&mut self) -> Result<char> {
        match self.next().ok_or(SyntaxError("a `[` is not closed"))? {
            '\\' => self.escaped_char(),
            character => Ok(character),
        }
    }
}
