//! Versions in a game that keeps the export in its own save, and loading into a disposed engine.

use laurels::{Achievements, Builder, MemoryStorage, Persist, SaveData, SaveError, json};

use crate::support::*;

fn create_game() -> Builder {
    create_builder(
        json!([{ "id": "a", "scope": "slot", "trigger": { "event": "a", "count": 1000 } }]),
    )
}

fn multiply_by_ten(save: &mut SaveData) -> Result<(), laurels::BoxError> {
    save.set_progress("a", save.progress("a") * 10.0);
    Ok(())
}

fn create_played_engine(builder: Builder) -> Achievements {
    let engine = builder.build().unwrap();
    engine.play(&["a"; 2]);
    engine
}

type Load = fn(&Achievements, SaveData) -> Result<(), SaveError>;
const LOADS: [Load; 3] = [Achievements::import, Achievements::merge, Achievements::restore_slot];

#[test]
fn an_export_carries_the_version_also_after_a_reset() {
    let engine = create_played_engine(create_game().version(3));
    assert_eq!([engine.export().version(), engine.export_slot().version()], [3, 3]);
    engine.reset_all();
    assert_eq!(engine.export().version(), 3);
}

#[test]
fn every_way_in_migrates_once() {
    let (old, patched) = (create_played_engine(create_game().version(1)).export(), || {
        create_game().migrate(2, multiply_by_ten)
    });
    let restored = patched().restore(old.clone()).build().unwrap();
    let again = patched().restore(restored.export()).build().unwrap();
    assert_eq!([restored.get_current("a"), again.get_current("a")], [20.0, 20.0]);
    for load in LOADS {
        let engine = patched().build().unwrap();
        load(&engine, old.clone()).unwrap();
        load(&engine, engine.export()).unwrap();
        assert_eq!((engine.get_current("a"), engine.export().version()), (20.0, 2));
    }
}

#[test]
fn a_newer_export_is_refused_unless_the_game_has_no_version() {
    let newer = create_played_engine(create_game().version(5)).export();
    let rejection = create_game().version(4).restore(newer.clone()).build().unwrap_err();
    assert_mentions(rejection, &["from game version 5"]);
    for load in LOADS {
        let engine = create_game().version(4).build().unwrap();
        assert!(matches!(load(&engine, newer.clone()), Err(SaveError::NewerVersion { .. })));
        assert_eq!(engine.get_current("a"), 0.0);
    }
    assert_eq!(create_game().restore(newer).build().unwrap().get_current("a"), 2.0);
}

#[test]
fn the_steps_of_the_builder_and_of_persist_run_together() {
    let storage = MemoryStorage::new();
    drop(create_played_engine(create_game().persist(Persist::new(storage.clone()))));
    let persist = Persist::new(storage).migrate(2, multiply_by_ten);
    let add_one = |save: &mut SaveData| {
        save.set_progress("a", save.progress("a") + 1.0);
        Ok(())
    };
    let engine = create_game().persist(persist).migrate(1, add_one).version(3).build().unwrap();
    assert_eq!((engine.get_current("a"), engine.export().version()), (30.0, 3));
}

#[test]
fn loading_into_a_disposed_engine_is_an_error() {
    let (save, engine) =
        (create_played_engine(create_game()).export(), create_game().build().unwrap());
    engine.dispose().unwrap();
    for load in LOADS {
        assert!(matches!(load(&engine, save.clone()), Err(SaveError::Disposed)));
    }
    assert_eq!(engine.get_current("a"), 0.0);
}
