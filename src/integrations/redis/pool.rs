//! A Redis connection pool with an overall timeout per request.

use std::io::{self, ErrorKind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use redis::{Cmd, RedisResult, Value};

use crate::util::lock;

/// The client of a single server or of a cluster.
#[allow(clippy::large_enum_variant, reason = "a pool has only one")]
pub(super) enum Server {
    Single(redis::Client),
    #[cfg(feature = "redis-cluster")]
    Cluster(redis::cluster::ClusterClient),
}

enum Connection {
    Single(Box<redis::Connection>),
    #[cfg(feature = "redis-cluster")]
    Cluster(Box<redis::cluster::ClusterConnection>),
}

pub(super) struct ConnectionPool {
    server: Server,
    idle: Mutex<Vec<Connection>>,
}

impl ConnectionPool {
    pub fn new(server: Server) -> Self {
        Self { server, idle: Mutex::default() }
    }

    /// Runs `command` on a new thread, and waits at most `timeout` for the reply.
    ///
    /// The `redis` crate has no overall timeout: its timeouts apply per handshake reply and per
    /// cluster retry, and not to DNS resolution.
    pub fn request(self: &Arc<Self>, command: Cmd, timeout: Duration) -> io::Result<Value> {
        let (pool, (sender, reply)) = (Arc::clone(self), channel());
        std::thread::Builder::new().name("laurels-redis".to_owned()).spawn(move || {
            // Sending fails if the caller has stopped waiting.
            let _ = sender.send(pool.execute_with_retry(&command, timeout));
        })?;
        match reply.recv_timeout(timeout) {
            Ok(reply) => reply,
            Err(RecvTimeoutError::Timeout) => Err(create_timeout_error(timeout)),
            Err(RecvTimeoutError::Disconnected) => {
                Err(io::Error::other("the Redis client panicked"))
            }
        }
    }

    /// Runs `command` on an idle connection with half of `timeout`, and retries on a new one if
    /// that fails: a restart or a firewall may have broken the idle one. If the first write did
    /// succeed, the retry conflicts with it, which the engine detects.
    fn execute_with_retry(&self, command: &Cmd, timeout: Duration) -> io::Result<Value> {
        let start_time = Instant::now();
        let to_io_error = |error: redis::RedisError| {
            if error.is_timeout() { create_timeout_error(timeout) } else { io::Error::other(error) }
        };
        let reused = lock(&self.idle).pop();
        if let Some(connection) = reused
            && let Ok(reply) = self.query(connection, command, timeout / 2)
        {
            return Ok(reply);
        }
        let connection = self.server.connect(timeout).map_err(to_io_error)?;
        // The caller has already received a timeout error, so the command must not be sent.
        if start_time.elapsed() >= timeout {
            return Err(create_timeout_error(timeout));
        }
        self.query(connection, command, timeout).map_err(to_io_error)
    }

    /// Returns `connection` to the pool only if `command` succeeds. The socket timeouts terminate
    /// the thread of an abandoned request.
    fn query(
        &self,
        mut connection: Connection,
        command: &Cmd,
        timeout: Duration,
    ) -> RedisResult<Value> {
        let reply = match &mut connection {
            Connection::Single(server) => {
                server.set_read_timeout(Some(timeout))?;
                server.set_write_timeout(Some(timeout))?;
                command.query(&mut **server)?
            }
            #[cfg(feature = "redis-cluster")]
            Connection::Cluster(cluster) => {
                cluster.set_read_timeout(Some(timeout))?;
                cluster.set_write_timeout(Some(timeout))?;
                command.query(&mut **cluster)?
            }
        };
        lock(&self.idle).push(connection);
        Ok(reply)
    }
}

impl Server {
    fn connect(&self, timeout: Duration) -> RedisResult<Connection> {
        Ok(match self {
            Self::Single(client) => {
                Connection::Single(Box::new(client.get_connection_with_timeout(timeout)?))
            }
            #[cfg(feature = "redis-cluster")]
            Self::Cluster(client) => {
                let config = redis::cluster::ClusterConfig::new()
                    .set_connection_timeout(timeout)
                    .set_response_timeout(timeout);
                Connection::Cluster(Box::new(client.get_connection_with_config(config)?))
            }
        })
    }
}

fn create_timeout_error(timeout: Duration) -> io::Error {
    io::Error::new(ErrorKind::TimedOut, format!("Redis did not answer within {timeout:?}"))
}
