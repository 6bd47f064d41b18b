//! Gives each flag of `serve` a `SPECGATE_*` variable and a key in the configuration file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::{Arg, ArgAction, Command, CommandFactory, FromArgMatches, ValueHint};
use serde_json::Value;

use super::arguments::Command as Cli;
use crate::sources::live::Credentials;
use crate::util::text;

const SERVE: &str = "serve";

pub fn parse(mut arguments: Vec<OsString>) -> anyhow::Result<Cli> {
    let is_flag_of_serve =
        |first: &OsString| first.as_encoded_bytes().starts_with(b"--") && first != "--help" && first != "--version";
    if arguments.get(1).is_none_or(is_flag_of_serve) {
        arguments.insert(arguments.len().min(1), SERVE.into());
    }
    let with_variable = |flag: Arg| {
        let variable = format!("SPECGATE_{}", flag.get_id().as_str().to_uppercase());
        flag.env(variable).hide_env_values(true)
    };
    let mut command = Cli::command().mut_subcommand(SERVE, |serve| serve.mut_args(with_variable));
    let matches = command.clone().get_matches_from(&arguments);
    let Some(file) = matches.subcommand_matches(SERVE).and_then(|serve| serve.get_one::<PathBuf>("config")) else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };
    // The file's values become defaults, so that variables and flags override them.
    let serve = command.find_subcommand(SERVE).context("there is no `serve` command")?.clone();
    let mut errors = Vec::new();
    let keys = read(file).map_err(|error| errors.push(error)).unwrap_or_default();
    for (key, value) in keys {
        match flag_named(&serve, &key).and_then(|flag| Ok((flag.get_id(), values_of(flag, &key, value, file)?))) {
            Ok((_, None)) => {}
            Ok((id, Some(values))) => {
                command = command.mut_subcommand(SERVE, |serve| serve.mut_arg(id, |flag| flag.default_values(values)))
            }
            Err(error) => errors.push(error),
        }
    }
    let mut cli = Cli::from_arg_matches(&command.get_matches_from(arguments))?;
    if let Cli::Serve(serve) = &mut cli {
        serve.config_errors = errors.iter().map(|error| format!("{}: {error:#}", file.display())).collect();
    }
    Ok(cli)
}

fn read(file: &Path) -> anyhow::Result<BTreeMap<String, Value>> {
    let keys: Option<_> =
        text::from_yaml(&text::read(file)?).map_err(|error| anyhow!("line {}: {}", error.line, error.cause))?;
    Ok(keys.unwrap_or_default())
}

fn values_of(flag: &Arg, key: &str, value: Value, file: &Path) -> anyhow::Result<Option<Vec<OsString>>> {
    let values = match value {
        Value::Null => return Ok(None),
        Value::Array(values) if matches!(flag.get_action(), ArgAction::Append) => values,
        single => vec![single],
    };
    values.iter().map(|value| value_of(flag, value, file).with_context(|| key.to_owned()).map(Some)).collect()
}

fn flag_named<'a>(serve: &'a Command, key: &str) -> anyhow::Result<&'a Arg> {
    let flags = || serve.get_arguments().filter(|flag| flag.get_id() != "config");
    flags().find(|flag| flag.get_long() == Some(key)).with_context(|| {
        let similarity = |name: &&str| (strsim::jaro_winkler(&key.to_lowercase(), name) * 1000.0) as u32;
        let nearest = flags().filter_map(Arg::get_long).max_by_key(similarity).unwrap_or_default();
        format!("unknown key {key:?}; the nearest is {nearest:?}")
    })
}

fn value_of(flag: &Arg, value: &Value, file: &Path) -> anyhow::Result<OsString> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => bail!("expected a single value"),
    };
    let argument =
        Arg::new("value").value_parser(flag.get_value_parser().clone()).value_delimiter(flag.get_value_delimiter());
    if let Err(error) = Command::new("").arg(argument).try_get_matches_from(["", "--", &text]) {
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        bail!("{}", cause.trim_start_matches("error: ").replace(" for '[value]'", ""));
    }
    // Paths are relative to the file, so that the working directory does not matter.
    let is_path = flag.get_value_hint() == ValueHint::AnyPath && text != Credentials::IN_CLUSTER;
    Ok(if is_path { file.parent().unwrap_or(file).join(text).into() } else { text.into() })
}
