//! The accounts that own a save, and the parts of the save that were imported.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::{EntryKind, SaveData, SavedStat};
use crate::rules::{Counter, RuleRecord};
use crate::util::json;

/// A save's accounts and imports. Both are copy-on-write.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Provenance {
    /// The player's account id, by platform name.
    pub accounts: Arc<BTreeMap<SmolStr, SmolStr>>,
    /// Whether the save has ever been compared with a platform's stats.
    pub has_synced: bool,
    pub imports: Imports,
}

/// The one account whose play an import mark stands for, as `platform:id`, with a line for each platform. `None` if that is
/// unknown, or if there are several. A mark has no effect while its owner is the save's account.
pub(crate) type Owner = Option<SmolStr>;

pub(crate) fn format_owner(platform: &str, account: &str) -> SmolStr {
    format_smolstr!("{platform}:{account}")
}

/// A part of an entry that can be marked as imported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    Progress,
    Stat,
    /// An unlock that was adopted from a platform, where it may have been another player's.
    Adoption,
    /// An earned unlock. It has its own flag, so its mark only records its owner.
    Unlock,
}

impl Part {
    const ALL: [Self; 4] = [Self::Progress, Self::Stat, Self::Adoption, Self::Unlock];

    /// Returns the parts that an entry of `kind` has.
    pub fn of(kind: EntryKind) -> &'static [Self] {
        match kind {
            EntryKind::Achievement => &[Self::Progress, Self::Adoption, Self::Unlock],
            EntryKind::Stat => &[Self::Stat],
        }
    }
}

/// A part, the id that it belongs to, and its owner.
pub(crate) type Mark<'a> = (Part, &'a SmolStr, &'a Owner);

/// For each [`Part`], the ids whose value includes imported data.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Imports(Option<Arc<[BTreeMap<SmolStr, Owner>; 4]>>);

impl Imports {
    /// Returns the owner of the mark on `part` of `id`, if there is such a mark.
    pub fn get(&self, part: Part, id: &str) -> Option<&Owner> {
        self.0.as_ref()?[part as usize].get(id)
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|maps| maps.iter().all(BTreeMap::is_empty))
    }

    pub fn iter(&self) -> impl Iterator<Item = Mark<'_>> {
        let maps = self.0.iter().flat_map(|maps| Part::ALL.into_iter().zip(maps.iter()));
        maps.flat_map(|(part, map)| map.iter().map(move |(id, owner)| (part, id, owner)))
    }

    /// Adds a mark. If there is one with another owner, it is left with none.
    pub fn insert(&mut self, part: Part, id: &str, owner: Owner) {
        let map = &mut Arc::make_mut(self.0.get_or_insert_default())[part as usize];
        let entry = map.entry(id.into());
        entry
            .and_modify(|existing| _ = existing.take_if(|old| Some(&*old) != owner.as_ref()))
            .or_insert(owner);
    }

    /// Removes the mark on `part` of `id`, and returns its owner.
    pub fn remove(&mut self, part: Part, id: &str) -> Option<Owner> {
        self.get(part, id)?;
        Arc::make_mut(self.0.as_mut()?)[part as usize].remove(id)
    }

    pub(super) fn rename(&mut self, kind: EntryKind, from: &str, to: &str) {
        for &part in Part::of(kind) {
            if let Some(owner) = self.remove(part, from) {
                self.insert(part, to, owner);
            }
        }
    }
}

impl<'a> FromIterator<Mark<'a>> for Imports {
    fn from_iter<I: IntoIterator<Item = Mark<'a>>>(marks: I) -> Self {
        let mut imports = Self::default();
        for (part, id, owner) in marks {
            imports.insert(part, id, owner.clone());
        }
        imports
    }
}

impl Provenance {
    /// Returns `true` if `owner` is one of the save's accounts.
    pub fn is_own(&self, owner: &str) -> bool {
        let mut pairs =
            owner.split('\n').flat_map(|owner| self.accounts.iter().map(move |a| (owner, a)));
        pairs.any(|(owner, (platform, account))| {
            owner.strip_prefix(platform.as_str()).and_then(|rest| rest.strip_prefix(':'))
                == Some(account)
        })
    }

    /// Returns the owner of some mark, other than the save's own accounts.
    pub fn find_other_owner(&self) -> Option<&SmolStr> {
        self.imports
            .iter()
            .filter_map(|(.., owner)| owner.as_ref())
            .find(|owner| !self.is_own(owner))
    }

    /// Returns `None` if `part` of `id` has no mark, and otherwise whether the mark's owner is one of
    /// the save's accounts or `also_own`.
    pub fn is_mark_own(&self, part: Part, id: &str, also_own: Option<&SmolStr>) -> Option<bool> {
        let owner = self.imports.get(part, id)?.as_ref();
        Some(owner.is_some_and(|owner| Some(owner) == also_own || self.is_own(owner)))
    }

    /// Returns `true` if `self` and `other` have different accounts on some platform.
    pub fn has_account_conflict(&self, other: &Self) -> bool {
        let differs = |(platform, own)| other.accounts.get(platform).is_some_and(|id| id != own);
        self.accounts.iter().any(differs)
    }

    /// Adds the accounts of `other` on the platforms where this has none, and its `has_synced`.
    pub fn add_missing_accounts(&mut self, other: &Self) {
        self.has_synced |= other.has_synced;
        for (platform, account) in other.accounts.iter() {
            if !self.accounts.contains_key(platform) {
                Arc::make_mut(&mut self.accounts).insert(platform.clone(), account.clone());
            }
        }
    }
}

impl SaveData {
    /// Drops the accounts. Unless the save is of an account in `own`, marks all of it as imported
    /// except the unlocks that `has_earned` accepts.
    pub(crate) fn mark_imported(&mut self, own: &Provenance, has_earned: &dyn Fn(&str) -> bool) {
        for earlier in &mut self.unmigrated {
            earlier.mark_imported(own, has_earned);
        }
        let has_conflict = self.provenance.has_account_conflict(own);
        let accounts = std::mem::take(&mut self.provenance.accounts);
        let owners = accounts.iter().map(|(platform, id)| format_owner(platform, id));
        if !has_conflict && owners.clone().any(|owner| own.is_own(&owner)) {
            return;
        }
        self.provenance.has_synced = false;
        let owners = Vec::from_iter(owners.filter(|owner| !own.is_own(owner)));
        let owner = (!owners.is_empty()).then(|| SmolStr::from(owners.join("\n")));
        let mut imports = self.provenance.imports.clone();
        for (id, saved) in &mut self.entries {
            let Some(unlock) = &mut saved.unlock else { continue };
            let was_imported = std::mem::replace(&mut unlock.imported, !has_earned(id));
            // A guest's unlock in this save may have needed the progress of its owner.
            let has_mark = imports.get(Part::Unlock, id).is_some();
            if unlock.imported && (has_mark || (!was_imported && owner.is_some())) {
                imports.insert(Part::Unlock, id, owner.clone());
            }
        }
        let entries =
            self.entries.keys().flat_map(|id| [(Part::Progress, id), (Part::Adoption, id)]);
        for (part, id) in entries.chain(self.stats.keys().map(|id| (Part::Stat, id))) {
            if self.has_part(part, id) {
                imports.insert(part, id, owner.clone());
            }
        }
        self.set_imports(&imports);
    }

    /// Removes the import mark from each part that `own` had reached without an import.
    pub(crate) fn clear_earned_imports(&mut self, own: &Self) {
        let imports = self.provenance.imports.iter();
        self.provenance.imports =
            imports.filter(|(part, id, _)| !own.has_earned(self, *part, id)).collect();
    }

    /// Sets the import marks to those of `imports` whose parts are non-empty in this save.
    pub(crate) fn set_imports(&mut self, imports: &Imports) {
        self.provenance.imports =
            imports.iter().filter(|(part, id, _)| self.has_part(*part, id)).collect();
    }

    /// Returns the provenance of `self`, which is the merge of `sides`. A part is imported if
    /// either side marks it, unless the other side earned at least the same value. If accounts
    /// conflict, the first side's is retained.
    pub(super) fn merge_provenance(&self, sides @ [a, b]: [&Self; 2]) -> Provenance {
        let is_imported = |(part, id, _): &Mark<'_>| {
            let is_merged = match part {
                Part::Stat => self.stats.contains_key(*id),
                _ => self.entries.contains_key(*id),
            };
            !is_merged
                || self.has_part(*part, id)
                    && !sides.iter().any(|side| side.has_earned(self, *part, id))
        };
        let marked = a.provenance.imports.iter().chain(b.provenance.imports.iter());
        let mut merged =
            Provenance { imports: marked.filter(is_imported).collect(), ..a.provenance.clone() };
        merged.add_missing_accounts(&b.provenance);
        merged
    }

    fn get_record(&self, id: &str) -> Option<&RuleRecord> {
        self.entries.get(id)?.record.as_ref()
    }

    fn is_permanently_unlocked(&self, id: &str) -> bool {
        let unlock = self.entries.get(id).and_then(|saved| saved.unlock.as_ref());
        unlock.is_some_and(|unlock| unlock.repeats.is_none())
    }

    fn has_part(&self, part: Part, id: &str) -> bool {
        let unlock = || self.entries.get(id)?.unlock.as_ref();
        match part {
            Part::Progress => self.get_record(id).is_some_and(|record| !record.is_empty()),
            Part::Stat => self.stats.get(id).is_some_and(|stat| !stat.is_empty()),
            Part::Adoption => unlock().is_some_and(|unlock| unlock.adopted),
            Part::Unlock => unlock().is_some_and(|unlock| unlock.imported),
        }
    }

    /// Returns `true` if `part` of `id` is not imported here, and is at least that of `other`.
    fn has_earned(&self, other: &Self, part: Part, id: &str) -> bool {
        if self.provenance.is_mark_own(part, id, None) == Some(false) || !self.has_part(part, id) {
            return false;
        }
        match part {
            Part::Progress => match (self.get_record(id), other.get_record(id)) {
                (Some(RuleRecord::Number(own)), Some(RuleRecord::Number(other))) => own >= other,
                // After a permanent unlock, only `current` is still significant.
                (Some(own), Some(other)) if self.is_permanently_unlocked(id) => {
                    own.current() >= other.current()
                }
                (own, other) => is_same_rule_state(own, other),
            },
            Part::Stat => match (self.stats.get(id), other.stats.get(id)) {
                (Some(own), Some(other)) => is_stat_dominant(own, other),
                _ => false,
            },
            Part::Adoption => true,
            Part::Unlock => false,
        }
    }
}

fn is_same_rule_state(a: Option<&RuleRecord>, b: Option<&RuleRecord>) -> bool {
    let [a, b] = [a, b].map(|record| record.map(|r| (r.current(), json::to_string(&r.save()))));
    a == b
}

/// Returns `true` if the value and each key of `own` are at least as good as those of `other`.
fn is_stat_dominant(own: &SavedStat, other: &SavedStat) -> bool {
    let Some(counter) = own.get_counter() else {
        return is_same_rule_state(own.record.as_ref(), other.record.as_ref());
    };
    let reaches = |own: Option<f64>, other: f64| match counter {
        Counter::Latest(_) => own == Some(other),
        _ => own.is_some_and(|own| counter.select_best(own, other) == own),
    };
    other.value.is_none_or(|value| reaches(own.value, value))
        && other.keys.sorted().into_iter().all(|(key, value)| reaches(own.keys.get(key), value))
}
