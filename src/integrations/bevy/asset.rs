//! Definitions as a hot-reloadable asset.

use std::any::TypeId;
use std::collections::HashSet;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use bevy_app::{App, PostUpdate, PreStartup};
use bevy_asset::io::Reader;
use bevy_asset::{
    Asset, AssetApp, AssetEvent, AssetEventSystems, AssetLoadFailedEvent, AssetLoader, AssetServer,
    AssetServerMode, Assets, AsyncReadExt, Handle, LoadContext,
};
use bevy_ecs::prelude::*;
use bevy_reflect::TypePath;

use super::{Laurels, LaurelsSystems};
use crate::{Definition, Definitions, Snapshot, limits};

/// A JSON file of definitions. See [`LaurelsPlugin::asset`](super::LaurelsPlugin::asset).
#[derive(Asset, TypePath, Debug)]
pub struct AchievementList(pub Definitions);

/// `.meta` files contain this type's name and path, so neither may change between Bevy versions.
#[derive(TypePath)]
#[type_path = "laurels::integrations::bevy::asset"]
struct Loader {
    /// Bevy borrows these as a slice of `&str`, so each is leaked, once per app.
    extensions: Vec<&'static str>,
}

impl AssetLoader for Loader {
    type Asset = AchievementList;
    type Settings = ();
    type Error = BevyError;

    async fn load(
        &self,
        reader: &mut dyn Reader,
        (): &(),
        _: &mut LoadContext<'_>,
    ) -> Result<AchievementList> {
        let mut bytes = Vec::new();
        reader.take(limits::DEFINITIONS_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
        Ok(AchievementList(Definitions::from_json(bytes)?))
    }

    fn extensions(&self) -> &[&str] {
        &self.extensions
    }
}

/// The definition assets that the plugin loads.
#[derive(Resource)]
struct DefinitionAssets {
    handles: Vec<Handle<AchievementList>>,
    /// The ids that came from the assets. Definitions registered in code survive a reload.
    applied_ids: DefinitionIds,
}

/// The ids in a list of definitions. Stats, pools and achievements have separate namespaces.
#[derive(Default)]
struct DefinitionIds {
    stats: HashSet<String>,
    pools: HashSet<String>,
    achievements: HashSet<String>,
}

pub(super) fn add_asset_systems(app: &mut App, paths: &[String]) {
    let Some(server) = app.world().get_resource::<AssetServer>().cloned() else {
        app.world().resource::<Laurels>().report("add `AssetPlugin` before `LaurelsPlugin`");
        return;
    };
    app.init_asset::<AchievementList>().register_asset_loader(Loader { extensions: Vec::new() });
    if server.mode() == AssetServerMode::Processed {
        app.add_systems(PreStartup, register_extensions);
    }
    let handles = paths.iter().map(|path| server.load(path)).collect();
    app.insert_resource(DefinitionAssets { handles, applied_ids: DefinitionIds::default() })
        .add_systems(
            PostUpdate,
            apply_assets.in_set(LaurelsSystems::Load).after(AssetEventSystems),
        );
}

/// Registers the loader for the assets' extensions, since Bevy's processor ignores a file whose
/// extension has no loader. It runs after the game's plugins, so that their loaders take
/// precedence.
fn register_extensions(
    server: Res<AssetServer>,
    state: Res<DefinitionAssets>,
    laurels: Res<Laurels>,
) {
    for path in state.handles.iter().filter_map(Handle::path) {
        let Some(extension) = path.get_full_extension() else { continue };
        // The lookup is pending only if another loader is preregistered and not yet registered.
        let lookup = pin!(server.get_asset_loader_with_extension(extension));
        match lookup.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Err(_)) => {
                server.register_loader(Loader { extensions: vec![extension.to_owned().leak()] })
            }
            Poll::Ready(Ok(loader))
                if loader.asset_type_id() == TypeId::of::<AchievementList>() => {}
            _ => laurels.report(format!(
                "another loader has the extension of \"{path}\", so it loads only if its .meta \
                 file names this one; give it an extension of its own, as in \
                 \"game.achievements.json\""
            )),
        }
    }
}

fn apply_assets(
    mut laurels: ResMut<Laurels>,
    mut state: ResMut<DefinitionAssets>,
    assets: Res<Assets<AchievementList>>,
    mut events: MessageReader<AssetEvent<AchievementList>>,
    mut failures: MessageReader<AssetLoadFailedEvent<AchievementList>>,
) {
    // Bevy keeps the old asset when a reload fails, and so the engine keeps its definitions.
    for failure in failures.read() {
        laurels.report(failure.error.to_string());
    }
    let changes = events
        .read()
        .filter(|event| matches!(event, AssetEvent::Added { .. } | AssetEvent::Modified { .. }));
    if changes.count() == 0 {
        return;
    }
    let loaded: Option<Vec<_>> = state.handles.iter().map(|handle| assets.get(handle)).collect();
    let Some(loaded) = loaded else { return };
    let from_files =
        loaded.iter().fold(Definitions::default(), |joined, list| joined.join(list.0.clone()));
    let ids = DefinitionIds {
        stats: from_files.stats().iter().map(|stat| stat.id.clone()).collect(),
        pools: from_files.pools().iter().map(|pool| pool.id.clone()).collect(),
        achievements: from_files.iter().map(|definition| definition.id.clone()).collect(),
    };

    let from_code = collect_non_asset_definitions(&laurels.snapshot(), [&state.applied_ids, &ids]);
    if let Err(error) = laurels.replace_achievements(from_code.join(from_files)) {
        laurels.report(error);
        return;
    }
    state.applied_ids = ids;
    if !laurels.is_ready() {
        laurels.set_ready();
    }
}

/// Returns the stats, pools and achievements of `snapshot` whose ids are in neither of `assets`.
fn collect_non_asset_definitions(snapshot: &Snapshot, assets: [&DefinitionIds; 2]) -> Definitions {
    let stats = snapshot.stats().map(|entry| entry.definition);
    let stats = stats.filter(|stat| !assets.iter().any(|ids| ids.stats.contains(&stat.id)));
    let pools = snapshot.catalog.pools();
    let pools = pools.filter(|pool| !assets.iter().any(|ids| ids.pools.contains(&pool.id)));
    let achievements = snapshot
        .definitions()
        .iter()
        .filter(|definition| !assets.iter().any(|ids| ids.achievements.contains(&definition.id)));
    Definitions::new(stats.cloned(), achievements.map(|definition| Definition::clone(definition)))
        .with_pools(pools.cloned())
}
