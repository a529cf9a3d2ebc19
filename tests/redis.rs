//! `RedisStorage` against a real `redis-server`, which each test starts on loopback.

mod error_hook;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use error_hook::{allow_problems, create_strict_builder};
use laurels::{Achievements, BuildError, Definition, Definitions, Persist};
use laurels::{RedisStorage, Storage, StorageError};

/// A port that is free now, and that no other test of this program is given. It is below the range
/// that the system picks from for outgoing connections.
fn free_port() -> u16 {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    loop {
        let port = first + TRIED.fetch_add(1, Ordering::Relaxed);
        // A listener would be no good as a probe, since a process that is being spawned inherits it.
        if TcpStream::connect(("127.0.0.1", port)).is_err() {
            return port;
        }
    }
}

#[track_caller]
fn eventually(mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

struct Server {
    folder: tempfile::TempDir,
    port: u16,
    options: String,
    process: Option<Child>,
}

impl Server {
    fn new() -> Self {
        Self::with("")
    }

    fn with(options: &str) -> Self {
        let (folder, options) = (tempfile::tempdir().unwrap(), options.to_owned());
        let mut server = Self { folder, port: free_port(), options, process: None };
        server.start();
        server
    }

    fn start(&mut self) {
        let options = format!(
            "--bind 127.0.0.1 --port {} --appendonly yes --appendfsync no {}",
            self.port, self.options
        );
        let mut command = Command::new("redis-server");
        command.args(options.split_whitespace()).current_dir(&self.folder).stdout(Stdio::null());
        self.process = Some(command.spawn().expect("install redis-server"));
        eventually(|| redis::cmd("DBSIZE").exec(&mut self.client()).is_ok());
    }

    #[track_caller]
    fn command<T: redis::FromRedisValue>(&self, words: &str) -> T {
        redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).query(&mut self.client()).unwrap()
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn client(&self) -> redis::Client {
        redis::Client::open(("127.0.0.1", self.port)).unwrap()
    }

    fn storage(&self) -> RedisStorage {
        RedisStorage::new(self.client())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn player(storage: RedisStorage) -> Result<Achievements, BuildError> {
    let definitions = (0..40).map(|number| Definition::new(number.to_string()));
    create_strict_builder()
        .definitions(definitions)
        .persist(Persist::new(storage).name("a b\r\n*"))
        // The tests stop the server, race writers and deny INFO.
        .on_error(allow_problems(&["cannot use the save", "let this user run INFO"]))
        .build()
}

#[test]
fn a_stale_writer_gets_a_conflict_and_overwrites_nothing() {
    let server = Server::new();
    let [mut one, mut two] = [server.storage(), server.storage()];
    assert_eq!([one.read("k").unwrap(), two.read("k").unwrap()], [None, None]);
    one.write("k", b"one").unwrap();
    assert!(matches!(two.write("k", b"two"), Err(StorageError::Conflict)));
    assert_eq!(two.read("k").unwrap().unwrap(), b"one");
    two.write("k", b"two").unwrap();
    assert!(matches!(one.write("k", b"three"), Err(StorageError::Conflict)));
}

#[test]
fn two_engines_that_write_at_once_lose_no_unlock() {
    let server = Server::new();
    std::thread::scope(|scope| {
        for (half, engine) in [0, 20].map(|half| (half, player(server.storage()).unwrap())) {
            scope.spawn(move || {
                for number in half..half + 20 {
                    assert!(engine.unlock(&number.to_string()));
                    // A flush gives way after some conflicts in a row.
                    assert!((0..20).any(|_| engine.flush().is_ok()));
                }
            });
        }
    });
    assert_eq!(player(server.storage()).unwrap().unlocked_ids().len(), 40);
}

#[test]
fn a_player_outlives_a_restart_of_the_server() {
    let mut server = Server::new();
    let (storage, idle) = (server.storage(), server.storage());
    drop(player(idle.clone()).unwrap());
    let engine = player(storage.clone()).unwrap();
    engine.unlock("1");
    engine.flush().unwrap();

    server.stop();
    engine.unlock("2");
    assert!(engine.flush().is_err());
    assert!(player(storage).is_err(), "a server that is down is not an empty save");
    server.start();
    engine.dispose().unwrap();
    // This pool still holds a connection to the old process.
    assert_eq!(player(idle).unwrap().unlocked_ids(), ["1", "2"]);
}

#[test]
fn a_server_that_lost_its_data_is_given_the_save_again() {
    let server = Server::new();
    let engine = player(server.storage()).unwrap();
    engine.unlock("1");
    engine.flush().unwrap();
    server.command::<()>("FLUSHALL");
    engine.unlock("2");
    engine.flush().unwrap();
    assert_eq!(player(server.storage()).unwrap().unlocked_ids(), ["1", "2"]);
}

#[test]
fn a_write_that_arrives_after_its_timeout_does_not_bring_back_a_lost_streak() {
    let server = Server::new();
    let streak =
        r#"[{"id":"streak","trigger":{"event":"won","count":5,"resetOn":{"event":"lost"}}}]"#;
    let player = || {
        let builder = create_strict_builder().definitions(Definitions::from_json(streak).unwrap());
        let persist = Persist::new(server.storage()).interval(Duration::MAX);
        builder
            .persist(persist)
            .on_error(allow_problems(&["Redis did not answer"]))
            .build()
            .unwrap()
    };
    let engine = player();
    engine.events().emit("won", &());
    engine.flush().unwrap();

    server.signal("STOP");
    engine.events().emit("won", &());
    assert!(engine.flush().is_err());
    server.signal("CONT");
    // The write that timed out now arrives. The streak is lost only after that, since the engine
    // saves in the background and could replace the 2 before the test has seen it.
    eventually(|| player().progress("streak").unwrap().current == 2.0);

    engine.events().emit("lost", &());
    engine.flush().unwrap();
    assert_eq!(
        [engine, player()].map(|engine| engine.progress("streak").unwrap().current),
        [0.0, 0.0]
    );
}

#[test]
fn a_server_that_may_evict_saves_is_refused_unless_the_game_allows_it() {
    let server = Server::new();
    let playing = player(server.storage()).unwrap();
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        server.command::<()>(&format!("CONFIG SET maxmemory-policy {policy}"));
        let refusal = player(server.storage()).unwrap_err().to_string();
        assert!(refusal.contains(policy) && refusal.contains("allow_eviction"), "{refusal}");
    }
    assert!(player(server.storage().allow_eviction()).unwrap().unlock("1"));
    // This engine was playing before the policy changed, and must read the other's save to merge.
    playing.unlock("2");
    playing.dispose().unwrap();

    server.command::<()>("CONFIG SET maxmemory-policy volatile-lru");
    assert_eq!(player(server.storage()).unwrap().unlocked_ids().len(), 2);
}

#[test]
fn a_user_who_may_not_ask_for_the_eviction_policy_can_save_and_is_warned_once() {
    let server = Server::new();
    server.command::<()>("ACL SETUSER default -@dangerous");
    let (sender, problems) = std::sync::mpsc::channel();
    let storage = server.storage();
    for storage in [storage.clone(), storage, server.storage().allow_eviction()] {
        let sender = sender.clone();
        let engine = Achievements::builder()
            .persist(Persist::new(storage))
            .on_error(move |problem| sender.send(problem.to_string()).unwrap());
        engine.build().unwrap().pump();
    }
    let problems = Vec::from_iter(problems.try_iter());
    assert!(matches!(&problems[..], [problem] if problem.contains("INFO")), "{problems:?}");

    assert!(player(server.storage()).unwrap().unlock("1"));
    assert_eq!(player(server.storage()).unwrap().unlocked_ids(), ["1"]);
}

#[test]
fn a_replica_is_an_error_until_it_is_promoted() {
    let primary = Server::with("--repl-diskless-sync-delay 0");
    assert!(player(primary.storage()).unwrap().unlock("1"));
    // The replica cannot synchronise while its primary is stopped.
    primary.signal("STOP");
    let replica = Server::with(&format!("--replicaof 127.0.0.1 {}", primary.port));
    let storage = replica.storage();
    let assert_is_refused = || {
        let error = player(storage.clone()).unwrap_err().to_string();
        assert!(error.contains("is a replica"), "{error}");
    };
    assert_is_refused();

    replica.command::<()>("CONFIG SET replica-read-only no");
    assert_is_refused();
    replica.command::<()>("CONFIG SET replica-read-only yes");
    replica.command::<()>("ACL SETUSER default -info");
    assert_is_refused();

    primary.signal("CONT");
    eventually(|| redis::cmd("DBSIZE").query(&mut replica.client()) == Ok(1));
    assert_is_refused();
    replica.command::<()>("REPLICAOF NO ONE");
    assert_eq!(player(storage).unwrap().unlocked_ids(), ["1"]);
}

#[test]
fn a_stalled_server_fails_build_with_a_timeout_that_says_so() {
    let server = Server::new();
    let connected = server.storage();
    drop(player(connected.clone()).unwrap());
    server.signal("STOP");
    for storage in [connected, server.storage()] {
        let refusal = player(storage.timeout(Duration::from_millis(200))).unwrap_err().to_string();
        assert!(refusal.ends_with("Redis did not answer within 200ms"), "{refusal}");
    }
}

/// Each byte comes well within the timeout, so only a limit on the whole request can end this one.
#[test]
fn the_timeout_covers_the_whole_request_and_not_each_step_of_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = redis::Client::open(("127.0.0.1", listener.local_addr().unwrap().port())).unwrap();
    std::thread::spawn(move || -> std::io::Result<()> {
        let (mut stream, _) = listener.accept()?;
        loop {
            stream.write_all(b"+")?;
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let mut storage = RedisStorage::new(client).timeout(Duration::from_millis(200));
    let Err(StorageError::Io(error)) = storage.read("k") else { panic!("it should time out") };
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn an_idle_connection_that_has_gone_silent_is_replaced_within_the_timeout() {
    let server = Server::new();
    assert!(player(server.storage()).unwrap().unlock("1"));
    // A proxy, through which the test can tell Redis to stop answering on one connection.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = redis::Client::open(("127.0.0.1", listener.local_addr().unwrap().port())).unwrap();
    let (port, (sender, upstreams)) = (server.port, std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let mut far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut to_near, mut from_far) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            sender.send(far.try_clone().unwrap()).unwrap();
            std::thread::spawn(move || std::io::copy(&mut near, &mut far));
            std::thread::spawn(move || std::io::copy(&mut from_far, &mut to_near));
        }
    });
    let storage = RedisStorage::new(client);
    drop(player(storage.clone()).unwrap());
    upstreams.recv().unwrap().write_all(b"CLIENT REPLY OFF\r\n").unwrap();
    assert_eq!(player(storage).unwrap().unlocked_ids(), ["1"]);
    assert_eq!(upstreams.try_iter().count(), 1, "one new connection");
}

#[cfg(feature = "redis-tls")]
#[test]
fn saves_go_over_tls_and_a_certificate_that_is_not_trusted_is_refused() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out cert";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(&folder).output();
    assert!(made.expect("install openssl").status.success());
    let _server = Server::with(&format!(
        "--tls-port {port} --tls-auth-clients no --tls-key-file {0}/key --tls-cert-file {0}/cert",
        folder.path().display()
    ));
    let storage = |suffix| {
        RedisStorage::new(
            redis::Client::open(format!("rediss://127.0.0.1:{port}/{suffix}")).unwrap(),
        )
    };
    let refusal = player(storage("")).unwrap_err().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
    assert!(player(storage("#insecure")).unwrap().unlock("1"));
    assert_eq!(player(storage("#insecure")).unwrap().unlocked_ids(), ["1"]);
}

#[cfg(feature = "redis-cluster")]
#[test]
fn a_cluster_spreads_saves_over_its_nodes_and_each_nodes_policy_is_checked() {
    let bus_ports = [free_port(), free_port()];
    let nodes =
        bus_ports.map(|port| Server::with(&format!("--cluster-enabled yes --cluster-port {port}")));
    nodes[0].command::<()>("CLUSTER ADDSLOTSRANGE 0 8191");
    nodes[1].command::<()>("CLUSTER ADDSLOTSRANGE 8192 16383");
    nodes[0].command::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[1].port, bus_ports[1]));
    for node in &nodes {
        eventually(|| node.command::<String>("CLUSTER INFO").contains("cluster_state:ok"));
    }
    let client = redis::cluster::ClusterClient::new([("127.0.0.1", nodes[0].port)]).unwrap();
    let storage = RedisStorage::cluster(client);

    // The key "b" is in slot 3300, and "a" is in slot 15495.
    for key in ["b", "a"] {
        let [mut one, mut two] = [storage.clone(), storage.clone()];
        assert_eq!([one.read(key).unwrap(), two.read(key).unwrap()], [None, None]);
        one.write(key, b"one").unwrap();
        assert!(matches!(two.write(key, b"two"), Err(StorageError::Conflict)));
        assert_eq!(two.read(key).unwrap().unwrap(), b"one");
    }
    assert_eq!(nodes.each_ref().map(|node| node.command::<Vec<String>>("KEYS *")), [["b"], ["a"]]);

    nodes[1].command::<()>("CONFIG SET maxmemory-policy allkeys-lru");
    assert_eq!(["b", "a"].map(|key| storage.clone().read(key).is_ok()), [true, false]);

    nodes[0].signal("STOP");
    let stalled = storage.timeout(Duration::from_millis(200)).read("b").unwrap_err();
    assert_eq!(stalled.to_string(), "Redis did not answer within 200ms");
}
