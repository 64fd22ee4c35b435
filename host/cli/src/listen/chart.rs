//! One series over time, as SVG.

use std::time::Duration;

use maud::{Markup, html};

use super::history::Series;
use crate::figures;

/// The time that a young job's chart spans.
const SHORTEST: Duration = Duration::from_secs(60);

/// It is drawn in a square of 100, which the style sheet stretches.
pub fn chart(title: &str, series: &Series, figure: fn(u64) -> String) -> Markup {
    let span = series.last().map_or(SHORTEST, |(age, _)| SHORTEST.max(*age));
    let highest = series.iter().map(|(_, value)| *value).fold(1.0, f64::max).ceil();
    let x = |age: &Duration| 100.0 - 100.0 * age.div_duration_f64(span);
    let point = |(age, value): &(Duration, f64)| {
        format!("{:.2},{:.2} ", x(age), 100.0 - 100.0 * value / highest)
    };
    let line: String = series.iter().map(point).collect();
    let start = series.last().map_or(100.0, |(age, _)| x(age));
    html! {
        figure {
            figcaption { h2 { (title) } span { "up to " (figure(highest as u64)) } }
            svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=(title) {
                polygon points={ "100,100 " (line) (format!("{start:.2},100")) } {}
                polyline points=(line) {}
            }
            footer { span { (figures::time(span)) " ago" } span { "now" } }
        }
    }
}
