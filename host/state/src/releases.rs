//! What a checkpoint keeps of the versions of its plugins. Their bytes are in `components`.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use wasmhost_core::versions::{Cost, History, RefusedVersion, Shadow, Version};
use wasmhost_core::{Result, from_json};

use crate::contents::ByName;
use crate::{Commit, Contents};

pub(crate) const SCHEMA: &str = include_str!("releases.sql");

/// Where the releases of one plugin stand.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The hashes of the versions whose bytes are kept. The last runs, and a rollback returns to the
    /// one before it.
    pub kept: Vec<String>,
    /// Present while the running version may still be rolled back by itself.
    pub probation: Option<Probation>,
    /// The version that waits to be promoted.
    pub shadow: Option<Shadow>,
}

/// The time in which a new version must prove itself.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Probation {
    /// It begins with the version's first call.
    pub began: Option<SystemTime>,
}

impl Contents {
    /// That of each plugin.
    pub fn histories(&self) -> Result<BTreeMap<String, History>> {
        let mut refused = self.refused_versions()?;
        let histories = self.versions()?.into_iter().map(|(plugin, mut versions)| {
            self.read_costs(&plugin, &mut versions)?;
            let refused = refused.remove(&plugin).unwrap_or_default();
            let shadow = self.release(&plugin)?.shadow;
            Ok((plugin, History { versions, refused, shadow }))
        });
        histories.collect()
    }

    /// The hash of the version of a plugin that ran last.
    pub fn last_version(&self, plugin: &str) -> Result<Option<String>> {
        let select = "SELECT sha256 FROM plugin_versions WHERE plugin = ?
                      ORDER BY first_batch DESC LIMIT 1";
        Ok(self.database().query_one(select, [plugin], |row| row.get(0)).optional()?)
    }

    /// That of one plugin.
    pub fn release(&self, plugin: &str) -> Result<Release> {
        if self.lacks_releases()? {
            return Ok(Release::default());
        }
        let select = "SELECT release FROM releases WHERE plugin = ?";
        let json = self.database().query_one(select, [plugin], |row| row.get::<_, String>(0));
        json.optional()?.map_or(Ok(Release::default()), |json| from_json(&json))
    }

    /// The reason for each refused version of one plugin, by its hash.
    pub fn refusals(&self, plugin: &str) -> Result<HashMap<String, String>> {
        let refused = self.refused_versions()?.remove(plugin).unwrap_or_default();
        Ok(refused.into_iter().map(|version| (version.sha256, version.reason)).collect())
    }

    fn versions(&self) -> Result<ByName<Version>> {
        self.by_name("SELECT * FROM plugin_versions ORDER BY first_batch", |row| {
            Ok(Version {
                sha256: row.get("sha256")?,
                first_batch: row.get("first_batch")?,
                since: row.get("since").ok(),
                functions: BTreeMap::new(),
            })
        })
    }

    fn refused_versions(&self) -> Result<ByName<RefusedVersion>> {
        let select = "SELECT plugin, sha256, batch, reason FROM refused_versions ORDER BY batch";
        self.by_name(select, |row| {
            Ok(RefusedVersion { sha256: row.get(1)?, batch: row.get(2)?, reason: row.get(3)? })
        })
    }

    fn read_costs(&self, plugin: &str, versions: &mut [Version]) -> Result<()> {
        if self.lacks_releases()? {
            return Ok(());
        }
        let database = self.database();
        let mut select = database.prepare(
            "SELECT function, calls, rejected, seconds FROM plugin_costs
             WHERE plugin = ? AND first_batch = ?",
        )?;
        for version in versions {
            let costs = select.query_map(params![plugin, version.first_batch], |row| {
                let (function, calls, rejected, seconds): (_, i64, i64, _) = row.try_into()?;
                Ok((function, Cost { calls: calls as u64, rejected: rejected as u64, seconds }))
            })?;
            version.functions = costs.collect::<Result<_, _>>()?;
        }
        Ok(())
    }
}

impl Commit<'_> {
    /// Notes that this version runs from the next batch on, unless it is running already.
    pub fn set_plugin_version(&self, plugin: &str, sha256: &str) -> Result<()> {
        self.run(
            "DELETE FROM refused_versions WHERE plugin = ? AND sha256 = ?",
            params![plugin, sha256],
        )?;
        // A version that has run no batch leaves no entry.
        self.run(
            "DELETE FROM plugin_versions
             WHERE plugin = ?1 AND first_batch = (SELECT next_batch FROM job) AND sha256 <> ?2",
            params![plugin, sha256],
        )?;
        if self.last_version(plugin)?.as_deref() == Some(sha256) {
            return Ok(());
        }
        self.run(
            "DELETE FROM plugin_costs WHERE plugin = ? AND first_batch = (SELECT next_batch FROM job)",
            params![plugin],
        )?;
        self.run(
            "INSERT INTO plugin_versions SELECT ?, next_batch, ?, strftime('%FT%TZ') FROM job",
            params![plugin, sha256],
        )
    }

    /// Notes that a version must not run, and why.
    pub fn refuse_plugin_version(&self, plugin: &str, sha256: &str, reason: &str) -> Result<()> {
        self.run(
            "REPLACE INTO refused_versions SELECT ?, ?, next_batch, ? FROM job",
            params![plugin, sha256, reason],
        )
    }

    /// Forgets the refusals for a reason that no longer holds, but for that of one version.
    pub fn pardon_plugin_versions(
        &self,
        plugin: &str,
        reason: &str,
        but_for: Option<&str>,
    ) -> Result<()> {
        self.run(
            "DELETE FROM refused_versions WHERE plugin = ? AND reason = ? AND sha256 IS NOT ?",
            params![plugin, reason, but_for],
        )
    }

    /// Stores where the releases of a plugin stand.
    pub fn set_release(&self, plugin: &str, release: &Release) -> Result<()> {
        self.run(
            "INSERT INTO releases VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET release = ?2 WHERE release <> ?2",
            params![plugin, serde_json::to_string(release)?],
        )
    }

    /// Adds to what a function of a plugin's running version has cost.
    pub fn add_cost(&self, plugin: &str, function: &str, cost: Cost) -> Result<()> {
        self.run(
            "INSERT INTO plugin_costs
             SELECT ?1, max(first_batch), ?2, ?3, ?4, ?5 FROM plugin_versions WHERE plugin = ?1
             ON CONFLICT DO UPDATE
             SET calls = calls + ?3, rejected = rejected + ?4, seconds = seconds + ?5",
            params![plugin, function, cost.calls as i64, cost.rejected as i64, cost.seconds],
        )
    }
}
