//! The zone of a time in a file, which people and programs abbreviate.
//!
//! SQL reads such names as Java does, for which `BST` is Bangladesh's. In a file they mean what
//! they do on a clock.

use crate::zone::Zone;

/// Each abbreviation with the offsets that it stands for. Those after `|` are rare enough to count
/// only where the default zone has them.
const ABBREVIATIONS: &str = "ACDT=+10:30 ACST=+9:30 ADT=-3 AEDT=+11 AEST=+10 AKDT=-8 AKST=-9 \
    AST=-4,+3 AWST=+8 BST=+1|+6 CAT=+2 CDT=-5|-4 CEST=+2 CET=+1 CST=-6,+8,-5 EAT=+3 EDT=-4 \
    EEST=+3 EET=+2 EST=-5 HKT=+8 HST=-10 IDT=+3 IST=+5:30,+1,+2 JST=+9 KST=+9 MDT=-6 MSK=+3 \
    MST=-7 NDT=-2:30 NST=-3:30 NZDT=+13 NZST=+12 PDT=-7 PKT=+5 PST=-8|+8 SAST=+2 SGT=+8 \
    SST=-11,+8 WAT=+1 WEST=+1 WET=+0";

/// The zone of the times that name none.
#[derive(Debug, Clone, Copy)]
pub struct DefaultZone(Zone);

impl DefaultZone {
    /// That of a source without the option `timeZone`.
    pub const UTC: Self = Self(Zone::UTC);

    /// Reads `Europe/Oslo`, `UTC` or `+02:00`.
    pub fn named(name: &str) -> Result<Self, String> {
        let zone = if offsets(name).is_none() { Zone::named(name) } else { None };
        zone.map(Self).ok_or("expected a region such as `Europe/Oslo`, or an offset".into())
    }

    /// The instant at which clocks show `local` in the zone called `name`, or if that is empty, in
    /// this one.
    pub fn instant(self, local: i64, name: &str) -> Result<i64, String> {
        let Self(own) = self;
        let Some(offsets) = offsets(name) else {
            let zone = if name.is_empty() { Some(own) } else { Zone::named(name) };
            let zone = zone.ok_or_else(|| format!("'{name:.40}' is not a time zone"))?;
            return zone.to_utc(local).ok_or("the time is out of range".into());
        };
        let instant = |offset| Zone::named(offset)?.to_utc(local);
        let mut instants = offsets.split([',', '|']).filter_map(instant);
        let usual = || offsets.split('|').next().and_then(instant);
        instants.find(|instant| own.to_local(*instant) == Some(local)).or_else(usual).ok_or_else(
            || format!("several zones are called {name}; set the option `timeZone` to its region"),
        )
    }
}

fn offsets(abbreviation: &str) -> Option<&'static str> {
    let is_short = (3..=4).contains(&abbreviation.len());
    let mut entries = ABBREVIATIONS.split(' ').take_while(|_| is_short);
    entries.find_map(|entry| entry.strip_prefix(abbreviation)?.strip_prefix('='))
}
