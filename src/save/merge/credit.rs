//! The part of a counter that was read back from a platform.
//!
//! A value that was read back stands for play whose save may still arrive. So it is not added to the
//! counter, but is a floor: that value, plus the play since. The credit is how far the floor exceeds
//! the play that saves have recorded.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counter::clamp;
use super::version_vector::ReplicaId;
use crate::limits;
use crate::util::json::Amount;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Credit {
    /// The part of the counter's value that no recorded play accounts for.
    pub amount: Amount,
    /// One for each concurrent reading, highest first.
    floors: Vec<Floor>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Floor {
    /// The platform's value.
    read: Amount,
    /// What each replica has added that `read` does not include.
    added: BTreeMap<ReplicaId, Amount>,
}

impl Floor {
    fn get_value(&self) -> f64 {
        self.added.values().fold(self.read.0, |sum, added| clamp(sum + added.0))
    }
}

impl Credit {
    /// Records that reading `remote` has raised the counter by `increase`.
    pub fn record_reading(&mut self, remote: f64, increase: f64) {
        self.amount.0 = clamp(self.amount.0 + increase);
        self.floors = vec![Floor { read: Amount(remote), added: BTreeMap::new() }];
    }

    /// Raises each floor by an `amount` that `replica` has played.
    pub fn add_play(&mut self, replica: ReplicaId, amount: f64) {
        for floor in &mut self.floors {
            if floor.added.len() >= limits::DEVICES && !floor.added.contains_key(&replica) {
                *floor = Floor { read: Amount(floor.get_value()), added: BTreeMap::new() };
            }
            let added = floor.added.entry(replica).or_default();
            added.0 = clamp(added.0 + amount);
        }
    }

    /// Merges the credits of `sides`, each with its counter's value. `counted` is the merged value
    /// without any credit. Returns the value with it.
    pub fn merge<'a>(sides: impl Iterator<Item = (&'a Self, f64)>, counted: f64) -> (f64, Self) {
        let (mut floors, mut value) = (Vec::<Floor>::new(), counted);
        for (credit, side_value) in sides.filter(|(credit, _)| credit.amount.0 > 0.0) {
            value = value.max(side_value);
            for floor in &credit.floors {
                let Some(same) = floors.iter_mut().find(|other| other.read == floor.read) else {
                    floors.push(floor.clone());
                    continue;
                };
                for (replica, added) in &floor.added {
                    let own = same.added.entry(*replica).or_default();
                    own.0 = own.0.max(added.0);
                }
            }
        }
        floors.retain(|floor| floor.get_value() > counted);
        floors.sort_by(|a, b| {
            b.get_value().total_cmp(&a.get_value()).then(b.read.0.total_cmp(&a.read.0))
        });
        floors.truncate(limits::DEVICES);
        let value = floors.first().map_or(value, |floor| floor.get_value().max(value));
        (value, Self { amount: Amount(clamp(value - counted)), floors })
    }
}
