//! The command line.

mod apis;
mod arguments;
mod check;
mod configuration;
mod diff;
mod export;
mod plan;
mod serve;
mod validate;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::CommandFactory;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::arguments::{Cli, Command, LogFormat, Serve};
use crate::text;

/// Runs `specgate` with the process's arguments and environment.
pub fn run() -> ExitCode {
    let outcome = configuration::parse(std::env::args_os().collect()).and_then(|cli| match cli.command {
        Command::Serve(arguments) => {
            start_logging(&arguments)?;
            block_on(serve::run(*arguments)).map(|()| ExitCode::SUCCESS)
        }
        Command::Check(arguments) => on_all_cores(|| check::run(&arguments)),
        Command::Export(arguments) => export::run(arguments),
        Command::Validate(arguments) => Ok(on_all_cores(|| validate::run(&arguments)).unwrap_or_else(undecided)),
        Command::Diff(arguments) => Ok(on_all_cores(|| diff::run(&arguments)).unwrap_or_else(undecided)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "specgate", &mut script);
            print(&script).map(|()| ExitCode::SUCCESS)
        }
    });
    outcome.unwrap_or_else(|error| {
        complain(format_args!("specgate: {error:#}"));
        ExitCode::FAILURE
    })
}

/// For a command whose status 1 is a verdict.
fn undecided(error: anyhow::Error) -> ExitCode {
    complain(format_args!("specgate: {}", text::one_line(&format!("{error:#}"))));
    ExitCode::from(2)
}

/// The parsers of YAML and CEL recurse once for each level of nesting. A stack costs only what is used of it.
fn on_all_cores<T: Send>(work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
    const STACK: usize = 256 << 20;
    rayon::ThreadPoolBuilder::new().stack_size(STACK).build()?.install(work)
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Unlike `eprintln!`, does not panic if standard error is closed.
fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// A reader that has had enough, such as `head`, is no failure.
fn print(output: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn start_logging(arguments: &Serve) -> anyhow::Result<()> {
    // Only specgate's own events: at their finer levels, libraries log headers and so credentials.
    let own = Targets::new().with_target("specgate", arguments.log_level).with_target("access", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match arguments.log_format {
        LogFormat::Text => lines.with_target(false).with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines).with(own).try_init()?)
}
