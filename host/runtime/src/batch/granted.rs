//! Switches a plugin to other files of its granted folder, between two batches.

use tracing::info;
use wasmhost_core::Result;
use wasmhost_sandbox::Plugin;

use super::Batches;

impl Batches<'_> {
    /// `plugin` is the running version of the `index`th plugin, with other files.
    pub fn switch_files(&mut self, index: usize, plugin: Plugin) -> Result<()> {
        let slot = self.swaps.slots[index].clone();
        let old = slot.running();
        // A version that has taken over meanwhile gets a trial of its own.
        if plugin.sha256() != old.sha256() {
            return Ok(());
        }
        let Some((folder, files)) = slot.file.grants.files.as_ref().zip(plugin.snapshot()) else {
            return Ok(());
        };
        slot.set_running(plugin.clone());
        if let Err(reason) = self.follow(index)? {
            slot.set_running(old);
            slot.warn_of_refused_files(&reason);
            return Ok(());
        }
        folder.set_current(files.clone());
        for worker in &mut self.workers {
            worker.plugins.renew(index);
        }
        let (plugin, batch) = (&slot.file.name, self.checkpoint.next_batch()?);
        let folder = folder.path().display();
        info!(
            plugin,
            batch, "plugin {plugin}: the new files in {folder} are read from batch {batch}"
        );
        self.swaps.standings[index].follow_files(self.control)
    }
}
