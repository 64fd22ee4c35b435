//! The part of the status page that shows the plugins and their versions.

use std::cmp::Reverse;

use maud::{Markup, html};
use wasmhost_engine::counted;
use wasmhost_engine::monitor::{History, PluginReadings};

use crate::figures::{cost, count, differences, time};

/// Of each plugin. `wasmhost status --json` has all.
const MAX_VERSIONS: usize = 8;

/// One version, and what has become of it.
struct Row<'a> {
    sha256: &'a str,
    fate: &'static str,
    /// A shadow has none yet.
    batch: Option<i64>,
    when: String,
    notes: Vec<String>,
}

/// A reason or a difference may quote a record, so those are there only if the page `shows_records`.
pub fn plugins(plugins: &[PluginReadings], shows_records: bool) -> Markup {
    html! {
        section {
            h2 { "Plugins" }
            @for PluginReadings { name, usage, history } in plugins {
                h3 {
                    (name) " "
                    span .quiet {
                        (time(usage.time)) " in calls · " (counted(count(usage.errors), "error"))
                        " · " (counted(count(usage.faults.iter().sum()), "fault"))
                    }
                }
                table {
                    @for Row { sha256, fate, when, notes, .. } in rows(history, shows_records) {
                        tr {
                            td .fixed { code title=(sha256) { (format!("{sha256:.12}")) } }
                            td .fixed { span .badge .(fate) { (fate) } }
                            td .fixed { (when) }
                            td { @for note in notes { div { (note) } } }
                        }
                    }
                }
            }
        }
    }
}

/// The newest first.
fn rows(History { versions, refused, shadow }: &History, shows_records: bool) -> Vec<Row<'_>> {
    let quoting = |text: Option<&String>| text.filter(|_| shows_records).cloned();
    let shadow = shadow.iter().map(|it| Row {
        sha256: &it.sha256,
        fate: "shadow",
        batch: None,
        when: "until it is promoted".into(),
        notes: [differences(it)].into_iter().chain(quoting(it.example.as_ref())).collect(),
    });
    let ran = versions.iter().rev().enumerate().map(|(age, it)| {
        let since = it.since.as_ref().map(|time| format!(", {time}")).unwrap_or_default();
        let functions =
            it.functions.iter().map(|(name, calls)| format!("{name}: {}", cost(*calls)));
        Row {
            sha256: &it.sha256,
            fate: if age == 0 { "running" } else { "replaced" },
            batch: Some(it.first_batch),
            when: format!("from batch {}{since}", it.first_batch),
            notes: functions.collect(),
        }
    });
    let refused = refused.iter().rev().map(|it| Row {
        sha256: &it.sha256,
        fate: "refused",
        batch: Some(it.batch),
        when: format!("at batch {}", it.batch),
        notes: quoting(Some(&it.reason)).into_iter().collect(),
    });
    let mut rows =
        Vec::from_iter(shadow.chain(ran.take(MAX_VERSIONS)).chain(refused.take(MAX_VERSIONS)));
    rows.sort_by_key(|row| row.batch.map(Reverse));
    rows
}
