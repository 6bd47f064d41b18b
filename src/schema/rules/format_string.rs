//! Checks `'...'.format([...])` where both are literals.

use anyhow::{Context, bail, ensure};

use super::types::CelType;

pub fn check(template: &str, arguments: &[CelType]) -> anyhow::Result<()> {
    let mut arguments = arguments.iter();
    let mut rest = template;
    while let Some((_, clause)) = rest.split_once('%') {
        if let Some(after) = clause.strip_prefix('%') {
            rest = after;
            continue;
        }
        let argument = arguments.next().context("`format` has more clauses than arguments")?;
        let without_precision =
            clause.strip_prefix('.').map_or(clause, |it| it.trim_start_matches(|ch: char| ch.is_ascii_digit()));
        let mut characters = without_precision.chars();
        let verb = characters.next().context("the string of `format` ends in a clause")?;
        let allowed = match verb {
            's' => "bool int uint double string bytes duration timestamp list map type null",
            'd' | 'o' => "int uint",
            'f' | 'e' => "double string",
            'b' => "int uint bool",
            'x' | 'X' => "int uint string bytes",
            _ => bail!("`format` has no clause %{verb}"),
        };
        ensure!(argument.is(allowed) || argument.is("dyn"), "%{verb} in `format` does not apply to {argument}");
        rest = characters.as_str();
    }
    ensure!(arguments.next().is_none(), "`format` has more arguments than clauses");
    Ok(())
}
