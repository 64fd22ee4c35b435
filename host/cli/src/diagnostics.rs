//! Draws a diagnostic, with its span underlined in the job's text.

use std::io::IsTerminal;
use std::ops::Range;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Report, SourceCode, SourceSpan, SpanContents,
};
use wasmhost_engine::secrets::Secrets;
use wasmhost_engine::{Diagnostic, Span};

use crate::log;

/// So much of a line is shown on either side of a span, and twice as much of the span.
const CONTEXT_BYTES: usize = 400;

/// `secrets` are those of the job called `name`.
pub fn render(diagnostic: &Diagnostic, name: &str, secrets: &Secrets) -> String {
    let snippet = diagnostic.span.map(|span| Snippet::new(span, name, secrets).draw());
    let help = diagnostic.help.as_ref().map(|help| format!("help: {}\n", log::printable(help)));
    format!(
        "error: {}\n{}{}",
        log::printable(&diagnostic.message),
        snippet.unwrap_or_default(),
        help.unwrap_or_default()
    )
}

/// The lines of a span, and none of their neighbours.
struct Snippet {
    name: String,
    lines: String,
    /// The span's place in `lines`, and in the job.
    place: Range<usize>,
    span: Span,
}

impl Snippet {
    fn new(span: Span, name: &str, secrets: &Secrets) -> Self {
        let (text, Range { start, end }) = secrets.masked(span);
        let end = end.min(text.floor_char_boundary(start + 2 * CONTEXT_BYTES));
        let before = text[..start].rsplit('\n').next().unwrap_or_default();
        let after = text[end..].lines().next().unwrap_or_default();
        let head = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES))..];
        let tail = &after[..after.floor_char_boundary(CONTEXT_BYTES)];
        let cut = |kept: &str, whole: &str| if kept.len() < whole.len() { "…" } else { "" };
        let printable =
            |part: &str| part.split('\t').map(log::printable).collect::<Vec<_>>().join("\t");
        let [head, own, tail] = [
            printable(&[cut(head, before), head].concat()),
            printable(&text[start..end]),
            printable(&[tail, cut(tail, after), "\n"].concat()),
        ];
        let place = head.len()..head.len() + own.len();
        Self { name: name.into(), lines: head + &own + &tail, place, span }
    }

    /// With the span underlined.
    fn draw(self) -> String {
        let place =
            MietteDiagnostic::new("").with_label(LabeledSpan::underline(self.place.clone()));
        let place = Report::new(place).with_source_code(self);
        let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let theme =
            if in_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut drawn = String::new();
        let _ = GraphicalReportHandler::new_themed(theme).render_report(&mut drawn, place.as_ref());
        // The first line is miette's heading for the message, which we write ourselves.
        drawn.split_inclusive('\n').skip(1).collect()
    }
}

impl SourceCode for Snippet {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let at = self.span.start;
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            self.lines.as_bytes(),
            (0..self.lines.len()).into(),
            at.line.saturating_sub(1) as usize,
            at.column.saturating_sub(1) as usize,
            self.lines.lines().count(),
        )))
    }
}
