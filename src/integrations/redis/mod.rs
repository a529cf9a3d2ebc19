//! A [`Storage`] backed by Redis.

mod pool;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pool::{ConnectionPool, Server};
use redis::{Client, FromRedisValue};

use crate::{Flusher, Storage, StorageError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the save, its revision and the eviction policy. In a cluster, a script runs on the node
/// that holds its key, so the policy is that node's. Hosted servers often forbid `CONFIG GET`.
///
/// A replica is rejected, since its data may be stale or missing. Without permission for `INFO`, a
/// read-only replica is still detected by an `HDEL` of a nonexistent field. The error reply also
/// closes the connection, so that the next request can reach a new primary.
const READ_SCRIPT: &str = "
    local probe = redis.pcall('HDEL', KEYS[1], '')
    local replication = redis.pcall('INFO', 'replication')
    if type(probe) == 'table' and string.find(probe.err, 'READONLY')
        or type(replication) == 'string' and string.find(replication, 'role:slave') then
        return redis.error_reply('READONLY this Redis server is a replica, so its copy of the ' ..
            'save may be stale or missing; connect to the primary')
    end
    local fields = redis.call('HMGET', KEYS[1], 'save', 'revision')
    local info = redis.pcall('INFO', 'memory')
    local policy = type(info) == 'string' and string.match(info, 'maxmemory_policy:(%S+)')
    return {fields[1], fields[2], policy or false}";

/// Returns the new revision, or nil on a conflict. A revision is the content's hash rather than a
/// counter, so that it cannot repeat after a server loses data.
const COMPARE_AND_SET_SCRIPT: &str = "
    if (redis.call('HGET', KEYS[1], 'revision') or '') ~= ARGV[1] then return false end
    local revision = redis.sha1hex(ARGV[2])
    redis.call('HSET', KEYS[1], 'save', ARGV[2], 'revision', revision)
    return revision";

/// Stores each save in a Redis hash with the fields `save` and `revision`.
///
/// A write is a compare-and-set on the revision that was read. A stale writer gets
/// [`StorageError::Conflict`], which an engine resolves by merging. Clones share a connection pool,
/// so give each player's engine a clone. See `docs/server.md`.
#[derive(Clone)]
pub struct RedisStorage {
    pool: Arc<ConnectionPool>,
    timeout: Duration,
    allow_eviction: bool,
    /// Whether this clone could not check the eviction policy.
    is_policy_unknown: bool,
    /// Whether any clone has reported an unknown policy, so that it is not reported at every login.
    has_reported_unknown_policy: Arc<AtomicBool>,
    /// The revision that this clone last read or wrote, by key.
    revisions: BTreeMap<String, String>,
}

impl RedisStorage {
    /// Creates a storage for a single server, which connects lazily. A `rediss://` address requires
    /// the feature `redis-tls`.
    pub fn new(client: Client) -> Self {
        Self::from_server(Server::Single(client))
    }

    /// Creates a storage for a cluster, which connects lazily.
    #[cfg(feature = "redis-cluster")]
    pub fn cluster(client: redis::cluster::ClusterClient) -> Self {
        Self::from_server(Server::Cluster(client))
    }

    /// Sets the total timeout of one read or write, including connecting and retrying. The default
    /// is 5 seconds. On expiry the request fails with [`ErrorKind::TimedOut`].
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Accepts a server whose `maxmemory-policy` is `allkeys-*`, which is otherwise rejected. A
    /// player whose save is evicted loses all progress, and can earn every reward again.
    #[must_use]
    pub fn allow_eviction(self) -> Self {
        Self { allow_eviction: true, ..self }
    }

    fn from_server(server: Server) -> Self {
        Self {
            pool: Arc::new(ConnectionPool::new(server)),
            timeout: DEFAULT_TIMEOUT,
            allow_eviction: false,
            is_policy_unknown: false,
            has_reported_unknown_policy: Arc::default(),
            revisions: BTreeMap::new(),
        }
    }

    fn eval_script<T: FromRedisValue>(
        &self,
        script: &str,
        key: &str,
        args: &[&[u8]],
    ) -> io::Result<T> {
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(1).arg(key).arg(args);
        let reply = self.pool.request(command, self.timeout)?;
        T::from_redis_value(reply).map_err(io::Error::other)
    }
}

fn check_eviction_policy(policy: Option<&str>) -> io::Result<()> {
    match policy {
        Some(policy) if policy.starts_with("allkeys-") => Err(io::Error::new(
            ErrorKind::Unsupported,
            format!(
                "Redis has maxmemory-policy {policy}, so it may delete a save, and that player \
                 would start over; use noeviction or a volatile-* policy, or call \
                 `RedisStorage::allow_eviction`"
            ),
        )),
        _ => Ok(()),
    }
}

impl Storage for RedisStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let (save, revision, policy): (Option<Vec<u8>>, Option<String>, Option<String>) =
            self.eval_script(READ_SCRIPT, key, &[])?;
        // Only the first read checks the policy: a running engine must keep saving if it changes.
        if !self.allow_eviction && !self.revisions.contains_key(key) {
            check_eviction_policy(policy.as_deref())?;
            self.is_policy_unknown = policy.is_none();
        }
        self.revisions.insert(key.to_owned(), revision.unwrap_or_default());
        Ok(save)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        let expected_revision = self.revisions.get(key).map_or("", String::as_str);
        let new_revision: Option<String> =
            self.eval_script(COMPARE_AND_SET_SCRIPT, key, &[expected_revision.as_bytes(), save])?;
        self.revisions.insert(key.to_owned(), new_revision.ok_or(StorageError::Conflict)?);
        Ok(())
    }

    fn attach(&mut self, flusher: Flusher) {
        if self.is_policy_unknown && !self.has_reported_unknown_policy.swap(true, Ordering::Relaxed)
        {
            flusher.report(
                "cannot check that Redis's maxmemory-policy keeps saves; let this user run INFO, \
                 or call `RedisStorage::allow_eviction`",
            );
        }
    }
}

// It omits the client, whose address may contain a password.
crate::util::opaque_debug!(RedisStorage);
