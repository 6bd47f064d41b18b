//! A command's threads, output and log.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::arguments::{ReportFormat, Serve};
use crate::util::text;

/// Runs `work` in a thread pool with large stacks, because the YAML and CEL parsers recurse on nested input.
pub fn on_all_cores<T: Send>(work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
    const STACK: usize = 256 << 20;
    rayon::ThreadPoolBuilder::new().stack_size(STACK).build()?.install(work)
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

/// Unlike `eprintln!`, does not panic if standard error is closed.
pub fn print_stderr(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text::printable(&message.to_string()));
}

pub fn start_logging(arguments: &Serve) -> anyhow::Result<()> {
    // Libraries are not logged, because their debug events contain headers with credentials.
    let own = Targets::new().with_target("specgate", arguments.log_level).with_target("access", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| LogWriter).with_ansi(false).log_internal_errors(false);
    let lines = match arguments.log_format {
        ReportFormat::Text => lines.with_target(false).boxed(),
        ReportFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines).with(own).try_init()?)
}

/// Writes each log event to standard error as one line.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = text::printable(String::from_utf8_lossy(event).trim_end()).replace('\n', "\\n") + "\n";
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints a report with control characters escaped, because it may quote a file or a server.
pub fn print(report: impl AsRef<[u8]>) -> anyhow::Result<()> {
    write_out(text::printable(&String::from_utf8_lossy(report.as_ref())).as_bytes())
}

/// Prints a document unchanged, unless the output is a terminal.
pub fn print_document(document: &[u8]) -> anyhow::Result<()> {
    if io::stdout().is_terminal() { print(document) } else { write_out(document) }
}

/// Ignores a broken pipe, so that `specgate ... | head` succeeds.
fn write_out(output: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
