//! Knows a file again when it has changed, and says what is to be done about it.
//!
//! A name proves nothing, since files are renamed and names are reused. So a position is looked
//! for first by a file's identity, then by its name, then among the files that rotation may have
//! copied to it. It holds only if the content that was read is still there.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use wasmhost_formats::{Compression, Finality, Trouble};

use super::input::Input;
use super::ledger::{Key, Ledger, Missing};
use super::listing::{Found, keep_one_link};
use super::position::Likeness;
use super::rotation::originals;
use super::watcher::Watcher;

/// What is to be done about a file.
pub enum Verdict {
    /// Nothing: all of it has been read.
    Read(Key),
    /// Read it from its position on.
    Unread(Key),
    /// It begins like a file that was read and goes on otherwise.
    Corrected(Key),
    /// It may be a copy whose original is about to be emptied or removed. Look again after this
    /// long.
    Held(Duration),
    Trouble(Trouble),
}

pub struct Review<'a> {
    pub ledger: &'a mut Ledger,
    pub input: &'a Input,
    pub watcher: &'a mut Watcher,
    /// Files are taken away once they are read.
    pub is_cleaned: bool,
}

/// The position that a file may be the heir to, and how the two compare.
struct Claim(Key, Result<Likeness, Trouble>);

impl Claim {
    fn is_same(&self) -> bool {
        matches!(self.1, Ok(Likeness::Same))
    }
}

/// What a file turns out to be, that is named as a copy.
enum Kinship {
    Heir(Key),
    Held(Duration),
}

impl Review<'_> {
    /// Whether a file can be judged without a look at any other: it is new in every way, or has
    /// at most grown.
    pub fn stands_alone(&self, file: &Found) -> bool {
        let (ledger, name) = (&self.ledger, file.name());
        let is_known = |name: &str| ledger.named(name).next().is_some();
        let is_plain = match ledger.of(file).map(|key| &ledger[key]) {
            Some(at) => at.name == name && at.stamp.size <= file.stamp.size,
            None => !is_known(&name),
        };
        is_plain && !originals(&name).iter().any(|original| is_known(original))
    }

    /// `files` are all that there are, or else each [stands alone](Self::stands_alone).
    pub fn judge(
        &mut self,
        mut files: Vec<Found>,
        are_all: bool,
    ) -> (Vec<(Found, Verdict)>, Missing) {
        // An empty file is not judged: it is about to be written. Nor is a second link to a file.
        let empty: Vec<_> = files.extract_if(.., |file| file.stamp.size == 0).collect();
        keep_one_link(&mut files);

        let mut claims = self.claims(&files);
        let held = self.find_copies(&files, &empty, &mut claims);
        let (mut verdicts, mut present) = (Vec::new(), HashSet::with_capacity(files.len()));
        present.extend(held.values().map(|(original, _)| *original));
        for (place, (file, claim)) in files.into_iter().zip(claims).enumerate() {
            present.extend(claim.as_ref().map(|Claim(key, _)| *key));
            let verdict = match (held.get(&place), claim) {
                (Some((_, wait)), _) => Verdict::Held(*wait),
                (None, Some(claim)) if file.is_selected || claim.is_same() => {
                    self.verdict(claim, &file)
                }
                (None, _) if !file.is_selected => continue,
                (None, _) => {
                    let key = self.ledger.begin(&file);
                    present.insert(key);
                    Verdict::Unread(key)
                }
            };
            verdicts.push((file, verdict));
        }
        (verdicts, if are_all { self.ledger.age(&present) } else { Missing::default() })
    }

    fn verdict(&mut self, Claim(key, likeness): Claim, file: &Found) -> Verdict {
        match likeness {
            Ok(Likeness::Same) => {
                self.ledger.follow(key, file);
                if self.ledger[key].finished { Verdict::Read(key) } else { Verdict::Unread(key) }
            }
            Ok(_) => {
                if self.ledger[key].corrected_by != Some(file.stamp) {
                    self.ledger.change(key, |at| at.corrected_by = Some(file.stamp));
                }
                Verdict::Corrected(key)
            }
            Err(trouble) => Verdict::Trouble(trouble),
        }
    }

    /// For each file, the position that its identity or else its name leads to.
    fn claims(&mut self, files: &[Found]) -> Vec<Option<Claim>> {
        let own: Vec<_> = files.iter().map(|file| self.ledger.of(file)).collect();
        let mut claims: Vec<_> =
            files.iter().zip(&own).map(|(file, key)| self.claim((*key)?, file)).collect();
        let mut taken: HashSet<Key> = claims.iter().flatten().map(|Claim(key, _)| *key).collect();
        for ((file, own), claim) in files.iter().zip(own).zip(&mut claims) {
            if claim.is_none() {
                let namesakes = self.ledger.named(&file.name()).filter(|key| !taken.contains(key));
                let namesakes = namesakes.filter(|key| !self.was_cleaned(*key));
                let namesake =
                    namesakes.min_by_key(|key| self.ledger[*key].missing_since_ns.is_some());
                *claim =
                    namesake.filter(|key| Some(*key) != own).and_then(|it| self.claim(it, file));
                taken.extend(claim.as_ref().map(|Claim(key, _)| *key));
            }
        }
        claims
    }

    /// Whether its name is free for the next delivery, though a crash or a second link has kept the
    /// position from being forgotten.
    fn was_cleaned(&self, key: Key) -> bool {
        let at = &self.ledger[key];
        self.is_cleaned && at.may_be_cleaned && at.finished && !at.has_lost
    }

    fn claim(&mut self, key: Key, file: &Found) -> Option<Claim> {
        match self.ledger[key].compare(file, self.input, || self.watcher.finality(file)) {
            Ok(Likeness::Other) => None,
            likeness => Some(Claim(key, likeness)),
        }
    }

    /// Passes the positions of files that were rotated by copying to their copies. Gives the places
    /// of those that it is too early to judge, each with its original and how long it is held.
    fn find_copies(
        &mut self,
        files: &[Found],
        empty: &[Found],
        claims: &mut [Option<Claim>],
    ) -> HashMap<usize, (Key, Duration)> {
        let is_under_way = |claim: &Claim| claim.is_same() && self.ledger[claim.0].length() > 0;
        let suspects = files.iter().zip(&*claims).enumerate().flat_map(|(place, (file, claim))| {
            let is_fresh = !claim.as_ref().is_some_and(is_under_way);
            let names = is_fresh.then(|| originals(&file.name())).into_iter().flatten();
            names.flat_map(|name| self.ledger.named(&name)).map(move |key| (place, key))
        });
        let (suspects, mut held): (Vec<_>, _) = (suspects.collect(), HashMap::new());
        if suspects.is_empty() {
            return held;
        }
        let names: HashSet<_> = files.iter().chain(empty).map(Found::name).collect();
        let claimed = claims.iter().enumerate().filter_map(|(at, it)| Some((it.as_ref()?.0, at)));
        let (mut claimants, mut heirs): (HashMap<_, _>, _) = (claimed.collect(), HashSet::new());
        for (place, key) in suspects {
            let (file, claimant) = (&files[place], claimants.get(&key).copied());
            if heirs.contains(&place) || claimant == Some(place) {
                continue;
            }
            let is_intact =
                claimant.is_some_and(|at| claims[at].as_ref().is_some_and(Claim::is_same));
            // A file that is only gone may well be followed by another with the same records.
            let is_rotated = names.contains(self.ledger[key].name.as_str())
                || Compression::of(&file.path).is_some();
            let copy = match is_intact {
                true => self.await_rotation(key, file),
                false => is_rotated.then(|| self.inherit(key, file)).flatten(),
            };
            match copy {
                Some(Kinship::Held(wait)) => _ = held.insert(place, (key, wait)),
                Some(Kinship::Heir(key)) => {
                    claimants.insert(key, place).into_iter().for_each(|at| claims[at] = None);
                    if let Some(Claim(own, _)) =
                        claims[place].replace(Claim(key, Ok(Likeness::Same)))
                    {
                        claimants.remove(&own);
                    }
                    held.remove(&place);
                    heirs.insert(place);
                }
                None => {}
            }
        }
        held
    }

    /// Holds a fresh file that begins like an intact one, or may yet.
    fn await_rotation(&mut self, original: Key, file: &Found) -> Option<Kinship> {
        let (first, wait) = (self.ledger[original].first?, self.watcher.rotates_in(file));
        let is_like =
            || self.input.first_record(file, Finality::Open).is_none_or(|its| its == first);
        (!wait.is_zero() && is_like()).then_some(Kinship::Held(wait))
    }

    /// Whether a file has what was read of one that has it no longer.
    fn inherit(&mut self, original: Key, file: &Found) -> Option<Kinship> {
        let at = &self.ledger[original];
        at.first?;
        match at.compare(file, self.input, || self.watcher.finality(file)) {
            Ok(Likeness::Same) => Some(Kinship::Heir(original)),
            // The original was written to, and read, after it had been copied.
            Ok(Likeness::Corrected) if file.stamp.modified_ns <= at.stamp.modified_ns => {
                let end = self.input.skim(file, Finality::Final, |_| false).ok();
                let end = end.filter(|end| end.taken.length < at.length())?;
                self.ledger.change(original, |at| at.advance(&end));
                Some(Kinship::Heir(original))
            }
            Err(Trouble::Changed | Trouble::Incomplete) => {
                Some(Kinship::Held(self.watcher.advances_in(file)))
            }
            Ok(_) | Err(Trouble::Refused(_)) => None,
        }
    }
}
