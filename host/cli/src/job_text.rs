//! The text of a job, and a mistake shown in its place there.

use std::io::IsTerminal;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Report, SourceCode, SourceOffset, SourceSpan, SpanContents,
};
use wasmhost_engine::Mistake;
use wasmhost_engine::job::{Location, Span};

use crate::log;

#[derive(Debug, Default, Clone)]
pub struct JobText {
    pub name: String,
    pub text: String,
}

pub fn render(mistake: &Mistake, job: &JobText) -> String {
    let snippet = mistake.span.map(|span| snippet(span, job));
    let help = mistake.help.as_ref().map(|help| format!("help: {}\n", log::printable(help)));
    format!(
        "error: {}\n{}{}",
        log::printable(&mistake.message),
        snippet.unwrap_or_default(),
        help.unwrap_or_default()
    )
}

/// The lines of `span`, with it underlined.
fn snippet(span: Span, job: &JobText) -> String {
    let offset = |at: Location| {
        SourceOffset::from_location(&job.text, at.line as usize, at.column as usize).offset()
    };
    let place = MietteDiagnostic::new("")
        .with_label(LabeledSpan::underline(offset(span.start)..offset(span.end)));
    let place = Report::new(place).with_source_code(job.clone());
    let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let theme =
        if in_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let mut drawn = String::new();
    let _ = GraphicalReportHandler::new_themed(theme).render_report(&mut drawn, place.as_ref());
    // The first line is miette's heading for the message, which we write ourselves.
    drawn.split_inclusive('\n').skip(1).collect()
}

/// Shows whole lines and none of their neighbours, which miette has no setting for.
impl SourceCode for JobText {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (before, _) =
            self.text.split_at_checked(span.offset()).ok_or(MietteError::OutOfBounds)?;
        let (_, after) = self
            .text
            .split_at_checked(span.offset() + span.len())
            .ok_or(MietteError::OutOfBounds)?;
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let end =
            self.text.len() - after.len() + after.find('\n').map_or(after.len(), |end| end + 1);
        let (lines, line, column) =
            (&self.text[start..end], before.matches('\n').count(), before[start..].chars().count());
        let (name, count) = (self.name.clone(), lines.lines().count());
        Ok(Box::new(MietteSpanContents::new_named(
            name,
            lines.as_bytes(),
            (start..end).into(),
            line,
            column,
            count,
        )))
    }
}
