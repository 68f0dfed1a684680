//! Results on stdout; progress and advice on stderr. Colour and motion only on a terminal.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use console::{Style, Term};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use install::ProgressReporter;
use model::text::printable;

static SHOWS_ONLY_ERRORS: AtomicBool = AtomicBool::new(false);

/// Stdout on which a closed pipe is no error, so that `| head` leaves the exit code to the verdict.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write_all(bytes).or_else(forgive_closed_pipe).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().or_else(forgive_closed_pipe)
    }
}

fn forgive_closed_pipe(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
}

pub fn stdout() -> impl Write {
    // With a pipe's usual 64 KiB, a large report waits hundreds of times for `jq` or a CI runner to read it.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(io::stdout(), 1 << 20);
    BufWriter::with_capacity(64 << 10, Stdout)
}

pub fn print(text: &str) -> io::Result<()> {
    Stdout.write_all(text.as_bytes())?;
    Stdout.write_all(if text.ends_with('\n') { b"" } else { b"\n" })?;
    Stdout.flush()
}

pub fn has_colour(stream: impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !console::is_dumb()
}

pub fn width() -> usize {
    Term::stdout().size_checked().map_or(80, |(_, columns)| usize::from(columns).clamp(40, 120))
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn restore() {
    if io::stderr().is_terminal() {
        _ = Term::stderr().show_cursor();
        say("");
    }
}

/// From now on, nothing but errors and questions goes to stderr.
pub fn only_show_errors() {
    SHOWS_ONLY_ERRORS.store(true, Ordering::Relaxed);
}

fn shows_only_errors() -> bool {
    SHOWS_ONLY_ERRORS.load(Ordering::Relaxed)
}

pub fn say(message: &str) {
    if !shows_only_errors() {
        say_always(message);
    }
}

/// For what explains an error or a question, which --only-show-errors must not hide.
pub fn say_always(message: &str) {
    _ = writeln!(io::stderr(), "{}", message.split('\n').map(printable).collect::<Vec<_>>().join("\n"));
}

fn labelled(label: &str, style: Style, message: &str) {
    _ = write!(io::stderr(), "{}: ", style.bold().force_styling(has_colour(io::stderr())).apply_to(label));
    say_always(message);
}

pub fn error(message: &str) {
    labelled("error", Style::new().red(), message);
}

pub fn warning(message: &str) {
    if !shows_only_errors() {
        labelled("warning", Style::new().yellow(), message);
    }
}

pub fn note(message: &str) {
    if !shows_only_errors() {
        labelled("note", Style::new().cyan(), message);
    }
}

/// A spinner on a terminal, and a line for each step elsewhere.
pub struct Steps(ProgressBar);

impl Steps {
    pub fn start() -> Self {
        Self(spinner("{spinner} {msg} ({elapsed})", ""))
    }
}

impl ProgressReporter for Steps {
    fn step(&self, doing: &str) {
        if self.0.is_hidden() { say(doing) } else { self.0.set_message(printable(doing).into_owned()) }
    }

    fn warn(&self, message: &str) {
        self.0.suspend(|| warning(message));
    }
}

/// For reading a cluster, whose size comes out a type at a time.
pub fn object_bar(doing: &'static str) -> ProgressBar {
    let bar = spinner("{spinner} {msg} [{bar:30}] {human_pos} of {human_len} objects", doing);
    bar.set_length(0);
    bar
}

pub fn advance(bar: &ProgressBar, read: usize, found: usize) {
    bar.inc_length(found as u64);
    bar.inc(read as u64);
}

/// Drawn only for input that takes long enough to see it.
pub fn byte_bar(total: usize) -> ProgressBar {
    if total < 8 << 20 {
        return ProgressBar::hidden();
    }
    styled(ProgressBar::new(total as u64), "Checking [{bar:30}] {bytes} of {total_bytes}")
}

fn spinner(template: &str, doing: &'static str) -> ProgressBar {
    if shows_only_errors() {
        return ProgressBar::hidden();
    }
    let bar = styled(ProgressBar::new_spinner(), template).with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    bar.with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear)
}
