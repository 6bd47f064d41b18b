//! Rewrites Go's syntax as Rust's. They look alike, but differ in classes, escapes and what is a literal.

type Outcome<T> = Result<T, &'static str>;

/// Also of repetitions within each other, multiplied.
const MAX_REPEATS: u32 = 1000;
const NAMED_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

pub fn to_rust(pattern: &str) -> Outcome<String> {
    let mut translator = Translator { rest: pattern, output: String::new(), repeats: vec![1], last: Last::Nothing };
    while let Some(letter) = translator.next() {
        translator.translate(letter)?;
    }
    if translator.repeats.len() > 1 { Err("a `(` is not closed") } else { Ok(translator.output) }
}

/// What a repetition would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    /// With how often its innermost part is repeated already.
    Item(u32),
    Repetition,
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    /// For the whole and each open group, the most that anything in it is repeated.
    repeats: Vec<u32>,
    last: Last,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    fn item(&mut self, translated: &str) {
        self.output.push_str(translated);
        self.last = Last::Item(1);
    }

    fn translate(&mut self, letter: char) -> Outcome<()> {
        match letter {
            '(' => self.open_group()?,
            ')' => self.close_group()?,
            '|' => {
                self.output.push('|');
                self.last = Last::Nothing;
            }
            '*' | '+' | '?' => self.repeat(&letter.to_string(), 1)?,
            '{' if let Some((operator, times)) = self.counted_repetition()? => self.repeat(&operator, times)?,
            '[' => self.class()?,
            '\\' => self.escape()?,
            '^' | '$' | '.' => self.item(&letter.to_string()),
            _ => self.item(&literal(letter)),
        }
        Ok(())
    }

    fn open_group(&mut self) -> Outcome<()> {
        const UNKNOWN: &str = "Go has no such `(?`, and no look-around";
        self.last = Last::Nothing;
        let mut flags = "";
        if self.skip("?P<") || self.skip("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
            self.until(">").filter(is_name).ok_or(UNKNOWN)?;
        } else if self.skip("?") {
            let end = self.rest.find(|letter| !"imsU-".contains(letter)).ok_or(UNKNOWN)?;
            (flags, self.rest) = self.rest.split_at(end);
            if self.skip(")") {
                if !flags.is_empty() {
                    self.output += &format!("(?{flags})");
                }
                return Ok(());
            }
            if !self.skip(":") {
                return Err(UNKNOWN);
            }
        }
        self.output += &format!("(?{flags}:");
        self.repeats.push(1);
        Ok(())
    }

    fn close_group(&mut self) -> Outcome<()> {
        let inner = self.repeats.pop().unwrap_or(1);
        let outer = self.repeats.last_mut().ok_or("a `)` has no `(`")?;
        *outer = inner.max(*outer);
        self.output.push(')');
        self.last = Last::Item(inner);
        Ok(())
    }

    /// After a `{`. `None` if that is only a character.
    fn counted_repetition(&mut self) -> Outcome<Option<(String, u32)>> {
        let length = self.rest.find(|letter: char| !letter.is_ascii_digit() && letter != ',').unwrap_or(0);
        let (counts, after) = self.rest.split_at(length);
        let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
        let most = if most.is_empty() { least } else { most };
        let is_number = |digits: &str| digits == "0" || !(digits.is_empty() || digits.starts_with(['0', ',']));
        if !after.starts_with('}') || !is_number(least) || !is_number(most) || most.contains(',') {
            return Ok(None);
        }
        let [least, most] = [least, most].map(|digits| digits.parse().unwrap_or(u32::MAX));
        if least > most {
            return Err("a repetition's least count is above its most");
        }
        self.rest = &after[1..];
        Ok(Some((format!("{{{counts}}}"), most)))
    }

    fn repeat(&mut self, operator: &str, times: u32) -> Outcome<()> {
        let total = match self.last {
            Last::Nothing => return Err("there is nothing to repeat"),
            Last::Repetition => return Err("a repetition is repeated"),
            Last::Item(inner) => inner.saturating_mul(times),
        };
        if total > MAX_REPEATS {
            return Err("something is repeated more than 1000 times");
        }
        if let Some(most) = self.repeats.last_mut() {
            *most = total.max(*most);
        }
        self.output.push_str(operator);
        if self.skip("?") {
            self.output.push('?');
        }
        self.last = Last::Repetition;
        Ok(())
    }

    fn escape(&mut self) -> Outcome<()> {
        if self.skip("Q") {
            let quoted = self.until("\\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|letter| self.item(&literal(letter)));
            return Ok(());
        }
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        let translated = match assertions.into_iter().find(|(letter, _)| self.skip(letter)) {
            Some((_, assertion)) => assertion.to_owned(),
            None => match self.escaped_class()? {
                Some(class) => class,
                None => literal(self.escaped_letter()?),
            },
        };
        self.item(&translated);
        Ok(())
    }

    /// After a backslash. Go's `\d`, `\s` and `\w` are ASCII only.
    fn escaped_class(&mut self) -> Outcome<Option<String>> {
        let Some(letter) = self.rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter)) else {
            return Ok(None);
        };
        self.next();
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r\x20".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ if self.skip("{") => {
                is_negated ^= self.skip("^");
                format!(r"\p{{{}}}", self.until("}").ok_or("a `\\p{` is not closed")?)
            }
            _ => format!(r"\p{{{}}}", self.next().ok_or("`\\p` names no class")?),
        };
        Ok(Some(format!("[{}{members}]", if is_negated { "^" } else { "" })))
    }

    /// After a backslash.
    fn escaped_letter(&mut self) -> Outcome<char> {
        const UNKNOWN: &str = "Go has no such escape, and no back reference";
        let code = |digits: Option<&str>, radix| {
            let digits = digits.filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)));
            digits.and_then(|digits| char::from_u32(u32::from_str_radix(digits, radix).ok()?)).ok_or(UNKNOWN)
        };
        let octal_digits = self.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        if octal_digits > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal_digits);
            return code(Some(digits), 8);
        }
        match self.next().ok_or("it ends in a backslash")? {
            'x' if self.skip("{") => code(self.until("}"), 16),
            'x' => {
                let digits;
                (digits, self.rest) = self.rest.split_at_checked(2).ok_or(UNKNOWN)?;
                code(Some(digits), 16)
            }
            'a' => Ok('\u{7}'),
            'f' => Ok('\u{c}'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\u{b}'),
            letter if letter.is_ascii() && !letter.is_ascii_alphanumeric() => Ok(letter),
            _ => Err(UNKNOWN),
        }
    }

    fn class(&mut self) -> Outcome<()> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        let mut members = self.class_member()?;
        while !self.skip("]") {
            members += &self.class_member()?;
        }
        self.item(&format!("{opening}{members}]"));
        Ok(())
    }

    fn class_member(&mut self) -> Outcome<String> {
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|named| named.split_once(":]")) {
            self.rest = rest;
            let is_known = NAMED_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name));
            return if is_known { Ok(format!("[:{name}:]")) } else { Err("there is no such named class") };
        }
        let start = self.rest;
        if self.skip("\\")
            && let Some(class) = self.escaped_class()?
        {
            return Ok(class);
        }
        self.rest = start;
        let first = self.class_letter()?;
        if self.rest.starts_with("-]") || !self.skip("-") {
            return Ok(literal(first));
        }
        Ok(format!("{}-{}", literal(first), literal(self.class_letter()?)))
    }

    fn class_letter(&mut self) -> Outcome<char> {
        match self.next().ok_or("a `[` is not closed")? {
            '\\' => self.escaped_letter(),
            letter => Ok(letter),
        }
    }
}

fn literal(letter: char) -> String {
    if letter.is_alphanumeric() { letter.to_string() } else { format!(r"\x{{{:x}}}", u32::from(letter)) }
}
