//! Many players on one compiled catalog, saved in Redis.
//!
//! `cargo run --example server --features redis -- redis://127.0.0.1:6379`

use laurels::{
    Achievements, BoxError, BuildError, Catalog, Definitions, Persist, RedisStorage, json,
};

struct Server {
    catalog: Catalog,
    storage: RedisStorage,
}

impl Server {
    /// Each engine has a bus of its own, so players never see each other's events.
    fn log_in(&self, player: &str) -> Result<Achievements, BuildError> {
        Achievements::builder()
            .catalog(&self.catalog)
            .persist(Persist::new(self.storage.clone()).prefix("laurels-example").name(player))
            .on_error(|problem| eprintln!("{problem}"))
            .build()
    }
}

fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("give the URL of a Redis server")?;
    let server = Server {
        catalog: Catalog::new(Definitions::from_json(include_str!("achievements.json"))?)?,
        storage: RedisStorage::new(redis::Client::open(url)?),
    };

    for (player, distance) in [("player-1", 400), ("player-2", 150), ("player-1", 700)] {
        let achievements = server.log_in(player)?;
        achievements
            .on_unlock(move |unlocked| println!("{player} unlocked {}", unlocked.title()))
            .detach();
        achievements.events().emit("player:moved", &json!({ "distance": distance }));
        let walked = achievements.progress("marathon").map_or(0.0, |progress| progress.current);
        println!("{player} has walked {walked} metres");
        // Once this returns, the player can log in on any other machine.
        achievements.dispose()?;
    }
    Ok(())
}
