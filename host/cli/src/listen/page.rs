//! The status page. Every text in it is escaped by the template.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use maud::{DOCTYPE, Markup, html};
use wasmhost_engine::counted;
use wasmhost_engine::monitor::{Readings, RecentRejection};

use super::Site;
use super::chart::chart;
use super::graph::graph;
use super::plugins::plugins;
use crate::figures::{Lag, count, size, time};

pub fn render(site: &Site, readings: &Readings) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (site.job) " · wasmhost" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body {
                p #gone role="alert" hidden {
                    "The job does not answer. This is how it last stood."
                }
                main {
                    (site.summary(readings))
                    section {
                        h2 { "Flow" }
                        @for (at, query) in site.queries.iter().enumerate() {
                            (graph(at, query, readings))
                        }
                    }
                    (site.charts(readings))
                    @if !readings.plugins.is_empty() { (plugins(&readings.plugins, site.shows_records)) }
                    (site.rejections(readings))
                }
            }
        }
    };
    page.into_string()
}

impl Site {
    fn summary(&self, readings: &Readings) -> Markup {
        let (trouble, history) = (readings.trouble(), self.history());
        let rate = history.throughput().first().map_or(0.0, |(_, rate)| rate.round());
        let figures = [
            ("Records in", count(readings.records())),
            ("Rows out", count(readings.rows())),
            ("Rejected", count(readings.rejected())),
            ("Records a second", count(rate as u64)),
            ("Lag", Lag::of(readings).text().unwrap_or("none".into())),
            ("Last batch", readings.last_batch.map_or("none".into(), |(took, _)| time(took))),
            ("State", size(readings.stored_bytes)),
        ];
        html! {
            header {
                h1 { (self.job) }
                span .badge .bad[trouble.is_some()] { (trouble.as_deref().unwrap_or("running")) }
                @if readings.refused_files > 0 {
                    span .badge .bad { "could not use " (counted(readings.refused_files, "file")) }
                }
                span .quiet {
                    "up for " (time(history.began.elapsed()))
                    " · wasmhost " (env!("CARGO_PKG_VERSION"))
                    " · " a href="metrics" { "metrics" }
                }
            }
            dl { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } }
        }
    }

    fn charts(&self, readings: &Readings) -> Markup {
        let (history, Lag { bytes, records }) = (self.history(), Lag::of(readings));
        html! {
            div .charts {
                (chart("Records a second", &history.throughput(), count))
                @if bytes.is_some() { (chart("Lag in files", &history.lag(|it| it.bytes), size)) }
                @if records.is_some() {
                    (chart("Lag in topics", &history.lag(|it| it.records), count))
                }
            }
        }
    }

    fn rejections(&self, Readings { rejections, .. }: &Readings) -> Markup {
        html! {
            section {
                h2 { "Recent rejections" }
                @if rejections.is_empty() {
                    p .quiet { "None in this run." }
                } @else {
                    table {
                        tr {
                            th { "Time" } th { "Source" } th { "Position" } th { "Rejected by" }
                            @if self.shows_records { th { "Reason" } th { "Record" } }
                        }
                        @for rejection in rejections { (self.rejection(rejection)) }
                    }
                    @if !self.shows_records {
                        p .quiet {
                            "Records and reasons may be personal. "
                            code { "--show-records" } " shows them here."
                        }
                    }
                }
            }
        }
    }

    fn rejection(
        &self,
        RecentRejection { time, source, position, query, reason, record }: &RecentRejection,
    ) -> Markup {
        html! {
            tr {
                td .fixed { (clock(*time)) }
                td .fixed { (source) }
                td { @if self.shows_records { (position) } @else { (without_values(position)) } }
                td .fixed {
                    @if let Some(query) = query { "query " (query) } @else { "the parser" }
                }
                @if self.shows_records { td { (reason) } td { code { (record) } } }
            }
        }
    }
}

fn clock(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).format("%F %T UTC").to_string()
}

/// The values of `key=value` folders are part of a record.
fn without_values(position: &str) -> String {
    let part = |part: &str| part.split_once('=').map_or(part.into(), |(key, _)| format!("{key}=…"));
    position.split('/').map(part).collect::<Vec<_>>().join("/")
}
