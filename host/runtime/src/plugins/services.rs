//! Ties the requests of a job's plugins to the job: to its stop, and to its health.

use std::sync::Arc;

use wasmhost_core::connector::Watch;
use wasmhost_sandbox::Supervisor;

use super::Plugins;

struct Job(Watch);

impl Plugins {
    /// From now on their requests wait out outages, for as long as `watch` allows.
    pub(crate) fn supervise(&self, watch: &Watch) {
        for hosts in self.running().filter_map(|(file, _)| file.grants.hosts.as_ref()) {
            hosts.supervise(Arc::new(Job(watch.clone())));
        }
    }
}

impl Supervisor for Job {
    fn is_stopping(&self) -> bool {
        self.0.control.is_stopping()
    }

    fn is_bounded(&self) -> bool {
        self.0.once
    }

    fn note_outage(&self, service: &str, has_begun: bool) {
        self.0.control.monitor().note_outage(service, has_begun);
    }

    fn note_progress(&self) {
        self.0.control.monitor().note_progress();
    }
}
