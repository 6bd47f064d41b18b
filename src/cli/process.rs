//! The threads and the standard streams of a command.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::arguments::{ReportFormat, Serve};
use crate::util::text;

/// The parsers of YAML and CEL recurse once for each level of nesting. A stack costs only what is used of it.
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
    // Only specgate's own events: at their finer levels, libraries log headers and so credentials.
    let own = Targets::new().with_target("specgate", arguments.log_level).with_target("access", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(|| LogWriter).with_ansi(false).log_internal_errors(false);
    let lines = match arguments.log_format {
        ReportFormat::Text => lines.with_target(false).boxed(),
        ReportFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines).with(own).try_init()?)
}

/// Standard error, for the log. Each write is one event, and stays on one line.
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

/// For a report, which may quote a file or a server.
pub fn print(report: impl AsRef<[u8]>) -> anyhow::Result<()> {
    write_out(text::printable(&String::from_utf8_lossy(report.as_ref())).as_bytes())
}

/// A file or a pipe gets exactly these bytes.
pub fn print_document(document: &[u8]) -> anyhow::Result<()> {
    if io::stdout().is_terminal() { print(document) } else { write_out(document) }
}

/// A reader that has had enough, such as `head`, is no failure.
fn write_out(output: &[u8]) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
