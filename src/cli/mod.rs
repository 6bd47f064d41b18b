//! The command line.

mod apis;
mod arguments;
mod check;
mod configuration;
mod conflicts;
mod diff;
mod dry_run;
mod export;
mod github;
mod plan;
mod process;
mod serve;
mod validate;

use std::process::ExitCode;

use clap::CommandFactory;

use self::arguments::Command;
use self::process::{block_on, on_all_cores, print, print_stderr, start_logging};
use crate::util::text;

/// Runs `specgate` with the process's arguments and environment.
pub fn run() -> ExitCode {
    let outcome = configuration::parse(std::env::args_os().collect()).and_then(|command| match command {
        Command::Serve(arguments) => {
            start_logging(&arguments)?;
            if arguments.dry_run {
                return block_on(dry_run::run(&arguments));
            }
            block_on(serve::run(*arguments)).map(|()| ExitCode::SUCCESS)
        }
        Command::Check(arguments) => Ok(on_all_cores(|| check::run(&arguments)).unwrap_or_else(exit_with_2)),
        Command::Export(arguments) => export::run(arguments),
        Command::Validate(arguments) => Ok(on_all_cores(|| validate::run(&arguments)).unwrap_or_else(exit_with_2)),
        Command::Diff(arguments) => Ok(on_all_cores(|| diff::run(&arguments)).unwrap_or_else(exit_with_2)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "specgate", &mut script);
            print(&script).map(|()| ExitCode::SUCCESS)
        }
    });
    outcome.unwrap_or_else(|error| {
        print_stderr(format_args!("specgate: {error:#}"));
        ExitCode::FAILURE
    })
}

/// Reports an error of `validate`, `check` or `diff`, where status 1 means invalid or breaking.
fn exit_with_2(error: anyhow::Error) -> ExitCode {
    print_stderr(format_args!("specgate: {}", text::one_line(&format!("{error:#}"))));
    ExitCode::from(2)
}
